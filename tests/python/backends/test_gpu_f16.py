"""--precision f16 on GPUs."""

import json
import re

import pytest
from zoo import ZOO

F16 = ["--precision", "f16"]


def plan(lapilli, vulkan, *options):
    found = json.loads(lapilli("plan", ZOO["mobilenet"]()[0], "--device", vulkan, "--json", *options).stdout)
    return {node["kernel"] for node in found["nodes"]}, " ".join(found["notes"])


@pytest.mark.parametrize("cases", ["convolution 3x3", "convolution grouped", "linear f32"])
def test_the_table_passes_in_f16(program, vulkan, cases):
    done = program("kernels")("--device", vulkan, "--kernels", "default", *F16, "--filter", cases)
    assert re.search(r"^ok .*(convolution|linear)_half", done.stdout, re.MULTILINE)


def test_only_the_option_brings_f16(lapilli, vulkan):
    kernels, notes = plan(lapilli, vulkan, *F16)
    assert "convolution_half" in kernels and "f16" not in notes
    assert "convolution_half" not in plan(lapilli, vulkan)[0]


@pytest.mark.parametrize("options", [["--limits", "floor"], ["--kernels", "reference"]])
def test_a_device_without_f16_says_so(lapilli, vulkan, options):
    kernels, notes = plan(lapilli, vulkan, *F16, *options)
    assert "convolution_half" not in kernels and "f16 changes nothing" in notes


@pytest.mark.slow
def test_verify_accepts_a_network_in_f16(lapilli, vulkan):
    assert "agree" in lapilli("verify", *ZOO["mobilenet"](), "--device", vulkan, *F16).stdout
