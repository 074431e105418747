"""A Vulkan driver that the loader hides unless it is asked for, as it does MoltenVK."""

import json
from pathlib import Path

from prerequisites import missing


def test_a_portability_driver_is_found(lapilli, tmp_path):
    manifests = list(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")) or missing(
        "lavapipe is not installed"
    )
    manifest = json.loads(manifests[0].read_text())
    manifest["file_format_version"] = "1.0.1"
    manifest["ICD"]["is_portability_driver"] = True
    (tmp_path / "driver.json").write_text(json.dumps(manifest))
    listed = json.loads(
        lapilli("devices", "--json", env={"VK_DRIVER_FILES": str(tmp_path / "driver.json")}).stdout
    )
    assert "vulkan:0" in [device["id"] for device in listed]
