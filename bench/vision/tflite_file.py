"""A network as a .tflite file of builtin operators. Its inputs and outputs are floats."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .networks import FLOAT_OPS, Array, Layer, Network

Shape = tuple[int, ...]
Quantization = tuple[Any, Any] | None  # scales and zero points

TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "int32": schema.TensorType.INT32,
    "int8": schema.TensorType.INT8,
}
CLAMPS = {None: 0, "relu": schema.ActivationFunctionType.RELU, "relu6": schema.ActivationFunctionType.RELU6}


def table(kind: str, **fields: Any) -> Any:
    result = getattr(schema, f"{kind}T")()
    vars(result).update(fields)
    return result


def dimensions(layer: Layer) -> Shape:
    return (1, *layer.shape) if len(layer.shape) == 3 else layer.shape


class Writer:
    def __init__(self, int8: bool) -> None:
        self.int8 = int8
        self.graph = table("SubGraph", tensors=[], operators=[])
        self.buffers = [table("Buffer")]
        self.codes: list[int] = []

    def quantization(self, layer: Layer) -> Quantization:
        if not self.int8:
            return None
        scale, zero = layer.quantization()
        return [scale], [zero - 128]

    def tensor(
        self, shape: Shape, quantization: Quantization = None, data: Array | None = None, axis: int = 0
    ) -> int:
        dtype = data.dtype.name if data is not None else "int8" if quantization else "float32"
        tensor = table("Tensor", shape=list(shape), type=TYPES[dtype], name=f"t{len(self.graph.tensors)}")
        if quantization:
            scales, zeros = quantization
            tensor.quantization = table(
                "QuantizationParameters", scale=scales, zeroPoint=zeros, quantizedDimension=axis
            )
        if data is not None:
            tensor.buffer = len(self.buffers)
            self.buffers.append(table("Buffer", data=np.frombuffer(data.tobytes(), np.uint8)))
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, values: Any, dtype: type = np.int32) -> int:
        data: Array = np.array(values, dtype)
        return self.tensor(data.shape, data=data)

    def node(
        self,
        op: str,
        inputs: list[int],
        shape: Shape,
        quantization: Quantization = None,
        options: str = "",
        **fields: Any,
    ) -> int:
        code = getattr(schema.BuiltinOperator, op)
        self.codes += [] if code in self.codes else [code]
        output = self.tensor(shape, quantization)
        operator = table("Operator", opcodeIndex=self.codes.index(code), inputs=inputs, outputs=[output])
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = table(f"{options}Options", **fields)
        self.graph.operators.append(operator)
        return output

    def parameters(self, layer: Layer) -> list[int]:
        weight, scales = layer.weight_codes() if self.int8 else (layer.weight, None)
        weight, axis = (weight.transpose(3, 1, 2, 0), 3) if layer.is_depthwise else (weight, 0)
        if scales is None:
            return [self.constant(weight, np.float32), self.constant(layer.bias, np.float32)]
        zeros, sums = [0] * len(scales), scales * np.float32(layer.inputs[0].quantization()[0])
        bias = np.rint(layer.bias / sums).astype(np.int32)
        return [
            self.tensor(weight.shape, (scales, zeros), weight, axis),
            self.tensor(bias.shape, (sums, zeros), bias),
        ]

    def norm(self, layer: Layer, x: int) -> int:
        shape, column, axis = layer.shape, (layer.shape[0], 1), self.constant([1])
        x = self.node(
            "SUB",
            [x, self.node("MEAN", [x, axis], column, None, "Reducer", keepDims=True)],
            shape,
            None,
            "Sub",
        )
        variance = self.node(
            "MEAN", [self.node("SQUARE", [x], shape), axis], column, None, "Reducer", keepDims=True
        )
        variance = self.node("ADD", [variance, self.constant([1e-5], np.float32)], column, None, "Add")
        x = self.node("MUL", [x, self.node("RSQRT", [variance], column)], shape, None, "Mul")
        x = self.node("MUL", [x, self.constant(layer.weight, np.float32)], shape, None, "Mul")
        return self.node("ADD", [x, self.constant(layer.bias, np.float32)], shape, None, "Add")

    def attention(self, layer: Layer, x: list[int]) -> int:
        tokens, heads, size = layer.shape[0], layer.size, layer.shape[1] // layer.size
        split, turned, square, order = (
            (tokens, heads, size),
            (heads, tokens, size),
            (heads, tokens, tokens),
            self.constant([1, 0, 2]),
        )
        q, k, v = (
            self.node("TRANSPOSE", [self.node("RESHAPE", [each, self.constant(split)], split), order], turned)
            for each in x
        )
        q = self.node("MUL", [q, self.constant([size**-0.5], np.float32)], turned, None, "Mul")
        scores = self.node("BATCH_MATMUL", [q, k], square, None, "BatchMatMul", adjY=True)
        weights = self.node("SOFTMAX", [scores], square, None, "Softmax", beta=1.0)
        mixed = self.node("BATCH_MATMUL", [weights, v], turned, None, "BatchMatMul")
        return self.node(
            "RESHAPE",
            [self.node("TRANSPOSE", [mixed, order], split), self.constant(layer.shape)],
            layer.shape,
        )

    def in_floats(self, layer: Layer, x: list[int]) -> int:
        if self.int8:
            x = [self.node("DEQUANTIZE", [each], layer.shape) for each in x]
        if layer.op == "gelu":
            return self.node("GELU", x, layer.shape, None, "Gelu")
        return self.norm(layer, *x) if layer.op == "norm" else self.attention(layer, x)

    def layer(self, layer: Layer, x: list[int]) -> int:
        shape, quantization = dimensions(layer), self.quantization(layer)
        clamp = {"fusedActivationFunction": CLAMPS[layer.clamp]}
        window = {"strideW": layer.stride, "strideH": layer.stride, **clamp}

        def node(op: str, inputs: list[int], options: str = "", **fields: Any) -> int:
            return self.node(op, inputs, shape, quantization, options, **fields)

        match layer.op:
            case "conv" if layer.is_depthwise:
                return node(
                    "DEPTHWISE_CONV_2D",
                    x + self.parameters(layer),
                    "DepthwiseConv2D",
                    depthMultiplier=1,
                    **window,
                )
            case "conv":
                return node("CONV_2D", x + self.parameters(layer), "Conv2D", **window)
            case "linear":
                return node("FULLY_CONNECTED", x + self.parameters(layer), "FullyConnected")
            case "max_pool":
                return node(
                    "MAX_POOL_2D", x, "Pool2D", filterWidth=layer.size, filterHeight=layer.size, **window
                )
            case "mean":
                is_image = len(layer.inputs[0].shape) == 3
                return node(
                    "MEAN", [*x, self.constant([1, 2] if is_image else [0])], "Reducer", keepDims=not is_image
                )
            case "add":
                return node("ADD", x, "Add", **clamp)
            case "silu":
                return node(
                    "MUL",
                    [*x, self.node("LOGISTIC", x, shape, ([1 / 256], [-128]) if self.int8 else None)],
                    "Mul",
                )
            case "slice":
                return node("SLICE", [*x, self.constant([0, 0, 0, layer.size]), self.constant(shape)])
            case "concat":
                if self.int8:
                    x = [
                        self.node("QUANTIZE", [each], dimensions(part), quantization)
                        for each, part in zip(x, layer.inputs)
                    ]
                return node("CONCATENATION", x, "Concatenation", axis=3)
            case "upsample":
                return node(
                    "RESIZE_NEAREST_NEIGHBOR", [*x, self.constant(layer.shape[:2])], "ResizeNearestNeighbor"
                )
            case "flatten":
                return node("RESHAPE", [*x, self.constant(shape)])
            case _:
                y = self.in_floats(layer, x) if layer.op in FLOAT_OPS else self.graph.inputs[0]
                return node("QUANTIZE", [y]) if self.int8 else y


def encode(net: Network, int8: bool) -> bytes:
    writer = Writer(int8)
    writer.graph.inputs = [writer.tensor(dimensions(net.input))]
    tensors: dict[Layer, int] = {}
    for layer in net.layers:
        tensors[layer] = writer.layer(layer, [tensors[x] for x in layer.inputs])
    writer.graph.outputs = [
        writer.node("DEQUANTIZE", [tensors[y]], dimensions(y)) if int8 else tensors[y] for y in net.outputs
    ]
    codes = [
        table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127)) for code in writer.codes
    ]
    model = table("Model", version=3, operatorCodes=codes, subgraphs=[writer.graph], buffers=writer.buffers)
    builder = flatbuffers.Builder(1 << 20)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
