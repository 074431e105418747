"""Loads the delegate into ExecuTorch's Python runtime."""

import ctypes
import functools
import importlib
import os

from . import _delegate

_given: set[str] = set()


@functools.cache
def _adapter() -> ctypes.CDLL:
    importlib.import_module("executorch.extension.pybindings.portable_lib")  # brings libexecutorch.so
    adapter = ctypes.CDLL(str(_delegate.find()))
    adapter.lapilli_executorch_set_option.argtypes = [ctypes.c_char_p, ctypes.c_char_p]
    adapter.lapilli_executorch_set_option.restype = ctypes.c_bool
    adapter.lapilli_executorch_error.restype = ctypes.c_char_p
    return adapter


def encode(value: object) -> bytes:
    """An option's value, as the delegate reads it."""
    return os.fsencode(str(value).lower() if isinstance(value, bool) else str(value))


def load(**options: str | int | os.PathLike[str] | None) -> None:
    """Registers LapilliBackend, and VulkanBackend if ExecuTorch has none.

    The options, such as `device="vulkan"` and `strict=True`, hold for the methods that are loaded until the
    next call, and replace those of the export.
    """
    set_option = _adapter().lapilli_executorch_set_option
    while _given:
        set_option(_given.pop().encode(), None)
    for key, value in options.items():
        if not set_option(key.encode(), None if value is None else encode(value)):
            raise ValueError(last_error())
        _given.add(key)


def last_error() -> str:
    """Why this thread's last load or run failed in the delegate. ExecuTorch's exceptions have only a code."""
    message: bytes = _adapter().lapilli_executorch_error()
    return message.decode(errors="replace")
