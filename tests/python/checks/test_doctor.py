"""`lapilli doctor`, on sound and on broken machines."""

import json

import plantings
import pytest
import spirv_faults as faults
from harness import BUILD

pytestmark = pytest.mark.slow  # a report measures the CPU, which takes half a minute under sanitizers


@pytest.fixture
def doctor(lapilli):
    return lambda *words, **more: json.loads(
        lapilli("doctor", "--filter", "argmax", *words, "--json", **more).stdout
    )


def problems(report):
    return " ".join(fact["text"] for fact in report["system"] if fact["problem"])


def test_each_device_runs_its_cases_and_is_measured(lapilli, doctor):
    devices = doctor()["devices"]
    assert [one["id"] for one in devices] == [
        one["id"] for one in json.loads(lapilli("devices", "--json").stdout)
    ]
    for device in devices:
        assert device["cases_passed"] > 0 and (device["cases_failed"], device["failures"]) == (0, [])
        assert min(device["ceilings"].values()) > 0


def test_a_wrong_kernel_is_named(lapilli, vulkan, tmp_path):
    plantings.plant(BUILD, tmp_path, "argmax", faults.wrong_constant)
    done = lapilli(
        "doctor",
        "--device",
        vulkan,
        "--filter",
        "argmax",
        env=plantings.environment(BUILD, tmp_path),
        status=3,
    )
    assert any(line.startswith("WRONG") and "argmax" in line for line in done.stdout.splitlines())


@pytest.mark.parametrize(
    ("manifest", "advice"),
    [
        (None, "no Vulkan driver is installed"),
        ("{", "install that driver again"),
        ('{"ICD": {"library_path": "/none/libvulkan_v3d.so"}}', "libvulkan_v3d.so, which is missing"),
    ],
)
def test_a_missing_driver_is_explained_and_the_cpu_is_still_checked(doctor, tmp_path, manifest, advice):
    if manifest:
        (tmp_path / "driver.json").write_text(manifest)
    report = doctor(env={"VK_DRIVER_FILES": str(tmp_path), "VK_ICD_FILENAMES": str(tmp_path)})
    assert advice in problems(report) and not report["ok"]
    assert [device["id"] for device in report["devices"]] == ["cpu"]


def test_a_device_that_fails_is_a_part_of_the_report(doctor, fault):
    report = doctor(env=fault("lost=1"), status=3)
    assert "the device was lost" in json.dumps(report["devices"][-1]) and not report["ok"]
    assert report["devices"][0]["cases_passed"] > 0


def test_an_unknown_device_is_an_error(lapilli):
    assert "no device 'vulkan:99'" in lapilli("doctor", "--device", "vulkan:99", status=1).stderr
