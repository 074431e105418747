"""Drivers that fail or offer little, staged by tests/faulty/loader.c."""

import ctypes
import functools
import json
import re
from pathlib import Path

import networks
import pytest
from conftest import BUILD, runner
from llama_programs import tiny_llama
from programs import check, export


@pytest.fixture(scope="module")
def faulty(vulkan):
    """`faulty(fault)` runs lapilli on a driver that has it."""
    ctypes.CDLL("libvulkan.so.1")
    real = re.search(r"/.*/libvulkan\.so\.1[.\d]*$", Path("/proc/self/maps").read_text(), re.MULTILINE)[0]

    def with_fault(fault, program="lapilli"):
        env = {"LD_LIBRARY_PATH": str(BUILD / "tests" / "faulty"), "REAL_LOADER": real, "FAULT": fault}
        return functools.partial(runner(BUILD / "bin" / program), env=env)

    return with_fault


@pytest.mark.parametrize(
    ("fault", "network", "cause"),
    [
        ("pipeline", "mobilenet", r"cannot compile the \w+ shader"),  # ExecuTorch's issue 11754
        ("lost", "small_bert", "the device was lost"),  # and 22322
    ],
)
def test_a_failure_is_an_error(faulty, fault, network, cause):
    model = networks.published(network, "vulkan") / "model.pte"
    done = faulty(fault)("bench", model, "--device", "vulkan", status=1)
    assert re.search(cause, done.stderr) and not done.stdout


def wide_linear():
    import torch

    return torch.nn.Linear(4100, 3), (torch.randn(2, 4100),)


def test_the_smallest_device_runs_everything(faulty):
    """ExecuTorch's issues 17293 and 17299: too little uniform memory, and too small a texture."""
    lapilli = faulty("smallest")
    assert json.loads(lapilli("devices", "--json").stdout)[-1]["max_invocations"] == 128
    for folder in [networks.published("mobilenet", "vulkan"), export("wide", wide_linear, kind="vulkan")]:
        check(lapilli, folder, "--device", "vulkan", "--strict")


@pytest.mark.parametrize(("share", "weights"), [(1.2, None), (0.9, "f16"), (0.33, "q4_0")])
def test_llama_main_shrinks_weights_that_would_not_fit(lapilli, faulty, share, weights):
    model = tiny_llama("vulkan") / "model.pte"
    needed = json.loads(lapilli("plan", model, "--device", "vulkan", "--json").stdout)["device_bytes"]
    llama_main = faulty(f"heap={int(share * needed)}", "llama_main")
    done = llama_main("--model_path", model, "--device=vulkan", "--prompt=Hi", "--max_new_tokens=4")
    assert re.findall(r"storing the float weights as (\w+)", done.stderr) == ([weights] if weights else [])
    assert "PyTorchObserver" in done.stdout
