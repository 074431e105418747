"""Finds the delegate's library. A wheel that was built without ExecuTorch compiles it on first use."""

import hashlib
import os
import shlex
import subprocess
import tempfile
from importlib import metadata
from pathlib import Path

from .. import _library

_NAME = "liblapilli_executorch.so"
_SOURCES = Path(__file__).resolve().parent / "delegate"
_HEADERS = _SOURCES.parents[1] / "include"


def _compile(executorch: Path, library: Path) -> None:
    """Has the settings that ExecuTorch's CMake package gives."""
    includes = [
        _HEADERS,
        executorch / "include",
        executorch / "include/executorch/runtime/core/portable_type/c10",
    ]
    words = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++17", "-O2", "-shared", "-fPIC"]
    words += ["-fvisibility=hidden", "-Wl,-z,nodelete", *(f"-I{folder}" for folder in includes)]
    words += ["-DC10_USING_CUSTOM_GENERATED_MACROS", "-DET_EVENT_TRACER_ENABLED"]
    inputs = [
        *sorted(_SOURCES.glob("*.cpp")),
        _library.find("liblapilli.so"),
        executorch / "lib/libexecutorch.so",
    ]
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        made = Path(scratch, _NAME)
        subprocess.run([*words, *inputs, "-o", made], check=True, capture_output=True, text=True)
        made.replace(library)


def find() -> Path:
    try:
        return _library.find(_NAME)
    except ImportError:
        if not _SOURCES.is_dir():
            raise
    wheel = metadata.distribution("executorch")
    sources = sorted([*_SOURCES.iterdir(), *_HEADERS.rglob("*.h")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "lapilli")
    library = Path(os.environ.get("LAPILLI_CACHE") or cache, f"delegate-{wheel.version}-{digest}.so")
    try:
        if not library.exists():
            _compile(Path(str(wheel.locate_file("executorch"))), library)
    except subprocess.CalledProcessError as error:
        raise ImportError(
            f"the delegate does not compile against this ExecuTorch:\n{error.stderr}"
        ) from error
    except OSError as error:
        raise ImportError(
            f"the delegate needs a C++ compiler, and a cache folder to write in: {error}"
        ) from error
    _library.load()  # which that library asks for by name alone
    return library
