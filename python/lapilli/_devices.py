"""The machine's devices, and what models and programs on them have in common."""

import ctypes
import itertools
from collections.abc import Callable, Mapping
from ctypes import byref
from dataclasses import dataclass
from typing import Any, TypedDict

from . import _structs as c
from ._native import Guard, Handle, Path, Resource, call, options_of, text_of


@dataclass(frozen=True)
class Device:
    id: str  # such as "cpu" or "vulkan:0", as the option `device` takes it
    name: str
    kind: str  # "cpu", "gpu", "npu", or "software" for a GPU driver that computes on the CPU
    driver: str
    memory_bytes: int
    threads: int = 0  # the CPU's, for work that is bound by arithmetic, such as prefill
    decode_threads: int = 0  # and for work that is bound by memory


class DeviceOptions(TypedDict, total=False):
    """As in lap_context_options."""

    device: str
    strict: bool
    kernels: str
    precision: str
    threads: int
    limits: Path
    cache_folder: Path
    # These two run on the working thread, and must not call the library.
    progress: Callable[[str, int, int], object]  # a device's id, and the bytes of weights done and in all
    log: Callable[[str], object]  # each of the notes, as it is made


def _device_of(info: c.lap_device_info) -> Device:
    id, name, kind, driver = map(text_of, [info.id, info.name, info.kind, info.driver])
    return Device(id, name, kind, driver, info.memory_bytes, info.threads, info.decode_threads)


def devices() -> list[Device]:
    """The CPU, and then every usable GPU and NPU."""
    with Handle("devices_close").create("devices_open") as found:
        infos = itertools.takewhile(bool, (call("devices_get", found, i) for i in itertools.count()))
        return [_device_of(info.contents) for info in infos]


def check_names(given: Mapping[str, object], known: type) -> None:
    if unknown := given.keys() - known.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}; there are {', '.join(known.__annotations__)}")


def context_options_of(options: DeviceOptions, guard: Guard, **more: Any) -> c.lap_context_options:
    """The struct keeps its callbacks alive, so it must last as long as what is made with it."""
    fields: dict[str, Any] = {**options, **more, **guard.options}
    callbacks = {}
    if progress := fields.pop("progress", None):
        callbacks["progress"] = c.LOAD_CALLBACK(lambda _, id, done, total: progress(text_of(id), done, total))
    if log := fields.pop("log", None):
        callbacks["log"] = c.TEXT_CALLBACK(lambda _, note: log(text_of(note)))
    fields |= {name: ctypes.cast(callback, ctypes.c_void_p).value for name, callback in callbacks.items()}
    given = options_of(c.lap_context_options, **fields)
    given.callbacks = callbacks
    return given


class OnDevice(Resource):
    _kind: str  # "context" or "executor"

    def _start(self, source: Handle, options: DeviceOptions, **more: Any) -> None:
        given = context_options_of(options, self._guard, **more)
        self._runner = Handle(f"{self._kind}_free", source, survives_fork=False)
        self._runner.memory.append(given)
        self._guard.interruptibly(lambda: self._runner.create(f"{self._kind}_create", source, byref(given)))

    def trim(self) -> None:
        """Gives back the memory and the threads. The next call that computes loads the weights again."""
        with self._guard.lock:
            call(f"{self._kind}_trim", self._runner)

    def _info(self) -> c.lap_context_info:
        info: c.lap_context_info = call(f"{self._kind}_describe", self._runner).contents
        return info

    @property
    def device(self) -> Device:
        """The device in use. Recovering from a failure may change it."""
        with self._guard.lock:
            return _device_of(self._info().device.contents)

    @property
    def notes(self) -> list[str]:
        """Sentences on what was chosen, and on what was recovered from."""
        with self._guard.lock:
            notes = self._info().notes
            return list(map(text_of, itertools.takewhile(bool, (notes[i] for i in itertools.count()))))
