"""Language and vision models on any Vulkan or OpenCL GPU, or on the CPU."""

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
from ._model import Model, Sampling, Stream
from ._native import version
from ._program import Annotation, Input, Program
from ._tokenizer import Messages, Prompt, Tokenizer

__all__ = [
    "Annotation",
    "ArgumentError",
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
    "Sampling",
    "Stream",
    "Tokenizer",
    "UnsupportedError",
    "devices",
    "version",
]
