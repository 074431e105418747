"""Well-known architectures with random weights, described once so that every runtime computes the same."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(eq=False)
class Layer:
    """Gives an image [height, width, channels], or rows [tokens, channels]. Windows are padded as SAME."""

    name: str
    op: str
    inputs: tuple["Layer", ...]
    shape: tuple[int, ...]
    size: int = 1  # of a window; the first channel of a slice; attention's heads
    stride: int = 1
    is_depthwise: bool = False
    clamp: str | None = None  # relu or relu6
    weight: Array = field(default_factory=lambda: np.zeros(0))  # [outputs, (size, size,) inputs]
    bias: Array = field(default_factory=lambda: np.zeros(0))
    extent: tuple[float, float] = (0, 0)  # of its results, found by calibration

    def padding(self, axis: int) -> tuple[int, int]:
        total = max((self.shape[axis] - 1) * self.stride + self.size - self.inputs[0].shape[axis], 0)
        return total // 2, total - total // 2

    def quantization(self) -> tuple[float, int]:
        """The scale, and the zero point in uint8."""
        if self.op in ("max_pool", "slice", "upsample", "flatten"):
            return self.inputs[0].quantization()
        low, high = min(self.extent[0], 0), max(self.extent[1], 0)
        scale = float(np.float32((high - low) / 255))
        return scale, round(-low / scale)

    def weight_codes(self) -> tuple[Array, Array]:
        """Symmetric int8, and a scale for each output."""
        scales = np.abs(self.weight).reshape(len(self.weight), -1).max(axis=1) / np.float32(127)
        return np.rint((self.weight.T / scales).T).astype(np.int8), scales


# In an int8 model these compute in floats.
FLOAT_OPS = ("norm", "gelu", "attention")


class Network:
    def __init__(self, size: int) -> None:
        self.random = np.random.default_rng(0)
        self.layers: list[Layer] = []
        self.outputs: list[Layer] = []
        self.input = self.add("input", [], (size, size, 3))

    def add(self, op: str, inputs: list[Layer], shape: tuple[int, ...] = (), **settings: Any) -> Layer:
        self.layers.append(
            Layer(f"{op}{len(self.layers)}", op, tuple(inputs), shape or inputs[0].shape, **settings)
        )
        return self.layers[-1]

    def weights(self, gain: float, *shape: int) -> dict[str, Array]:
        weight = self.random.standard_normal(shape, np.float32) * np.float32(
            gain / np.sqrt(np.prod(shape[1:]))
        )
        return {"weight": weight, "bias": self.random.standard_normal(shape[0], np.float32) / 10}

    def slide(self, op: str, x: Layer, channels: int, size: int, stride: int, **settings: Any) -> Layer:
        shape = (-(-x.shape[0] // stride), -(-x.shape[1] // stride), channels)
        return self.add(op, [x], shape, size=size, stride=stride, **settings)

    def conv(
        self,
        x: Layer,
        channels: int,
        size: int = 1,
        stride: int = 1,
        clamp: str | None = None,
        gain: float = 1,
    ) -> Layer:
        return self.slide(
            "conv",
            x,
            channels,
            size,
            stride,
            clamp=clamp,
            **self.weights(gain, channels, size, size, x.shape[2]),
        )

    def depthwise(self, x: Layer, stride: int) -> Layer:
        weights = self.weights(1.4, x.shape[2], 3, 3, 1)
        return self.slide("conv", x, x.shape[2], 3, stride, clamp="relu6", is_depthwise=True, **weights)

    def linear(self, x: Layer, channels: int) -> Layer:
        return self.add("linear", [x], (x.shape[0], channels), **self.weights(1, channels, x.shape[1]))

    def concat(self, *parts: Layer) -> Layer:
        return self.add("concat", list(parts), (*parts[0].shape[:2], sum(part.shape[2] for part in parts)))

    def classify(self, x: Layer) -> "Network":
        self.outputs = [self.linear(self.add("mean", [x], (1, x.shape[-1])), 1000)]
        return self


def mobilenet_v2() -> Network:
    net = Network(224)
    x = net.conv(net.depthwise(net.conv(net.input, 32, 3, 2, "relu6"), 1), 16)
    for channels, blocks, stride in [
        (24, 2, 2),
        (32, 3, 2),
        (64, 4, 2),
        (96, 3, 1),
        (160, 3, 2),
        (320, 1, 1),
    ]:
        for block in range(blocks):
            wide = net.conv(x, 6 * x.shape[2], clamp="relu6", gain=1.4)
            y = net.conv(net.depthwise(wide, 1 if block else stride), channels)
            x = net.add("add", [x, y]) if block else y
    return net.classify(net.conv(x, 1280, clamp="relu6"))


def resnet18() -> Network:
    net = Network(224)
    x = net.slide("max_pool", net.conv(net.input, 64, 7, 2, "relu"), 64, 3, 2)
    for channels in [64, 64, 128, 128, 256, 256, 512, 512]:
        stride = channels // x.shape[2]
        y = net.conv(net.conv(x, channels, 3, stride, "relu", 1.4), channels, 3)
        x = net.add("add", [y, x if stride == 1 else net.conv(x, channels, 1, stride)], clamp="relu")
    return net.classify(x)


def yolov8n() -> Network:
    """For 320 by 320 pixels and 80 classes, up to the maps that boxes are decoded from."""
    net = Network(320)

    def conv(x: Layer, channels: int, size: int = 1, stride: int = 1) -> Layer:
        return net.add("silu", [net.conv(x, channels, size, stride, gain=1.4)])

    def c2f(x: Layer, channels: int, blocks: int = 1, shortcut: bool = False) -> Layer:
        both, half = conv(x, channels), channels // 2
        parts = [net.add("slice", [both], (*x.shape[:2], half), size=first) for first in (0, half)]
        for _ in range(blocks):
            y = conv(conv(parts[-1], half, 3), half, 3)
            parts.append(net.add("add", [parts[-1], y]) if shortcut else y)
        return conv(net.concat(*parts), channels)

    def upsample(x: Layer) -> Layer:
        return net.add("upsample", [x], (2 * x.shape[0], 2 * x.shape[1], x.shape[2]))

    stages = [conv(net.input, 16, 3, 2)]
    for channels, blocks in [(32, 1), (64, 2), (128, 2), (256, 1)]:
        stages.append(c2f(conv(stages[-1], channels, 3, 2), channels, blocks, shortcut=True))
    pools = [conv(stages[4], 128)]
    for _ in range(3):
        pools.append(net.slide("max_pool", pools[-1], 128, 5, 1))
    top = conv(net.concat(*pools), 256)
    middle = c2f(net.concat(upsample(top), stages[3]), 128)
    levels = [c2f(net.concat(upsample(middle), stages[2]), 64)]
    for beside in (middle, top):
        levels.append(c2f(net.concat(conv(levels[-1], levels[-1].shape[2], 3, 2), beside), beside.shape[2]))
    net.outputs = [net.conv(conv(conv(x, n, 3), n, 3), n) for x in levels for n in (64, 80)]
    return net


def vit_tiny() -> Network:
    """ViT-Ti/16, with the mean of its tokens in place of a class token."""
    net, width = Network(224), 192
    x = net.add("flatten", [net.conv(net.input, width, 16, 16)], (196, width))

    def norm(x: Layer) -> Layer:
        scale, shift = net.random.standard_normal((2, width), np.float32) / 10
        return net.add("norm", [x], weight=1 + scale, bias=shift)

    for _ in range(12):
        y = norm(x)
        y = net.add("attention", [net.linear(y, width) for _ in range(3)], size=3)
        x = net.add("add", [x, net.linear(y, width)])
        x = net.add("add", [x, net.linear(net.add("gelu", [net.linear(norm(x), 4 * width)]), width)])
    return net.classify(norm(x))


NETWORKS = {"mobilenet_v2": mobilenet_v2, "resnet18": resnet18, "yolov8n": yolov8n, "vit_tiny": vit_tiny}
