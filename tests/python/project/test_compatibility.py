"""The last release's examples, built with its headers, run on today's shared library."""

import subprocess

import networks
import numpy as np
import pytest
from engine import Engine
from harness import BUILD, ROOT, runner, tool
from layered_model import assert_right
from test_packages import PROMPT, expected, model  # noqa: F401

pytestmark = pytest.mark.slow  # a library with sanitizers cannot be linked so

RELEASE = "cf9a423"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    command = ["git", "-C", ROOT, "archive", RELEASE, "include", "examples"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this is an archive or a shallow clone, without the release {RELEASE}")
    tool("tar")("-x", "-C", folder, stdin=archive.stdout)
    return folder


@pytest.fixture(scope="module")
def example(release):
    def build(name, *flags):
        output, library = release / name.replace("/", "-"), BUILD / "lib"
        words = [release / f"examples/{name}.c", f"-I{release}/include", f"-I{release}", "-o", output, *flags]
        tool("cc")(*words, f"-L{library}", f"-Wl,-rpath,{library}", "-llapilli", "-lm")
        return runner(output)

    return build


def test_generate(example, model, expected):  # noqa: F811
    assert example("generate")(model, PROMPT).stdout == expected


def test_classify(example, tmp_path):
    program = networks.published("resnet18", "portable") / "model.pte"
    pixels = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    (tmp_path / "noise.ppm").write_bytes(b"P6 64 64 255\n" + pixels.tobytes())
    old = example("classify")(program, tmp_path / "noise.ppm").stdout
    assert len(old.splitlines()) == 5
    assert old == runner(BUILD / "examples/classify")(program, tmp_path / "noise.ppm").stdout


def test_copy(example, release, vulkan):
    shader = release / "examples/copy.comp"
    tool("glslc")("--target-env=vulkan1.1", "-mfmt=c", "-o", release / "copy.inc", shader)
    assert "b: 1 4 9 16" in example("copy")(vulkan).stdout


def test_the_plugin(example, program, tmp_path):
    device = f"plugin:{example('plugin/example', '-shared', '-fPIC').path}"
    assert_right(engine := Engine(program("logits"), device, "default", tmp_path, {"LENIENT": "1"}))
    assert "set aside" not in engine.notes
