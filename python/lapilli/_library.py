"""Finds and loads Lapilli's shared libraries."""

import ctypes
import functools
import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def find(name: str) -> Path:
    """Looks in LAPILLI_LIBRARY_DIR if it is set, or else in the package and then in a checkout's build."""
    chosen = os.environ.get("LAPILLI_LIBRARY_DIR")
    folders = [Path(chosen)] if chosen else [_PACKAGE / "lib", _PACKAGE.parents[1] / "build" / "lib"]
    for folder in folders:
        if (folder / name).is_file():
            return folder / name
    raise ImportError(f"{name} is not in {' or '.join(map(str, folders))}")


@functools.cache
def load() -> ctypes.CDLL:
    return ctypes.CDLL(str(find("liblapilli.so")))
