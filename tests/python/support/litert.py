"""Writes .tflite files with LiteRT's schema classes, and runs them on LiteRT and on Lapilli.

model = Model()
x = model.input(floats(2, 3))
model.output(model.op("SOFTMAX", [x], options("Softmax", beta=1)))
check(model, tmp_path, "cpu")
"""

import json
from dataclasses import dataclass

import flatbuffers
import numpy as np
import pytest
from executors import make_calls

try:
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.interpreter import Interpreter, OpResolverType
except ImportError:
    pytest.skip("ai-edge-litert has no build for this machine", allow_module_level=True)

SAME, VALID = 0, 1
RELU, RELU_1, RELU_6, TANH = 1, 2, 3, 4


def floats(*shape, seed=0):
    return np.asarray(np.random.default_rng(seed).normal(size=shape), np.float32)


def fields(kind, /, **values):
    """An object of one of the schema's classes."""
    made = kind()
    for name, value in values.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


def options(name, /, **values):
    return fields(getattr(schema, f"{name}OptionsT"), **values)


def packed(root, mark):
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), mark)
    return bytes(builder.Output())


@dataclass
class Quant:
    scale: object
    zero: object = 0
    axis: int = 0

    @classmethod
    def symmetric(cls, array, axis, most=127):
        """With a scale for each index of the axis, unless that is None."""
        others = tuple(other for other in range(array.ndim) if other != axis)
        return cls(np.abs(array).max(others) / most, 0, axis or 0)

    def spread(self, rank):
        return np.reshape(self.scale, [-1 if axis == self.axis else 1 for axis in range(rank)])

    def encode(self, array, dtype):
        codes = np.rint(array / self.spread(array.ndim)) + self.zero
        return np.clip(codes, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)

    def table(self):
        scales = np.atleast_1d(self.scale).astype(np.float32)
        zeros = np.broadcast_to(self.zero, scales.shape).astype(np.int64)
        return fields(
            schema.QuantizationParametersT, scale=scales, zeroPoint=zeros, quantizedDimension=self.axis
        )


def fit(array, dtype):
    """The parameters that cover the array, as LiteRT's converter chooses them."""
    if dtype == "int16":
        return Quant.symmetric(array, None, 32767)
    low, high = min(array.min(), 0), max(array.max(), 0)
    scale = (high - low) / 255
    return Quant(scale, round(-low / scale) + np.iinfo(dtype).min)


class Subgraph:
    """Tensors are named by their indices. An operator's input may also be a constant, or None."""

    def __init__(self, model):
        self.model, self.feeds = model, []
        self.table = fields(schema.SubGraphT, tensors=[], inputs=[], outputs=[], operators=[])
        self.index = len(model.root.subgraphs)
        model.root.subgraphs.append(self.table)

    def tensor(self, dtype=np.float32, shape=(), quant=None, data=None, **more):
        kind = getattr(schema.TensorType, (dtype if isinstance(dtype, str) else np.dtype(dtype).name).upper())
        more = {"name": f"t{len(self.table.tensors)}", "buffer": self.model.buffer(data)} | more
        table = fields(
            schema.TensorT, type=kind, shape=list(shape), quantization=quant and quant.table(), **more
        )
        self.table.tensors.append(table)
        return len(self.table.tensors) - 1

    def constant(self, array, quant=None, **more):
        """Python's integers become int32."""
        array = array if isinstance(array, np.ndarray | np.generic) else np.array(array, np.int32)
        return self.tensor(array.dtype, array.shape, quant, array.tobytes(), **more)

    def input(self, array, quant=None, **more):
        self.feeds.append(np.asarray(array))
        self.table.inputs.append(self.tensor(array.dtype, array.shape, quant, **more))
        return self.table.inputs[-1]

    def output(self, *tensors):
        self.table.outputs += tensors

    def add(self, name, inputs, outputs, settings=None):
        """`settings` are options, or the bytes of a custom operator's."""
        number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code = fields(schema.OperatorCodeT, builtinCode=number, deprecatedBuiltinCode=min(number, 127))
        code.version = 2 if name == "BROADCAST_TO" else 1  # the lowest that LiteRT has
        code.customCode = name if number == schema.BuiltinOperator.CUSTOM else None
        self.model.root.operatorCodes.append(code)
        inputs = [-1 if x is None else x if type(x) is int else self.constant(x) for x in inputs]
        op = fields(schema.OperatorT, inputs=inputs, outputs=list(outputs))
        op.opcodeIndex = len(self.model.root.operatorCodes) - 1
        kind = type(settings).__name__[:-1]
        if isinstance(settings, bytes):
            op.customOptions = list(settings)
        elif hasattr(schema.BuiltinOptions2, kind):
            op.builtinOptions2Type, op.builtinOptions2 = getattr(schema.BuiltinOptions2, kind), settings
        elif settings:
            op.builtinOptionsType, op.builtinOptions = getattr(schema.BuiltinOptions, kind), settings
        self.table.operators.append(op)
        return outputs

    def op(self, name, inputs, settings=None, /, **result):
        """An operator with one result. LiteRT works out the shape of most."""
        return self.add(name, inputs, [self.tensor(**result)], settings)[0]

    def sign(self, name, inputs, outputs):
        """Adds a signature, given dictionaries of tensors."""
        inputs, outputs = (
            [fields(schema.TensorMapT, name=key, tensorIndex=index) for key, index in each.items()]
            for each in (inputs, outputs)
        )
        self.model.root.signatureDefs.append(
            fields(
                schema.SignatureDefT,
                signatureKey=name,
                inputs=inputs,
                outputs=outputs,
                subgraphIndex=self.index,
            )
        )


class Model(Subgraph):
    """A model, and its first subgraph."""

    def __init__(self):
        self.root = fields(
            schema.ModelT, version=3, subgraphs=[], operatorCodes=[], signatureDefs=[], metadata=[]
        )
        self.root.buffers = [schema.BufferT()]
        super().__init__(self)

    def buffer(self, data):
        if data is None:
            return 0
        self.root.buffers.append(fields(schema.BufferT, data=np.frombuffer(data, np.uint8)))
        return len(self.root.buffers) - 1

    def write(self, folder):
        (folder / "model.tflite").write_bytes(packed(self.root, b"TFL3"))
        return folder / "model.tflite"


class LiteRT:
    """With its reference kernels, or else with XNNPACK, which alone has MediaPipe's operators."""

    def __init__(self, path, xnnpack=False):
        resolver = OpResolverType.BUILTIN if xnnpack else OpResolverType.BUILTIN_REF
        self.interpreter = Interpreter(str(path), num_threads=1, experimental_op_resolver_type=resolver)
        self.inputs = self.interpreter.get_input_details()
        self.interpreter.allocate_tensors()

    def run(self, *arrays):
        for port, array in zip(self.interpreter.get_input_details(), arrays, strict=True):
            if tuple(port["shape"]) != array.shape:
                self.interpreter.resize_tensor_input(port["index"], array.shape, strict=True)
        self.interpreter.allocate_tensors()
        for port, array in zip(self.inputs, arrays):
            self.interpreter.set_tensor(port["index"], array)
        self.interpreter.invoke()
        return [self.interpreter.get_tensor(port["index"]) for port in self.interpreter.get_output_details()]


def run(scratch, path, device, *feeds, method="forward", strict=True):
    """Lapilli's outputs for each list of inputs, from one executor."""
    env = None if strict else {"CALLS_FALL_BACK": "1"}
    results = make_calls(scratch, path, device, *((method, list(each)) for each in feeds), env=env)
    assert all(status >= 0 for status, _ in results), results
    return [outputs for _, outputs in results]


def plan(lapilli, path, device="cpu"):
    return json.loads(lapilli("plan", path, "--device", device, "--json").stdout)


def assert_match(found, expected, tolerance=1e-5, steps=0):
    """The tolerance is relative to each output's largest magnitude. Integers may be `steps` apart."""
    for number, (x, y) in enumerate(zip(found, expected, strict=True)):
        assert (x.dtype, x.shape) == (y.dtype, y.shape), f"output {number}"
        bound = tolerance * np.abs(y).max(initial=0) if y.dtype.kind == "f" else steps
        np.testing.assert_allclose(
            x.astype(float), y.astype(float), rtol=0, atol=bound, err_msg=f"output {number}"
        )


def check(model, folder, device="cpu", feeds=None, xnnpack=False, strict=True, **bounds):
    """Compares Lapilli with LiteRT on each list of inputs, or the model's own. Gives the last outputs."""
    path, feeds = model.write(folder), feeds or [model.feeds]
    peer = LiteRT(path, xnnpack)
    for inputs, found in zip(feeds, run(folder, path, device, *feeds, strict=strict), strict=True):
        assert_match(found, peer.run(*inputs), **bounds)
    return found
