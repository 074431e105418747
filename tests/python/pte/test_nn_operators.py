"""The layers of neural networks, against eager PyTorch."""

import layer_programs
import numpy as np
import pytest
from programs import check, export

FAMILIES = [
    "products",
    "convolutions",
    "pools",
    "norms",
    "attention",
    "resampling",
    "indexing",
    "bags",
    "masks",
    "gradients",
]


def family(name, kind="portable"):
    edge = layer_programs.kept_whole if kind == "portable" else None
    return export(name, getattr(layer_programs, name), kind=kind, edge=edge)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.gpu_sample(name=["convolutions", "indexing", "norms", "pools"])
def test_family(lapilli, device, name):
    check(lapilli, family(name), "--device", device, "--strict")


MISEXPORTED = {
    ("products", "vulkan"): "adds the bias of an addmm whose beta is 0",
    ("products", "xnnpack"): "fails on a constant that is no buffer",
    ("norms", "xnnpack"): "fails on a constant that is no buffer",
    ("convolutions", "xnnpack"): "fails to fold a batch norm into a grouped transposed convolution",
}


@pytest.mark.full
@pytest.mark.parametrize("kind", ["vulkan", "xnnpack"])
@pytest.mark.parametrize("name", FAMILIES)
def test_delegated_family(request, lapilli, device, name, kind):
    if fault := MISEXPORTED.get((name, kind)):
        request.applymarker(pytest.mark.xfail(reason=f"ExecuTorch 1.5.1's exporter {fault}", strict=True))
    check(lapilli, family(name, kind), "--device", device, "--strict")


@pytest.mark.parametrize("method", ["embedding", "index", "index_put", "index_select", "gather", "scatter"])
def test_an_index_out_of_range_is_an_error(lapilli, device, method, tmp_path):
    folder = family("lookups")
    lowest = -4 if method in ["index", "index_put"] else 0
    for index in [4, lowest - 1, 2**31 - 1]:
        np.save(tmp_path / "index.npy", np.array([0, index]))
        inputs = ["-i", folder / method / "input_0.npy", "-i", tmp_path / "index.npy"]
        options = ["--method", method, "-o", tmp_path, "--device", device]
        done = lapilli("exec", folder / "model.pte", *inputs, *options, status=1)
        assert f"aten::{method} needs indices" in done.stderr
        assert f"{index} is not from {lowest} to 3" in done.stderr
        assert not list(tmp_path.glob("output*"))


def test_an_embedding_may_be_taller_than_a_texture(lapilli, device):
    """ExecuTorch's issue 22333."""
    check(lapilli, family("tall_embedding", "vulkan"), "--device", device, "--strict", tolerance=0)


def test_gelu_stays_finite(lapilli, device):
    """ExecuTorch's issue 22323."""
    check(lapilli, family("large_gelu", "vulkan"), "--device", device, "--strict")


def test_a_linear_repeats_bit_for_bit(lapilli, program, device):
    """ExecuTorch's issue 22327."""
    folder = family("linear", "vulkan")
    check(lapilli, folder, "--device", device, "--strict")
    hashes = program("repeat")(folder / "model.pte", device, 100).stdout.split()
    assert hashes[0] != hashes[1]
    assert hashes == hashes[:2] * 50
