"""Progress, cancelling, the log and trimming, as an app uses them in tests/programs/lifecycle.c."""

import glob
import json
import re

import pytest
from harness import BUILD, SANITIZED, tool
from layered_model import layered
from test_opencl import POCL

FORK = re.compile(r"fork\(|clone3?\((?!.*CLONE_THREAD)")


def traced(folder, *words, env=None):
    """The program's calls that open a file, or start a thread or a process."""
    tracing = ["-f", "-e", "trace=openat,process", "-o", folder / "calls"]
    tool("strace")(*tracing, BUILD / "bin/lapilli", *words, env={"VK_INSTANCE_LAYERS": ""} | (env or {}))
    return (folder / "calls").read_text()


@pytest.fixture
def lived(program):
    return lambda model, device, env=None: json.loads(program("lifecycle")(model, device, env=env).stdout)


def test_a_context_loads_is_cancelled_and_is_trimmed(lived, device):
    model = layered() / "model.gguf"
    seen = lived(model, device)
    assert seen["reports"] > 1 and seen["done"] == seen["total"]
    assert seen["total"] == pytest.approx(model.stat().st_size, rel=0.02)
    assert seen["is_same"] and seen["changed_handlers"] == 0
    assert SANITIZED or seen["freed_kib"] * 1024 > 0.9 * seen["total"]
    if device == "cpu":
        assert seen["was_cancelled"] and seen["ended_threads"] == 1


@pytest.mark.slow
def test_auto_logs_its_choice_and_leaves_the_signals_alone(lived):
    """It looks at PoCL, whose LLVM installs handlers as it starts."""
    seen = lived(layered() / "model.gguf", "auto", POCL)
    assert seen["logged"] == seen["notes"] > 0 and seen["changed_handlers"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("words", [["bench", "-p", 4, "-n", 4, "-r", 1], ["plan"]])
def test_auto_starts_no_process_and_no_software_opencl(words, tmp_path, monkeypatch):
    """Nor is a file written outside the cache, as PoCL would."""
    if any(glob.glob(pattern) for pattern in ["/dev/dri/render*", "/dev/nvidia?", "/dev/dxg"]):
        pytest.skip("this machine has a GPU")
    monkeypatch.delenv("LAPILLI_OPENCL")
    (home := tmp_path / "home").mkdir()
    env = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "OCL_ICD_VENDORS": POCL["OCL_ICD_VENDORS"]}
    calls = traced(tmp_path, words[0], layered(), *words[1:], env=env)
    assert "libOpenCL" not in calls and not FORK.search(calls) and not list(home.iterdir())


@pytest.mark.slow
def test_listing_devices_forks_only_where_teflon_is_installed(tmp_path):
    calls = traced(tmp_path, "devices")
    assert "libteflon.so" in calls and not FORK.search(calls)
