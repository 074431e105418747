"""Programs, run on NumPy arrays."""

import ctypes
import itertools
import math
from collections.abc import Iterable
from ctypes import byref
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _structs as c
from ._assets import Source, open_source, resolve
from ._devices import DeviceOptions, OnDevice, check_names
from ._errors import ArgumentError
from ._native import Handle, Path, call, options_of, string_of, strings_of, text_of

DTYPES = {"uint8": 0, "int8": 1, "int16": 2, "int32": 3, "int64": 4, "float16": 5, "float32": 6, "float64": 7}
DTYPES |= {"bool": 11, "bfloat16": 15}
NAMES = {number: name for name, number in DTYPES.items()}


@dataclass(frozen=True)
class Input:
    dtype: str  # such as "float32"
    shape: tuple[int, ...]  # a dynamic size is given as its upper bound
    open_axes: tuple[int, ...] = ()  # these take any size, and `shape` has a typical one


@dataclass(frozen=True)
class Annotation:
    """What a file says of an input or an output beyond its type. A field is empty where it says nothing."""

    name: str | None = None
    scale: float | None = None  # a quantized element stands for (element - zero_point) * scale
    zero_point: int | None = None
    mean: tuple[float, ...] = ()  # a pixel's value from 0 to 255 stands for (value - mean) / deviation
    deviation: tuple[float, ...] = ()
    labels: tuple[str, ...] = ()


def _input_of(array: c.lap_array, open_bits: int = 0) -> Input:
    open_axes = tuple(axis for axis in range(array.rank) if open_bits >> axis & 1)
    return Input(NAMES.get(array.dtype, "unknown"), tuple(array.shape[: array.rank]), open_axes)


def _annotation_of(given: c.lap_annotation) -> Annotation:
    return Annotation(
        text_of(given.name) if given.name else None,
        given.scale or None,
        given.zero_point if given.scale else None,
        tuple(given.mean[: given.channels]),
        tuple(given.deviation[: given.channels]),
        tuple(map(text_of, given.labels[: given.label_count])),
    )


def _narrow(values: NDArray[np.float32]) -> NDArray[np.uint16]:
    """The bits of the nearest bfloat16 values, with ties to even."""
    bits = values.reshape(-1).view(np.uint32)
    rounded = (bits + (0x7FFF + (bits >> 16 & 1))) >> 16
    return np.where(np.isnan(values), 0x7FC0, rounded.reshape(values.shape)).astype(np.uint16)


def _prepare(value: ArrayLike, wanted: str | None) -> tuple[NDArray[Any], int]:
    """A dense array and its type's number. Only Python's own floats take the type that the method wants."""
    array = np.asarray(value)
    if not hasattr(value, "dtype") and array.dtype == np.float64 and wanted and "float" in wanted:
        array = array.astype(wanted.replace("bfloat16", "float32"))
    if array.dtype.name not in DTYPES:
        raise ArgumentError(f"an input cannot be of the type {array.dtype}")
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    if wanted == "bfloat16" and array.dtype == np.float32:
        return _narrow(array), DTYPES[wanted]
    return array, DTYPES[array.dtype.name]


def _copy(array: c.lap_array) -> NDArray[Any]:
    kind = _input_of(array)
    result = np.empty(kind.shape, kind.dtype.replace("bfloat16", "uint16"))
    if math.prod(kind.shape):
        ctypes.memmove(result.ctypes.data, array.data, result.nbytes)
    return np.asarray(result.astype(np.uint32) << 16).view(np.float32) if kind.dtype == "bfloat16" else result


class Program(OnDevice):
    """A .pte, .tflite or .onnx file on a device. `data`, `weights` and `shapes` are as the command line's."""

    _kind = "executor"

    def __init__(
        self,
        path: Source,
        *,
        data: Path | Iterable[Path] = (),
        weights: str | None = None,
        shapes: str | Iterable[str] = (),
        **options: Unpack[DeviceOptions],
    ) -> None:
        super().__init__()
        check_names(options, DeviceOptions)
        given = options_of(
            c.lap_module_options, data_paths=strings_of(data), weights=weights, shapes=strings_of(shapes)
        )
        module = open_source(self._own(Handle("module_close")), "module_open", resolve(path), [given])
        methods = itertools.takewhile(bool, (call("module_method", module, i) for i in itertools.count()))
        self.methods: dict[str, list[Input]] = {}
        self.input_annotations: dict[str, list[Annotation]] = {}
        self.output_annotations: dict[str, list[Annotation]] = {}
        for method in (pointer.contents for pointer in methods):
            name, inputs, outputs = text_of(method.name), method.input_count, method.output_count
            self.methods[name] = list(map(_input_of, method.inputs[:inputs], method.input_open_axes[:inputs]))
            self.input_annotations[name] = list(map(_annotation_of, method.input_annotations[:inputs]))
            self.output_annotations[name] = list(map(_annotation_of, method.output_annotations[:outputs]))
        self._start(module, options)

    def run(self, *inputs: ArrayLike, method: str | None = None) -> list[NDArray[Any]]:
        """Runs a method, by default "forward" or else the first, and gives copies of its outputs."""
        name = method or ("forward" if "forward" in self.methods else next(iter(self.methods), ""))
        wanted = itertools.chain((each.dtype for each in self.methods.get(name, [])), itertools.repeat(None))
        arrays = list(map(_prepare, inputs, wanted))

        def work() -> list[NDArray[Any]]:
            given = (c.lap_array * len(arrays))()
            for i, (array, dtype) in enumerate(arrays):
                shape = (ctypes.c_int64 * array.ndim)(*array.shape)
                given[i] = c.lap_array(dtype, array.ndim, shape, array.ctypes.data)
            outputs, count = ctypes.POINTER(c.lap_array)(), ctypes.c_size_t()
            call(
                "executor_run",
                self._runner,
                string_of(method),
                given,
                len(given),
                byref(outputs),
                byref(count),
            )
            return [_copy(outputs[i]) for i in range(count.value)]

        return self._guard.interruptibly(work)
