"""The tiers of tests, and the fixtures that every test file shares."""

import ctypes
import json
import os
import re
import zlib
from pathlib import Path

import pytest
from engine import Engine
from harness import BUILD, FULL, runner
from prerequisites import missing

# Workers take whole files, so the longest should start first.
LONGEST = ["test_mobile.py", "test_llama_programs.py", "test_limits.py", "test_logits.py", "test_smollm2.py"]


def mark_by_cost(item):
    """A software GPU is slow, most of all with the reference kernels, which the kernel table checks there."""
    params = item.callspec.params if hasattr(item, "callspec") else {}
    if params.get("device") == "vulkan":
        item.add_marker(pytest.mark.slow)
        if params.get("engine") == "reference":
            item.add_marker(pytest.mark.full)
        sample = item.get_closest_marker("gpu_sample")
        if sample and any(params[name] not in values for name, values in sample.kwargs.items()):
            item.add_marker(pytest.mark.full)


# The tiers beyond the quick one, the costliest first, and into how many slices CI cuts each.
SLICES = {"huge": None, "platforms": None, "full": 24, "slow": 4}
SLICE = os.environ.get("LAPILLI_SLICE")


def is_wanted(item):
    tier = next((name for name in SLICES if item.get_closest_marker(name)), None)
    if SLICE is None:
        return FULL or tier in (None, "slow")
    return bool(SLICES.get(tier)) and (zlib.crc32(item.nodeid.encode()) - int(SLICE)) % SLICES[tier] == 0


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: [*LONGEST, item.path.name].index(item.path.name))
    for item in items:
        mark_by_cost(item)
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session")
def lapilli():
    return runner(BUILD / "bin" / "lapilli")


@pytest.fixture(scope="session")
def program():
    """`program("logits")(...)` runs the helper built from tests/programs/logits.c."""
    return lambda name: runner(BUILD / "tests" / name)


@pytest.fixture(scope="session")
def vulkan(lapilli):
    """The device name "vulkan", or a skip if there is no such device."""
    done = lapilli("devices", "--json")
    if not any(device["id"].startswith("vulkan") for device in json.loads(done.stdout)):
        missing(f"`lapilli devices` lists no Vulkan device {done.stderr.strip()}")
    return "vulkan"


@pytest.fixture
def fault(vulkan, tmp_path):
    """`fault("lost=3")` is the environment of a driver that has it; tests/faulty/loader.c lists them."""
    ctypes.CDLL("libvulkan.so.1")
    real = re.search(r"/.*/libvulkan\.so\.1[.\d]*$", Path("/proc/self/maps").read_text(), re.MULTILINE)[0]
    loader = {"LD_LIBRARY_PATH": str(BUILD / "tests" / "faulty"), "REAL_LOADER": real}
    loader["LAPILLI_CACHE"] = str(tmp_path / "cache")  # or its verdicts would mislead other tests
    return lambda faults="", **more: (
        loader | {"FAULT": faults} | {name: str(value) for name, value in more.items()}
    )


@pytest.fixture(scope="session", params=["cpu", "vulkan"])
def device(request):
    """Runs a test on each back end."""
    return request.getfixturevalue("vulkan") if request.param == "vulkan" else "cpu"


@pytest.fixture(params=["reference", "default"])
def engine(request, program, device, tmp_path):
    """Runs a test on each back end, with its reference kernels and with its default ones."""
    return Engine(program("logits"), device, request.param, tmp_path)


@pytest.fixture(scope="session")
def download():
    """`download(repo, *patterns)` gives a Hugging Face snapshot folder, or skips the test."""
    from huggingface_hub import snapshot_download

    def fetch(repo, *patterns):
        try:
            return Path(snapshot_download(repo, allow_patterns=list(patterns)))
        except OSError as error:
            missing(f"cannot download {repo}: {error}")

    return fetch


@pytest.fixture(scope="session")
def smollm2(download):
    return download("HuggingFaceTB/SmolLM2-135M-Instruct", "*.json", "model.safetensors")
