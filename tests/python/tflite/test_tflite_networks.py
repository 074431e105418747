"""A small MobileNet with a decoder, as LiteRT's converter writes it: in floats, and quantized on an NPU."""

import json

import npu
import numpy as np
import pytest
from litert import RELU_6, SAME, VALID, LiteRT, Model, Quant, check, fit, floats, options, plan
from npu import left


class Network(Model):
    """Given the results of the float network's layers, it is the quantized one."""

    def __init__(self, kind="float32", ranges=None):
        super().__init__()
        self.kind, self.ranges, self.quants, self.layers = kind, ranges, {}, []
        picture = floats(1, 16, 16, 3)
        quant = ranges and fit(picture, kind)
        x = self.input(quant.encode(picture, kind) if quant else picture, quant)
        self.quants[x] = quant
        x = self.convolve(x, (8, 3, 3, 3), stride=2)
        wide = self.convolve(self.convolve(x, (32, 1, 1, 8)), (1, 3, 3, 32), depthwise=True)
        x = self.layer("ADD", [x, self.convolve(wide, (8, 1, 1, 32), activation=0)], options("Add"))
        small = self.layer("PAD", [x, [[0, 0], [0, 1], [0, 1], [0, 0]]], like=x)
        small = self.convolve(small, (1, 3, 3, 8), stride=2, padding=VALID, depthwise=True)
        large = self.layer(
            "RESIZE_BILINEAR", [small, [8, 8]], options("ResizeBilinear", halfPixelCenters=True), small
        )
        pool = options("Pool2D", padding=VALID, strideH=2, strideW=2, filterHeight=2, filterWidth=2)
        x = self.convolve(self.layer("MAX_POOL_2D", [large], pool, like=large), (32, 1, 1, 8))
        x = self.layer("MEAN", [self.layer("MUL", [x, x], options("Mul")), [1, 2]], options("Reducer"))
        self.output(
            self.layer("FULLY_CONNECTED", [x, *self.weights(x, (10, 32), None)], options("FullyConnected"))
        )

    def layer(self, name, inputs, settings=None, like=None):
        quant = self.ranges and (self.quants[like] if like else fit(self.ranges[len(self.layers)], self.kind))
        self.layers.append(self.op(name, inputs, settings, dtype=self.kind, quant=quant))
        self.quants[self.layers[-1]] = quant
        return self.layers[-1]

    def weights(self, x, shape, axis):
        outputs = shape[axis or 0]
        weight = floats(*shape, seed=len(self.layers)) * (2 * outputs / np.prod(shape)) ** 0.5
        weight, bias = weight.astype(np.float32), floats(outputs) / 4
        if not self.ranges:
            return [weight, bias]
        quant = fit(weight, self.kind) if self.kind == "uint8" else Quant.symmetric(weight, axis)
        sums = Quant(quant.scale * self.quants[x].scale)
        return [
            self.constant(quant.encode(weight, self.kind), quant),
            self.constant(sums.encode(bias, "int32"), sums),
        ]

    def convolve(self, x, shape, stride=1, padding=SAME, depthwise=False, activation=RELU_6):
        settings = {
            "padding": padding,
            "strideH": stride,
            "strideW": stride,
            "fusedActivationFunction": activation,
        }
        inputs = [x, *self.weights(x, shape, 3 if depthwise else 0)]
        if depthwise:
            return self.layer(
                "DEPTHWISE_CONV_2D", inputs, options("DepthwiseConv2D", depthMultiplier=1, **settings)
            )
        return self.layer("CONV_2D", inputs, options("Conv2D", **settings))


def network(folder, kind):
    model = Network()
    if kind == "float32":
        return model
    model.table.outputs = model.layers
    return Network(kind, LiteRT(model.write(folder)).run(*model.feeds))


@pytest.mark.parametrize("kind", ["float32", "int8", "uint8"])
def test_it_matches_litert_and_copies_nothing_between_layers(lapilli, tmp_path, device, kind):
    """A tie may round either way, and the layers after it magnify that a little."""
    check(network(tmp_path, kind), tmp_path, device, steps=2)
    nodes = plan(lapilli, tmp_path / "model.tflite", device)["nodes"]
    assert [node["name"] for node in nodes if node["op"] == "copy"] == []


@pytest.mark.parametrize("kind", ["int8", "uint8"])
def test_an_npu_takes_every_layer(lapilli, tmp_path, kind):
    model, delegate = network(tmp_path, kind), f"npu:{npu.xnnpack()}"
    check(model, tmp_path, delegate, strict=False, steps=2)
    found = plan(lapilli, tmp_path / "model.tflite", delegate)
    assert left(found, "convolution", "linear", "pool", "reduce", "add", "gather", "mul") == []
    assert len({node["partition"] for node in found["nodes"] if npu.on_npu(node)}) == 1
    conversions = ["to_float", "affine", "affine", "round", "to_int"]  # of the input and output
    assert [node["op"] for node in found["nodes"] if not npu.on_npu(node)] == conversions


def test_with_floats_at_both_ends_nothing_is_left_for_the_cpu(tmp_path):
    model = network(tmp_path, "int8")
    (codes,), (scores,) = model.table.inputs, model.table.outputs
    model.table.inputs, model.feeds = [], []
    model.add("QUANTIZE", [model.input(floats(1, 16, 16, 3))], [codes])
    model.table.operators.insert(0, model.table.operators.pop())
    model.table.outputs = [model.op("DEQUANTIZE", [scores])]
    check(model, tmp_path, f"npu:{npu.xnnpack()}", tolerance=2 / 127)


def test_the_placement_report_says_why_a_layer_is_not_on_the_npu(lapilli, tmp_path):
    path = network(tmp_path, "int8").write(tmp_path)
    found = plan(lapilli, path, f"npu:{npu.xnnpack()},without=mean")
    assert (
        left(found, "reduce") == ["the option `without` names its operator"]
        and left(found, "convolution") == []
    )
    reasons = left(plan(lapilli, path, npu.faulty("only=uint8")), "convolution")
    assert len(reasons) == 6 and all("uint8 cannot hold exactly" in reason for reason in reasons)
    assert "statically quantized" in left(plan(lapilli, Network().write(tmp_path), f"npu:{npu.xnnpack()}"))[0]


def test_verify_finds_the_first_layer_that_an_npu_gets_wrong(lapilli, tmp_path):
    model = network(tmp_path, "int8")
    np.save(tmp_path / "x.npy", *model.feeds)

    def verify(fault, *more, status):
        words = ["verify", model.write(tmp_path), "-i", tmp_path / "x.npy", "--device", npu.faulty(fault)]
        return json.loads(lapilli(*words, "-r", 1, "--json", *more, status=status).stdout)

    sound = verify("shift=0", "--prefixes", status=0)
    assert sound["passes"][0]["operator_steps"] <= 1 and sound["prefixes_checked"] >= len(model.layers) - 1
    first = verify("shift=3", "--filter", "npu_add", status=3)["first_mismatch"]
    assert (first["found_by"], first["kernel"], first["name"]) == (
        "operator",
        "npu_add",
        f"ADD %{model.layers[4]}",
    )
