"""Language and vision models on any Vulkan or OpenCL GPU, or on the CPU."""

from ._assets import Asset
from ._devices import Device, DeviceOptions, devices
from ._errors import (
    ArgumentError,
    ContextFullError,
    DeviceError,
    Error,
    FileError,
    FormatError,
    NoTokenizerError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._model import Model, Sampling, Speed, Stream
from ._native import version
from ._program import Annotation, Input, Program
from ._report import Report, report
from ._state import SavedState
from ._tokenizer import Messages, Prompt, Tokenizer

__all__ = [
    "Annotation",
    "ArgumentError",
    "Asset",
    "ContextFullError",
    "Device",
    "DeviceError",
    "DeviceOptions",
    "Error",
    "FileError",
    "FormatError",
    "Input",
    "Messages",
    "Model",
    "NoTokenizerError",
    "OutOfMemoryError",
    "Program",
    "Prompt",
    "Report",
    "Sampling",
    "SavedState",
    "Speed",
    "Stream",
    "Tokenizer",
    "UnsupportedError",
    "devices",
    "report",
    "version",
]
