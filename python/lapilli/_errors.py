"""An exception for each of the library's statuses."""


class Error(Exception):
    """A failure of the library, with its sentence."""

    _cause = ""  # the sentence without its advice, which is worded for the command line


class ArgumentError(Error, ValueError):
    """The call asks for something impossible, or its object is closed."""


class FileError(Error, OSError):
    """A file is missing, or cannot be read or downloaded."""


class FormatError(Error):
    """A file is damaged, or is not what it should be."""


class UnsupportedError(Error):
    """The input is valid, and this version cannot run it."""


class OutOfMemoryError(Error, MemoryError):
    """The host's or the device's memory ran out."""


class DeviceError(Error):
    """A device is missing or has failed."""


class ContextFullError(Error):
    """The prompt does not fit the context."""


class NoTokenizerError(Error):
    """The model comes without a tokenizer."""


BY_STATUS: dict[int, type[Error]] = {
    1: ArgumentError,
    2: FileError,
    3: FormatError,
    4: UnsupportedError,
    5: OutOfMemoryError,
    6: DeviceError,
    7: ContextFullError,
    9: NoTokenizerError,
}
