"""Where the build under test is, and how its programs are run. LAPILLI_BUILD names its folder."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from prerequisites import missing

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("LAPILLI_BUILD", ROOT / "build")).resolve()
FULL = os.environ.get("LAPILLI_FULL") == "1"
os.environ["LAPILLI_CACHE"] = str(BUILD / "cache")
os.environ["LAPILLI_OPENCL"] = ""  # its drivers are slow to load, so only its own tests have it

# Wherever the Khronos validation layer is installed, every program runs under it and it must stay silent.
# Under sanitizers it would double the time, and see the same calls again.
SANITIZED = any(
    re.search("LAPILLI_SANITIZE:STRING=.", file.read_text()) for file in BUILD.glob("CMakeCache.txt")
)
HAS_VALIDATION = not SANITIZED and any(
    Path(folder, "vulkan/explicit_layer.d/VkLayer_khronos_validation.json").exists()
    for folder in ["/etc", "/usr/local/share", "/usr/share", *os.environ.get("XDG_DATA_DIRS", "").split(":")]
)
VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
}
VALIDATION_MESSAGE = re.compile(r"Validation (Error|Warning|Performance)|VUID-|SYNC-HAZARD|UNASSIGNED-")


def costly(*values):
    """Parameters that are marked `full`."""
    return [pytest.param(value, marks=pytest.mark.full) for value in values]


def runner(program):
    def run(*arguments, status=0, env=None, stdin=None, timeout=900):
        """Runs the program, checks its exit status, and gives its output as text, untranslated."""
        command = [str(program), *map(str, arguments)]
        environment = {**os.environ, **(VALIDATION if HAS_VALIDATION else {}), **(env or {})}
        done = subprocess.run(command, input=stdin, capture_output=True, env=environment, timeout=timeout)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode(errors="replace")
        for line in (done.stdout + done.stderr).splitlines():
            assert not VALIDATION_MESSAGE.search(line), f"{command} broke a rule of Vulkan:\n{line}"
        allowed = status if isinstance(status, tuple) else [status]
        assert done.returncode in allowed, f"{command} ended with {done.returncode}:\n{done.stderr}"
        return done

    run.path = program
    return run


def tool(name):
    return runner(shutil.which(name) or missing(f"{name} is not installed"))
