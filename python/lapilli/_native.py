"""Calling the library, and owning what it makes."""

import ctypes
import functools
import operator
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int32, c_size_t, c_uint, c_void_p
from typing import Any, Self, TypeVar

from . import _library
from . import _structs as c
from ._errors import BY_STATUS, ArgumentError, Error

T = TypeVar("T")
S = TypeVar("S", bound=ctypes.Structure)
Path = str | os.PathLike[str]

P = c_void_p
STATUS = c_int  # such a function takes a lap_error after the arguments listed here
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "report_write": (STATUS, P, P, P),
    "devices_open": (STATUS, P),
    "devices_close": (None, P),
    "devices_get": (POINTER(c.lap_device_info), P, c_size_t),
    "model_open_with": (STATUS, c_char_p, P, P),
    "model_open_assets": (STATUS, P, c_size_t, P, P),
    "model_default_sampling": (c.lap_sampling_defaults, P),
    "model_close": (None, P),
    "model_describe": (POINTER(c.lap_model_info), P),
    "model_check_tokenizer": (STATUS, P, P),
    "tokenizer_open": (STATUS, c_char_p, P),
    "tokenizer_open_assets": (STATUS, P, c_size_t, P),
    "tokenizer_close": (None, P),
    "tokenizer_describe": (POINTER(c.lap_tokenizer_info), P),
    "encode": (STATUS, P, P, c_size_t, c_uint, P),
    "tokens_free": (None, P),
    "decoder_create": (STATUS, P, c_bool, P),
    "decoder_free": (None, P),
    "decoder_push": (P, P, c_int32, P),
    "decoder_finish": (P, P, P),
    "template_create": (STATUS, P, c_char_p, P),
    "template_free": (None, P),
    "prompt_create": (STATUS, P, P, c_size_t, P, P),
    "prompt_free": (None, P),
    "context_create": (STATUS, P, P, P),
    "context_trim": (None, P),
    "context_bench": (STATUS, P, P, P, P),
    "context_free": (None, P),
    "context_describe": (POINTER(c.lap_context_info), P),
    "context_save": (STATUS, P, c_char_p, P),
    "context_restore": (STATUS, P, P, c_size_t),
    "saved_state_open": (STATUS, P, c_char_p, P),
    "saved_state_close": (None, P),
    "saved_state_describe": (POINTER(c.lap_saved_state_info), P),
    "generator_create": (STATUS, P, P, P, c_size_t, P, P),
    "generator_free": (None, P),
    "generator_next": (STATUS, P, P),
    "module_open": (STATUS, c_char_p, P, P),
    "module_ending": (c_char_p, c_size_t),
    "module_list_data": (STATUS, c_char_p, P, P),
    "module_open_assets": (STATUS, P, c_size_t, P, P),
    "module_close": (None, P),
    "module_method": (POINTER(c.lap_method_info), P, c_size_t),
    "executor_create": (STATUS, P, P, P),
    "executor_trim": (None, P),
    "executor_free": (None, P),
    "executor_describe": (POINTER(c.lap_context_info), P),
    "executor_run": (STATUS, P, c_char_p, P, c_size_t, P, P),
}


@functools.cache
def _function(name: str) -> Any:
    function = _library.load()[f"lap_{name}"]
    function.restype, *arguments = FUNCTIONS[name]
    function.argtypes = arguments + [P] * (function.restype is STATUS)
    return function


def _exception_of(status: int, error: c.lap_error) -> Error:
    advice = int.from_bytes(bytes(error)[-2:], sys.byteorder)  # its length: see src/base/error.c
    exception = BY_STATUS.get(status, Error)(text_of(error.message))
    exception._cause = text_of(error.message[: len(error.message) - advice])
    return exception


def call(name: str, *arguments: Any) -> Any:
    """Calls lap_NAME, and raises its error."""
    function = _function(name)
    arguments = tuple(each.get() if isinstance(each, Handle) else each for each in arguments)
    if function.restype is not STATUS:
        return function(*arguments)
    error = c.lap_error()
    if status := function(*arguments, byref(error)):
        raise _exception_of(status, error)


def version() -> str:
    """The library's version, as "MAJOR.MINOR.PATCH"."""
    return text_of(call("version"))


def text_of(string: bytes) -> str:
    return string.decode(errors="replace")


def string_of(value: Path | None) -> bytes | None:
    encoded = None if value is None else os.fsencode(value)
    if encoded and b"\0" in encoded:
        raise ArgumentError(f"{value!r} holds a NUL character")
    return encoded


def strings_of(values: Path | Iterable[Path]) -> "ctypes.Array[c_char_p]":
    """An array that ends with NULL."""
    strings = list(map(string_of, [values] if isinstance(values, str | os.PathLike) else values))
    return (c_char_p * (len(strings) + 1))(*strings)


def ids_of(tokens: Iterable[int]) -> "ctypes.Array[c_int32]":
    wanted = list(map(operator.index, tokens))
    ids = (c_int32 * len(wanted))(*wanted)
    if ids[:] != wanted:
        raise ArgumentError("a token id is out of range")
    return ids


def options_of(kind: type[S], **fields: Any) -> S:
    """A struct with its size. A field of None is left at zero."""
    options = kind(size=ctypes.sizeof(kind))
    for name, value in fields.items():
        if value is not None:
            setattr(options, name, string_of(value) if isinstance(value, str | os.PathLike) else value)
            if isinstance(getattr(options, name), int) and getattr(options, name) != value:  # ctypes wraps
                raise ArgumentError(f"{name} cannot be {value!r}")
    return options


def _release(free: str, pointer: c_void_p, process: int | None, parents: tuple["Handle", ...]) -> None:
    address, pointer.value = pointer.value, None
    if process in (None, os.getpid()):
        call(free, address)


class Handle:
    """An object of the library. It is freed once, and before the objects that it needs."""

    def __init__(self, free: str, *parents: "Handle", survives_fork: bool = True) -> None:
        self._pointer = c_void_p()
        self._process = None if survives_fork else os.getpid()
        self.memory: list[object] = []  # that the object reads
        self._children: weakref.WeakSet[Handle] = weakref.WeakSet()
        self._finalizer = weakref.finalize(self, _release, free, self._pointer, self._process, parents)
        self._finalizer.atexit = False  # a daemon thread may be using it
        for parent in parents:
            parent._children.add(self)

    def create(self, name: str, *arguments: Any) -> Self:
        call(name, *arguments, byref(self._pointer))
        return self

    def get(self) -> c_void_p:
        if not self._pointer:
            raise ArgumentError("the object is closed")
        if self._process not in (None, os.getpid()):
            raise ArgumentError("a device's threads do not survive a fork; open the model in this process")
        return self._pointer

    def close(self) -> None:
        for child in list(self._children):
            child.close()
        self._finalizer()
        self.memory.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Guard:
    """Lets one thread at a time use a group of handles, and lets Ctrl-C cancel its work."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        # The library asks `strlen(flag)` whether to stop. A callback in Python would wait for the GIL at
        # every step, and would swallow a KeyboardInterrupt.
        self._flag = ctypes.create_string_buffer(2)
        self.options = {
            "cancelled": ctypes.cast(ctypes.CDLL(None).strlen, c_void_p).value,
            "user": ctypes.addressof(self._flag),
        }

    def interruptibly(self, work: Callable[[], T]) -> T:
        """Does long work under the lock, in another thread if this one has to hear signals."""
        if threading.current_thread() is not threading.main_thread():
            with self.lock:
                return work()
        outcome: Future[T] = Future()
        change = threading.Lock()

        def run() -> None:
            with self.lock:
                if not outcome.set_running_or_notify_cancel():
                    return
                finish: Callable[[], None]
                try:
                    finish = functools.partial(outcome.set_result, work())
                except BaseException as error:
                    finish = functools.partial(outcome.set_exception, error)
                with change:
                    self._flag.value = b""
                    finish()

        try:
            threading.Thread(target=run, name="lapilli").start()
            return outcome.result()
        finally:
            with change:
                if not outcome.cancel() and outcome.running():
                    self._flag.value = b"1"


class Resource:
    """A public object. Its first handles are those that the others need."""

    def __init__(self, guard: Guard | None = None) -> None:
        self._guard = guard or Guard()
        self._roots: list[Handle] = []

    def _own(self, handle: Handle) -> Handle:
        self._roots.append(handle)
        return handle

    def close(self) -> None:
        """Frees the memory, once no other thread is in a call. Later calls raise ArgumentError."""
        with self._guard.lock:
            for handle in self._roots:
                handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled; open it again")
