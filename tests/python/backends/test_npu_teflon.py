"""The arm64 build under qemu, on Mesa's real Teflon. The kernel is a mock, so no result is checked."""

import json
import os
from functools import partial

import mobile
import npu
import npu_models as models
import pytest
from harness import costly, runner
from npu import left, on_npu, plan
from prerequisites import missing
from programs import files
from test_mobile import board  # noqa: F401

pytestmark = pytest.mark.slow

TEFLON = "npu:/usr/lib/teflon/libteflon.so"
MODELS = ["mobilenet", *costly("mobilenet_v2")]
# The operators that are jobs of each one's convolution engine. Rockchip's adds as a part of a convolution.
CHIPS = {"a311d": ["convolution", "add"], "imx8mp": ["convolution", "add"], "rk3588": ["convolution"]}


def mock_kernel(compiler):
    if not (mobile.ROOT / "usr/lib/teflon").exists():
        missing("scripts/arm64.sh has not fetched Teflon")
    return npu.library("kernel.c", "-idirafter", str(mobile.ROOT / "usr/include"), compiler=compiler)


@pytest.fixture
def on(board, tmp_path):  # noqa: F811
    kernel = mock_kernel("aarch64-linux-gnu-gcc")
    words = ["-L", mobile.ROOT, "-E", f"LD_LIBRARY_PATH={mobile.LIBRARIES}", "-E", f"LD_PRELOAD={kernel}"]

    def lapilli_on(chip):
        env = {"NPU_KERNEL": chip, "NPU_JOBS": str(tmp_path / "jobs"), "VK_LOADER_DRIVERS_DISABLE": "*"}
        program = [*words, board / "bin" / "lapilli"]
        return lambda *arguments, status=0: runner(mobile.QEMU)(*program, *arguments, status=status, env=env)

    return lapilli_on


def run(lapilli, folder, tmp_path, *options, device=TEFLON, status=0):
    words = ["exec", folder / "model.pte", "-i", *files(folder / "forward", "input"), "-o", tmp_path]
    return lapilli(*words, "--device", f"{device},timeout=200", *options, status=status)


def check_submitted(lapilli, folder, tmp_path, device, engine_ops):
    """The mock counts what the convolution engine is given."""
    found = plan(lapilli, folder, device)
    assert left(found, "convolution") == []
    run(lapilli, folder, tmp_path, "--no-self-check", device=device)
    expected = sum(node["op"] in engine_ops and on_npu(node) for node in found["nodes"])
    assert sum(map(int, (tmp_path / "jobs").read_text().split())) == expected


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("chip", ["imx8mp", *costly("a311d", "rk3588")])
def test_every_convolution_is_compiled_and_submitted(on, tmp_path, chip, name):
    check_submitted(on(chip), models.per_tensor_mobilenet(name), tmp_path, TEFLON, CHIPS[chip])


@pytest.mark.parametrize("name", MODELS)
def test_ethos_u(lapilli, tmp_path, name):
    """Debian leaves this driver out."""
    teflon = os.environ.get("ETHOS_TEFLON") or pytest.skip(
        "ETHOS_TEFLON names no libteflon.so for this machine"
    )
    env = {"NPU_KERNEL": "imx93", "NPU_JOBS": str(tmp_path / "jobs"), "LD_PRELOAD": str(mock_kernel("cc"))}
    folder = models.per_tensor_mobilenet(name)
    check_submitted(partial(lapilli, env=env), folder, tmp_path, f"npu:{teflon}", ["convolution"])


def test_the_self_check_sees_that_nothing_is_computed(on, tmp_path):
    assert (
        "failed the self-check" in run(on("a311d"), models.per_tensor_mobilenet(), tmp_path, status=1).stderr
    )


def test_a_scale_for_each_channel_is_declined_with_the_way_out(on):
    reasons = left(plan(on("rk3588"), models.operators_program(), TEFLON), "convolution")
    assert reasons and all("export it per tensor" in reason for reason in reasons)


@pytest.mark.parametrize(("chip", "listed"), [("rk3588", [TEFLON]), ("none", [])])
def test_devices_lists_it_if_it_finds_an_npu(on, chip, listed):
    devices = json.loads(on(chip)("devices", "--json").stdout)
    assert [device["id"] for device in devices if device["kind"] == "npu"] == listed
