"""Files that have no path."""

from collections.abc import Iterable
from ctypes import byref
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _hub
from . import _structs as c
from ._errors import ArgumentError
from ._native import Handle, Path, string_of


@dataclass(frozen=True)
class Asset:
    """A file in memory, or a part of an open one. Its weights are used where they lie."""

    name: str  # the file's own, such as "model.gguf"
    source: (
        Any  # a descriptor, or a buffer such as bytes or an mmap, which must not change while it is in use
    )
    offset: int = 0
    length: int = 0  # 0 is the rest


# What the command line takes as MODEL, or the files that lap_model_open_assets and its like take.
Source = Path | Asset | list[Asset]


def assets_in(source: Source) -> list[Asset]:
    return [source] if isinstance(source, Asset) else source if isinstance(source, list) else []


def resolve(source: Source, *patterns: Any) -> Source:
    """Downloads what an hf: name stands for."""
    return source if isinstance(source, Asset | list) else _hub.resolve(source, *patterns)


def _struct_of(asset: Asset, handle: Handle) -> c.lap_asset:
    if not (0 <= asset.offset < 2**63 and 0 <= asset.length < 2**63):
        raise ArgumentError(f"the offset or the length of {asset.name} is out of range")
    if isinstance(asset.source, int):
        return c.lap_asset(string_of(asset.name), None, asset.source, asset.offset, asset.length)
    memory = np.frombuffer(asset.source, np.uint8)[asset.offset :]  # which keeps a buffer from being resized
    if asset.length > memory.size:
        raise ArgumentError(
            f"{asset.name} is said to have {asset.length} bytes, and its buffer has {memory.size}"
        )
    handle.memory.append(memory)
    return c.lap_asset(string_of(asset.name), memory.ctypes.data, -1, 0, asset.length or memory.size)


def open_source(handle: Handle, function: str, source: Source, options: Iterable[Any] = ()) -> Handle:
    """Calls lap_FUNCTION with a path, or else its form for assets."""
    given = map(byref, options)
    if not isinstance(source, Asset | list):
        return handle.create(function, string_of(source), *given)
    structs = [_struct_of(asset, handle) for asset in assets_in(source)]
    array = (c.lap_asset * len(structs))(*structs)
    return handle.create(f"{function.removesuffix('_with')}_assets", array, len(array), *given)
