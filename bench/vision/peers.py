"""The other runtimes. Each opens a file, and gives a function that runs it on one image."""

from collections.abc import Callable
from pathlib import Path

import ncnn
import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

from .networks import Array

Run = Callable[[], list[Array]]


def planes(image: Array) -> Array:
    return np.ascontiguousarray(image.transpose(2, 0, 1))


def open_litert(path: Path, threads: int, image: Array) -> Run:
    """With XNNPACK, its default delegate."""
    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    port, outputs = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()

    def run() -> list[Array]:
        interpreter.set_tensor(port, image[None])
        interpreter.invoke()
        return [interpreter.get_tensor(output["index"]) for output in outputs]

    return run


def open_onnxruntime(model: Path | bytes, threads: int, image: Array) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    inputs = {"image": planes(image)[None]}
    return lambda: list(session.run(None, inputs))


def open_ncnn(path: Path, threads: int, image: Array) -> Run:
    """In f32 like the others, though on Arm it would take f16."""
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    if net.load_param(str(path)) or net.load_model(str(path.with_suffix(".bin"))):
        raise RuntimeError(f"ncnn cannot load {path}")
    data = planes(image)
    port, outputs = net.input_names()[0], net.output_names()

    def run() -> list[Array]:
        with net.create_extractor() as extractor:
            extractor.input(port, ncnn.Mat(data))
            return [np.array(extractor.extract(output)[1]) for output in outputs]

    return run
