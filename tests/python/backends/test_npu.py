"""Quantized programs through Google's XNNPACK delegate, which computes, against PyTorch and ExecuTorch."""

import json

import networks
import npu
import npu_models as models
import numpy as np
import pytest
import quantized_programs
from npu import left, on_npu, plan
from programs import arrays, check, execute, export, files, runs


@pytest.fixture(scope="module")
def delegate():
    return f"npu:{npu.xnnpack()}"


def steps_off(lapilli, folder, device, *options):
    """Each output's distances from the truth. Its step is the least gap between its true values."""
    truth = [np.stack(each) for each in zip(*(arrays(folder / run, "output") for run in runs(folder)))]
    found = zip(*(execute(lapilli, folder, "--device", device, *options, run=run) for run in runs(folder)))
    return [
        np.rint(abs(np.stack(x) - y) / np.diff(np.unique(y)).min()) for x, y in zip(found, truth, strict=True)
    ]


def check_layers(lapilli, folder, device, *options):
    """A tie may round either way, and the layer after it magnifies that a little."""
    for number, steps in enumerate(steps_off(lapilli, folder, device, *options)):
        assert steps.max() <= 2 and steps.mean() < 0.3, f"output {number}"


def verify(lapilli, folder, device, *options):
    inputs = [word for path in files(folder / "forward", "input") for word in ["-i", path]]
    done = lapilli("verify", folder / "model.pte", *inputs, "--device", device, "-r", 1, "--json", *options)
    result = json.loads(done.stdout)
    assert result["ok"] and result["passes"][0]["operator_steps"] <= 1
    return result


def kernels(found):
    return {node["kernel"].removeprefix("npu_") for node in found["nodes"] if on_npu(node)}


@pytest.mark.parametrize(
    ("quantize", "kind"),
    [
        (models.per_channel, "portable"),
        pytest.param(models.unsigned, "portable", marks=pytest.mark.full),
        pytest.param(models.per_channel, "xnnpack", marks=pytest.mark.full),
    ],
)
def test_operators(lapilli, delegate, quantize, kind):
    folder = models.operators_program(quantize, kind)
    found = plan(lapilli, folder, delegate)
    assert left(found, "convolution", "linear", "pool", "reduce", "sigmoid", "tanh", "sub") == []
    assert kernels(found) >= {"add", "map", "concatenation", "pad", "resize_bilinear", "reorder", "mean"}
    assert all("the delegate declines it as" in reason for reason in left(found, "gather"))
    check_layers(lapilli, folder, delegate)
    assert verify(lapilli, folder, delegate, "--prefixes")["prefixes_checked"] > 70


def test_the_host_pads_and_reshapes_for_a_delegate_that_cannot(lapilli):
    folder = models.operators_program()
    for number, reason in [(34, ["the delegate declines it as int8 pad"] * 2), (22, [])]:
        device = npu.faulty(f"decline={number}")
        found = plan(lapilli, folder, device)
        assert left(found, "convolution", "linear", "pool") == []
        assert [each for each in left(found) if "pad" in each or "reshape" in each] == reason
        check_layers(lapilli, folder, device)


@pytest.mark.full
def test_the_vulkan_exporter_s_operators(lapilli, delegate):
    folder = export("static", quantized_programs.static_layers, kind="vulkan", quantize="int8")
    assert left(plan(lapilli, folder, delegate), "convolution", "linear") == [
        "it is a transposed convolution"
    ]
    check_layers(lapilli, folder, delegate)


def test_nearest_resizing(lapilli):
    """XNNPACK lacks it, so a mock computes it."""
    folder = export("npu-nearest", models.nearest, quantize=models.per_tensor)
    check(lapilli, folder, "--device", npu.faulty("nearest=1"), "--strict", tolerance=1e-6)


@pytest.mark.full
def test_a_composite_is_labelled_only_where_it_means_the_same(lapilli, delegate):
    """Halving by an average is bilinear. A scale factor of 1.25 is not the ratio of 12 to 10."""
    folder = export("npu-lookalikes", models.lookalikes, quantize=models.per_tensor)
    found = plan(lapilli, folder, delegate)
    assert left(found, "convolution") == []
    gathers = [on_npu(node) for node in found["nodes"] if node["op"] == "gather"]
    assert (gathers.count(True), gathers.count(False)) == (4, 4) and "pad" not in kernels(found)
    verify(lapilli, folder, delegate)


def test_partitions_are_few_and_do_real_work(lapilli, delegate, device):
    folder = export("npu-branches", models.branches, quantize=models.per_channel)
    split = f"{delegate},rest={device}"
    found = plan(lapilli, folder, split)
    assert found["partitions"] == 4  # in the order of the program, there would be twelve
    assert left(found, "convolution") == []
    assert left(found, "sigmoid") == ["its partition would have no convolution or fully connected layer"] * 2
    assert {node["device"].split(":")[0] for node in found["nodes"] if node["op"] == "sin"} == {device}
    check(lapilli, folder, "--device", split, tolerance=0.02)
    verify(lapilli, folder, split, "--prefixes")
    assert (
        "cannot run sin"
        in lapilli("plan", folder / "model.pte", "--device", split, "--strict", status=1).stderr
    )


@pytest.mark.slow
def test_one_model_on_an_npu_a_gpu_and_the_cpu_at_once(lapilli, delegate, vulkan):
    folder = export("npu-three-kinds", models.three_kinds, quantize=models.per_channel)
    split = f"{delegate},rest={vulkan}"
    places = {node["op"]: node["device"].split(":")[0] for node in plan(lapilli, folder, split)["nodes"]}
    assert (places["convolution"], places["sin"], places["argsort"]) == ("npu", "vulkan", "cpu")
    check(lapilli, folder, "--device", split, tolerance=0.02)


def test_a_float_model_stays_off_it(lapilli, delegate):
    folder = networks.published("mobilenet", "vulkan")
    found = plan(lapilli, folder, delegate)
    assert len(left(found)) == len(found["nodes"]) and "statically quantized" in left(found)[0]
    check(lapilli, folder, "--device", delegate)


@pytest.mark.full
def test_int8_becomes_uint8_where_that_is_exact(lapilli, delegate):
    folder, device = models.per_tensor_mobilenet(), npu.faulty("only=uint8")
    assert plan(lapilli, folder, device)["partitions"] == 1
    (signed,), (unsigned,) = (
        execute(lapilli, folder, "--device", each, "--strict") for each in [delegate, device]
    )
    np.testing.assert_array_equal(signed, unsigned)
    assert steps_off(lapilli, folder, device)[0].max() <= 2

    reasons = left(plan(lapilli, models.operators_program(), device), "convolution")
    assert reasons and all("uint8 cannot hold exactly; export it per tensor" in each for each in reasons)
    reasons = left(
        plan(lapilli, models.operators_program(models.unsigned), f"{delegate},codes=int8"), "convolution"
    )
    assert "its weights are not symmetric, which int8 cannot hold exactly" in reasons


def test_an_operator_can_be_kept_from_it(lapilli, delegate):
    folder, device = models.per_tensor_mobilenet(), f"{delegate},without=add,without=mean"
    assert set(left(plan(lapilli, folder, device))) == {"the option `without` names its operator"}
    assert steps_off(lapilli, folder, device)[0].max() <= 2


def test_bench_and_its_trace(lapilli, delegate, tmp_path):
    model, trace = models.per_tensor_mobilenet() / "model.pte", tmp_path / "trace.json"
    result = json.loads(
        lapilli("bench", model, "--device", delegate, "-r", 2, "--json", "--trace", trace).stdout
    )
    assert (result["device_kind"], result["fallback_nodes"]) == ("npu", 0) and result["latency_ms"] > 0
    events = [each for each in json.loads(trace.read_text())["traceEvents"] if each["name"] == "npu_delegate"]
    assert len(events) >= 2
    assert all(each["args"]["device"] == delegate and each["args"]["operations"] > 1e6 for each in events)


@pytest.mark.full
@pytest.mark.parametrize("name", ["mobilenet_v2", "resnet18"])
def test_a_classifier(lapilli, delegate, name):
    folder = export(name, networks.NETWORKS[name], kind="xnnpack", quantize="int8")
    assert left(plan(lapilli, folder, delegate), "convolution", "linear") == []
    (truth,) = arrays(folder / "forward", "output")
    (on_cpu,), (delegated,) = (execute(lapilli, folder, "--device", each) for each in ["cpu", delegate])
    assert delegated.argmax() == on_cpu.argmax() == truth.argmax()
    assert verify(lapilli, folder, delegate, "--prefixes")["prefixes_checked"] > 30


@pytest.mark.full
def test_a_detector_s_backbone_and_heads(lapilli, delegate):
    """Random weights magnify rounding, so the measure is how far the CPU is from PyTorch."""
    folder = export("npu-detector", models.detector, kind="xnnpack", quantize="int8")
    assert left(plan(lapilli, folder, delegate), "convolution") == []
    for delegated, on_cpu in zip(steps_off(lapilli, folder, delegate), steps_off(lapilli, folder, "cpu")):
        assert delegated.mean() <= 1.5 * on_cpu.mean()
    verify(lapilli, folder, delegate)
