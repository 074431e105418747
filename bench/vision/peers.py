"""The other runtimes. Each opens a file, and gives a function that runs it on one image."""

from collections.abc import Callable
from pathlib import Path

import ncnn
import numpy as np
import onnxruntime
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.hardware_accelerator import HardwareAccelerator
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.options import GpuOptions, Options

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


def open_litert_gpu(path: Path, f16: bool, image: Array) -> Run:
    options = Options(HardwareAccelerator.GPU, gpu_options=GpuOptions(enforce_f32=not f16))
    model = CompiledModel.from_file(str(path), options=options)
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    shapes = [output.get_tensor_details()["shape"] for output in outputs]

    def run() -> list[Array]:
        inputs[0].write(image[None])
        model.run_by_index(0, inputs, outputs)
        return [y.read(int(np.prod(shape)), np.float32).reshape(shape) for y, shape in zip(outputs, shapes)]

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
    return load_ncnn(net, path, image)


def open_ncnn_vulkan(path: Path, f16: bool, image: Array) -> Run:
    if not ncnn.get_gpu_count():
        raise RuntimeError("ncnn finds no GPU")
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = f16
    return load_ncnn(net, path, image)


def load_ncnn(net: ncnn.Net, path: Path, image: Array) -> Run:
    if net.load_param(str(path)) or net.load_model(str(path.with_suffix(".bin"))):
        raise RuntimeError(f"ncnn cannot load {path}")
    data = planes(image)
    port, outputs = net.input_names()[0], net.output_names()

    def run() -> list[Array]:
        with net.create_extractor() as extractor:
            extractor.input(port, ncnn.Mat(data))
            return [np.array(extractor.extract(output)[1]) for output in outputs]

    return run
