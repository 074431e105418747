"""Writes ONNX models from their text form, and compares `lapilli exec` on them with onnxruntime."""

import json
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from harness import BUILD, runner
from programs import TOLERANCE, arrays, mismatches

lapilli = runner(BUILD / "bin" / "lapilli")
onnxruntime.set_default_logger_severity(4)


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def parse(text, opset=17, **weights):
    """`text` is a graph from its inputs on, and perhaps functions of the domain "local"."""
    sets = f'"": {opset}, "com.microsoft": 1, "local": 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{sets}]> model {text}")
    for name, weight in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(weight), name))
    return model


def write(folder, model, **options):
    onnx.save(model, folder / "model.onnx", **options)
    return folder / "model.onnx"


def truth(path, *inputs):
    """Without its optimizations, onnxruntime computes what each operator is defined as."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", "1")  # or sums of bytes may saturate
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)})


def input_words(folder, inputs):
    for number, array in enumerate(inputs):
        np.save(folder / f"input_{number}.npy", array)
        yield from ["-i", folder / f"input_{number}.npy"]


def execute(path, inputs, *options, device="cpu", run=lapilli):
    with tempfile.TemporaryDirectory() as scratch:
        run("exec", path, *input_words(Path(scratch), inputs), "-o", scratch, "--device", device, *options)
        return arrays(Path(scratch), "output")


def check(path, inputs, *options, device="cpu", tolerance=TOLERANCE):
    found = execute(path, inputs, *options, device=device)
    assert not (problems := mismatches(found, truth(path, *inputs), tolerance)), problems
    return found


def plan(path, *options, device="cpu"):
    return json.loads(lapilli("plan", path, "--device", device, "--json", *options).stdout)
