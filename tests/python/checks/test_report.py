"""`lapilli report`: what it finds, and what it keeps to itself."""

import json
import re
import shutil
import socket

import networks
import plantings
import pytest
import spirv_faults
from harness import BUILD
from layered_model import layered

pytestmark = pytest.mark.slow  # as doctor's tests are


@pytest.fixture
def report(lapilli):
    return lambda *words, **more: lapilli("report", *words, "--filter", "argmax", **more).stdout


def row(page, device):
    return re.search(rf"^\| {device} \| (.*) \|$", page, re.MULTILINE)[1].split(" | ")


def test_without_a_model_it_checks_the_kernels(report):
    page = report()
    assert page.startswith("# Lapilli report\n") and page.count("```") % 2 == 0
    assert re.fullmatch(r"[1-9]\d* passed, 0 failed", *row(page, "cpu"))


def test_a_model_is_verified_and_timed(report, device):
    result = json.loads(report(layered(), "--device", device, "--json"))
    _, verdict, speed = row(result["markdown"], f"{device}(?::0)?")
    assert result["ok"] and verdict == "right" and "llama, gguf: 4 layers" in result["markdown"]
    assert all(float(figure) > 0 for figure in re.fullmatch(r"(.*) prefill, (.*) decode", speed).groups())


def test_so_is_a_program(report):
    _, verdict, latency = row(report(networks.published("mobilenet", "vulkan") / "model.pte"), "cpu")
    assert verdict == "right" and float(latency) > 0


def test_a_wrong_kernel_is_named(report, vulkan, tmp_path):
    plantings.plant(BUILD, tmp_path, "argmax", spirv_faults.wrong_constant)
    page = report("--device", vulkan, env=plantings.environment(BUILD, tmp_path), status=3)
    assert re.search("^WRONG .*argmax", page, re.MULTILINE) and "does not agree" in page


def test_a_device_that_fails_is_a_part_of_the_page(report, vulkan, fault):
    result = json.loads(report(layered(), "--device", vulkan, "--json", env=fault("lost=1")))
    assert not result["ok"] and "PROBLEM" in result["markdown"] and "## Summary" in result["markdown"]


def test_a_missing_device_gives_no_page(report):
    assert report("--device", "vulkan:99", status=1) == ""


def test_it_tells_nothing_about_the_user(report, tmp_path):
    home = tmp_path / "Ada, of Lovelace" / "ada"
    (secret := home / "secret plans").mkdir(parents=True)
    (secret / "broken.json").write_text("{")
    (secret / "ada.json").write_text(json.dumps({"ICD": {"library_path": f"{secret}/libgone.so"}}))
    env = {"HOME": str(home), "USER": "ada", "LAPILLI_CACHE": str(secret), "VK_ADD_LAYER_PATH": str(secret)}
    env |= {
        "VK_DRIVER_FILES": str(secret),
        "LAPILLI_OPENCL": f"{secret}/libcl.so",
        "MESA_NOTE": socket.gethostname(),
    }
    page = report(shutil.copy(layered() / "model.gguf", secret / "my diary.gguf"), env=env)
    assert not re.search(
        rf"/|\bada\b|Lovelace|secret|plans|diary|\b{re.escape(socket.gethostname())}\b", page
    )
    assert all(kept in page for kept in ["broken.json", "libgone.so", "libcl.so", "VK_ADD_LAYER_PATH is set"])
