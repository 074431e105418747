"""Models that ExecuTorch's exporters write wrongly, beside near relatives that they write rightly."""

import programs
import pytest
from harness import costly
from programs import Method, arrays, check, export, mismatches, module


def run(lapilli, folder, method, tmp_path, status=0):
    """Standard error, and what is wrong with the outputs."""
    inputs = [word for path in programs.files(folder / method, "input") for word in ["-i", path]]
    out = tmp_path / method
    command = ["exec", folder / "model.pte", "--method", method, *inputs, "-o", out, "--device", "cpu"]
    done = lapilli(*command, status=status)
    return done.stderr, mismatches(arrays(out, "output"), arrays(folder / method, "output"))


def views():
    import torch

    class Layers(torch.nn.Module):
        def __init__(self, weights):
            super().__init__()
            for number, weight in enumerate(weights):  # a parameter would be copied
                self.register_buffer(f"weight{number}", weight)

        def forward(self, x):
            for weight in self.buffers():
                x = torch.nn.functional.linear(x, weight)
            return x

    def method(*weights):
        return Layers(weights), (torch.randn(3, 4),)

    return {
        "halves": method(*torch.randn(8, 4).chunk(2)),
        "second": method(torch.randn(3, 4, 4)[1]),
        "first": method(torch.randn(3, 4, 4)[0]),
        "cloned": method(torch.randn(3, 4, 4)[1].clone()),
        "alike": method(*torch.ones(8, 4).chunk(2)),
    }


@pytest.mark.parametrize("kind", [*costly("vulkan"), "xnnpack"])
def test_constants_that_are_views(lapilli, tmp_path, kind):
    folder = export("views", views, kind=kind)
    for method in ["halves", "first", "second"]:  # the files of the last two differ only in the numbers
        assert "clone() such constants" in run(lapilli, folder, method, tmp_path, status=1)[0]
    for method in ["cloned", "alike"]:
        assert not run(lapilli, folder, method, tmp_path)[1]


def arguments():
    import torch

    def copied(target, x):
        return torch.ops.aten.copy(target[:, :4], x) * 2

    def unused(target, x):
        return torch.ops.aten.copy(target, x) * 2

    x = torch.randn(3, 4)
    return {
        "repeated": Method(module(lambda x: (x + x, x.clone(), x.detach(), x * x)), (x,)),
        "once": Method(module(lambda x: (x + x, x.clone(), x * x)), (x,)),
        "told_apart": Method(module(copied), (torch.randn(3, 6), x)),
        "alike": Method(module(unused), (torch.randn(3, 4), x)),
    }


def test_arguments_that_a_vulkan_blob_does_not_declare(lapilli, tmp_path):
    folder = export("arguments", arguments, kind="vulkan")
    assert "return that tensor once" in run(lapilli, folder, "repeated", tmp_path, status=1)[0]
    assert "passes 2 inputs to VulkanBackend" in run(lapilli, folder, "alike", tmp_path, status=1)[0]
    for method in ["once", "told_apart"]:
        assert not run(lapilli, folder, method, tmp_path)[1]


def whole_weights(source):
    import torch
    from torchao.quantization import IntxWeightOnlyConfig, quantize_
    from torchao.quantization.granularity import PerGroup

    model = torch.nn.Sequential(torch.nn.Linear(128, 128, bias=False))
    weight = model[0].weight.data.normal_()
    if source == "4w":
        quantize_(model, IntxWeightOnlyConfig(weight_dtype=torch.int4, granularity=PerGroup(32)))
    elif source == "uniform":
        weight.copy_(torch.randint(-8, 8, weight.shape))
    elif source == "normal":
        weight.mul_(4).round_().clamp_(-8, 7)
    else:
        weight.mul_(7 / weight.abs().amax(1, True)).round_()
    return model, (torch.randn(1, 2, 128),)


def as_export_llama_does():
    from executorch.extension.llm.export.partitioner_lib import get_xnnpack_partitioner

    return [get_xnnpack_partitioner()]


def test_codes_without_their_scales(lapilli):
    folder = export("4w", whole_weights, "4w", kind=as_export_llama_does)
    assert "lost their scales" in lapilli("plan", folder / "model.pte", "--device", "cpu", status=1).stderr


@pytest.mark.parametrize("source", ["normal", *costly("uniform", "scaled by rows")])
def test_weights_that_are_small_whole_numbers_are_no_fault(lapilli, source):
    check(lapilli, export("whole-weights", whole_weights, source, kind="xnnpack"), "--device", "cpu")


def twin(name, is_wrong):
    import torch
    from torch.nn import functional as F

    x, weight, bias = torch.randn(1, 1, 5, 5), torch.randn(4, 5), torch.randn(4)
    size = {"scale_factor": 1.5} if is_wrong else {"size": 7}
    number, step = 0.1 + is_wrong * 1e-10, torch.tensor([1 + is_wrong * 2**32])
    functions = {
        "resize": lambda x: F.interpolate(x, mode="bilinear", **size),
        "gelu": lambda x: F.gelu(x, approximate="tanh" if is_wrong else "none"),
        "addmm": lambda x: torch.addmm(bias, x[0, 0], weight.T, beta=int(not is_wrong)),
        "float64": lambda x: x.double() * number,
        "int64": lambda x: x.long() + step,
    }
    return module(functions[name]), (x,)


TWINS = {"resize": "xnnpack", "gelu": "xnnpack", "addmm": "vulkan", "float64": "portable", "int64": "vulkan"}


@pytest.mark.full
@pytest.mark.parametrize("name", TWINS)
def test_the_other_faults_leave_no_trace(name):
    """The file is that of another model, byte for byte. Once an exporter keeps the difference, this fails."""
    right, wrong = (export(f"twin-{name}", twin, name, flag, kind=TWINS[name]) for flag in [False, True])
    assert (right / "model.pte").read_bytes() == (wrong / "model.pte").read_bytes()
    assert mismatches(arrays(right / "forward", "output"), arrays(wrong / "forward", "output"), 1e-12)
