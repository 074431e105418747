"""A network as ncnn's .param and .bin files. In int8 its scales are symmetric, as ncnn has them."""

import struct
from collections import defaultdict

import numpy as np

from .networks import Array, Layer, Network

FLOAT_TAG, INT8_TAG = 0, 0x000D4B38
CLAMPS = {None: "", "relu": "9=1", "relu6": "9=3 -23310=2,0.0,6.0"}


def multiplier(layer: Layer) -> Array:
    return np.array([127 / max(map(abs, layer.extent))], np.float32)


class Writer:
    def __init__(self, net: Network, int8: bool) -> None:
        self.int8 = int8
        self.lines: list[tuple[str, list[str], list[str], str]] = []
        self.data = b""
        self.readers: dict[Layer, list[Layer]] = defaultdict(list)
        for layer in net.layers:
            for x in layer.inputs:
                self.readers[x].append(layer)

    def node(self, kind: str, inputs: list[str], settings: str = "", outputs: int = 1) -> list[str]:
        self.lines.append((kind, inputs, [f"b{len(self.lines)}_{i}" for i in range(outputs)], settings))
        return self.lines[-1][2]

    def store(self, *arrays: Array) -> None:
        self.data += b"".join(array.tobytes() + bytes(-array.nbytes % 4) for array in arrays)

    def parameters(self, layer: Layer, axes: tuple[int, ...]) -> str:
        """Stores them, and gives the setting that says how the layer is quantized."""
        weight, scales = layer.weight_codes() if self.int8 else (layer.weight, None)
        self.data += struct.pack("<I", INT8_TAG if self.int8 else FLOAT_TAG)
        self.store(weight.transpose(axes), layer.bias)
        if scales is None:
            return ""
        self.store(1 / scales, multiplier(layer.inputs[0]))
        if layer.op != "conv" or {reader.op for reader in self.readers[layer]} != {"conv"}:
            return "8=1"
        self.store(multiplier(layer))
        return "8=101"

    def attention(self, layer: Layer, x: list[str]) -> list[str]:
        tokens, width = layer.shape
        size = width // layer.size
        heads = [
            self.node("Permute", self.node("Reshape", [each], f"0={size} 1={layer.size} 2={tokens}"), "0=2")[
                0
            ]
            for each in x
        ]
        return self.node(
            "Reshape", self.node("Permute", self.node("SDPA", heads), "0=2"), f"0={width} 1={tokens}"
        )

    def layer(self, layer: Layer, x: list[str]) -> list[str]:
        channels, sizes = layer.shape[-1], f"1={layer.size}"
        match layer.op:
            case "input":
                return self.node("Input", [])
            case "conv":
                (top, bottom), (left, right) = layer.padding(0), layer.padding(1)
                settings = (
                    f"0={channels} {sizes} 3={layer.stride} 4={left} 15={right} 14={top} 16={bottom} 5=1"
                )
                settings += (
                    f" 6={layer.weight.size} {CLAMPS[layer.clamp]} {self.parameters(layer, (0, 3, 1, 2))}"
                )
                if layer.is_depthwise:
                    return self.node("ConvolutionDepthWise", x, f"{settings} 7={channels}")
                return self.node("Convolution", x, settings)
            case "linear":
                return self.node(
                    "InnerProduct",
                    x,
                    f"0={channels} 1=1 2={layer.weight.size} {self.parameters(layer, (0, 1))}",
                )
            case "max_pool":
                (top, bottom), (left, right) = layer.padding(0), layer.padding(1)
                return self.node(
                    "Pooling", x, f"0=0 {sizes} 2={layer.stride} 3={left} 14={right} 13={top} 15={bottom} 5=1"
                )
            case "mean" if len(layer.inputs[0].shape) == 2:
                return self.node("Reduction", x, "0=3 1=0 -23303=1,0 5=1")
            case "mean":
                return self.node("Pooling", x, "0=1 4=1")
            case "add":
                y = self.node("BinaryOp", x, "0=0")
                return self.node("ReLU", y) if layer.clamp else y
            case "slice":
                return self.node(
                    "Crop", x, f"-23309=1,{layer.size} -23310=1,{layer.size + channels} -23311=1,0"
                )
            case "upsample":
                return self.node("Interp", x, "0=1 1=2.0 2=2.0")
            case "flatten":
                return self.node(
                    "Permute", self.node("Reshape", x, f"0={layer.shape[0]} 1={channels}"), "0=1"
                )
            case "norm":
                self.store(layer.weight, layer.bias)
                return self.node("LayerNorm", x, f"0={channels} 1=0.00001 2=1")
            case "attention":
                return self.attention(layer, x)
            case _:
                return self.node({"silu": "Swish", "gelu": "GELU", "concat": "Concat"}[layer.op], x)


def encode(net: Network, int8: bool) -> tuple[bytes, bytes]:
    """Every blob has one reader, so a result with several is split."""
    writer = Writer(net, int8)
    unread: dict[Layer, list[str]] = {}
    for layer in net.layers:
        y, readers = writer.layer(layer, [unread[x].pop() for x in layer.inputs]), len(writer.readers[layer])
        unread[layer] = list(writer.node("Split", y, outputs=readers) if readers > 1 else y)
    lines = [
        " ".join(
            [kind, f"l{number}", str(len(inputs)), str(len(outputs)), *inputs, *outputs, *settings.split()]
        )
        for number, (kind, inputs, outputs, settings) in enumerate(writer.lines)
    ]
    blobs = sum(len(outputs) for _, _, outputs, _ in writer.lines)
    return "\n".join(["7767517", f"{len(lines)} {blobs}", *lines, ""]).encode(), writer.data
