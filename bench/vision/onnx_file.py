"""A network as ONNX. In int8 it is QDQ with uint8 activations, which onnxruntime is fastest on."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .networks import Array, Layer, Network


class Writer:
    def __init__(self, int8: bool) -> None:
        self.int8 = int8
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def name(self, value: str | Array) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def node(self, op: str, *inputs: str | Array, **attributes: Any) -> str:
        output = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, [self.name(x) for x in inputs], [output], **attributes))
        return output

    def rounded(self, x: str, scale: float, zero: int) -> str:
        params = self.name(np.array(scale, np.float32)), self.name(np.array(zero, np.uint8))
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *params), *params)

    def parameters(self, layer: Layer, axes: tuple[int, ...]) -> tuple[str | Array, str | Array]:
        if not self.int8:
            return layer.weight.transpose(axes), layer.bias
        codes, scales = layer.weight_codes()
        zeros, sums = np.zeros(len(scales), np.int8), scales * np.float32(layer.inputs[0].quantization()[0])
        return (
            self.node("DequantizeLinear", codes.transpose(axes), scales, zeros, axis=0),
            self.node("DequantizeLinear", np.rint(layer.bias / sums).astype(np.int32), sums, axis=0),
        )

    def attention(self, layer: Layer, x: list[str]) -> str:
        tokens, width = layer.shape
        heads = [self.node("Reshape", each, np.array([tokens, layer.size, -1])) for each in x]
        q, k, v = (
            self.node("Transpose", each, perm=order)
            for each, order in zip(heads, [[1, 0, 2], [1, 2, 0], [1, 0, 2]])
        )
        scores = self.node(
            "Mul", self.node("MatMul", q, k), np.array((width / layer.size) ** -0.5, np.float32)
        )
        mixed = self.node("MatMul", self.node("Softmax", scores, axis=-1), v)
        return self.node("Reshape", self.node("Transpose", mixed, perm=[1, 0, 2]), np.array(layer.shape))

    def sigmoid(self, x: str) -> str:
        y = self.node("Sigmoid", x)
        return self.rounded(y, 1 / 256, 0) if self.int8 else y

    def compute(self, layer: Layer, x: list[str]) -> str:
        window: dict[str, Any] = {}
        if layer.op in ("conv", "max_pool"):
            pads = [pad for side in zip(layer.padding(0), layer.padding(1)) for pad in side]
            window = {"kernel_shape": [layer.size] * 2, "strides": [layer.stride] * 2, "pads": pads}
        channels = layer.shape[-1]
        match layer.op:
            case "input":
                return "image"
            case "conv":
                groups = channels if layer.is_depthwise else 1
                return self.node("Conv", *x, *self.parameters(layer, (0, 3, 1, 2)), group=groups, **window)
            case "linear":
                return self.node("Gemm", *x, *self.parameters(layer, (0, 1)), transB=1)
            case "max_pool":
                return self.node("MaxPool", *x, **window)
            case "mean" if len(layer.inputs[0].shape) == 2:
                return self.node("ReduceMean", *x, np.array([0]))
            case "mean":
                y = self.node("GlobalAveragePool", *x)
                return self.node("Flatten", self.rounded(y, *layer.quantization()) if self.int8 else y)
            case "add":
                return self.node("Add", *x)
            case "silu":
                return self.node("Mul", *x, self.sigmoid(*x))
            case "slice":
                return self.node("Slice", *x, *np.array([[layer.size], [layer.size + channels], [1]]))
            case "concat":
                return self.node("Concat", *x, axis=1)
            case "upsample":
                modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
                return self.node("Resize", *x, "", np.array([1, 1, 2, 2], np.float32), **modes)
            case "flatten":
                return self.node("Transpose", self.node("Reshape", *x, np.array([channels, -1])), perm=[1, 0])
            case "norm":
                return self.node("LayerNormalization", *x, layer.weight, layer.bias)
            case "gelu":
                return self.node("Gelu", *x)
            case _:
                return self.attention(layer, x)

    def layer(self, layer: Layer, x: list[str]) -> str:
        y = self.compute(layer, x)
        if self.int8:  # whose range is any clamp
            return self.rounded(y, *layer.quantization())
        if layer.clamp == "relu6":
            return self.node("Clip", y, np.array(0, np.float32), np.array(6, np.float32))
        return self.node("Relu", y) if layer.clamp else y


def dimensions(layer: Layer) -> list[int]:
    return [1, layer.shape[2], *layer.shape[:2]] if len(layer.shape) == 3 else list(layer.shape)


def encode(net: Network, int8: bool, outputs: list[Layer]) -> bytes:
    writer = Writer(int8)
    names: dict[Layer, str] = {}
    for layer in net.layers:
        names[layer] = writer.layer(layer, [names[x] for x in layer.inputs])
    ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, dimensions(layer)) for name, layer in side]
        for side in ([("image", net.input)], [(names[layer], layer) for layer in outputs])
    ]
    graph = helper.make_graph(writer.nodes, "network", ports[0], ports[1], writer.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    return bytes(model.SerializeToString())
