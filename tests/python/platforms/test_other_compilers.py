"""Clang, which Android and macOS use: here without a warning, and for a Mac through Zig."""

import re
from pathlib import Path

import pytest
from engine import Engine
from harness import BUILD, ROOT, runner, tool
from layered_model import assert_right

pytestmark = pytest.mark.platforms


def build(preset, name, targets, *options, env=None):
    cmake, folder = tool("cmake"), BUILD / name
    cmake("-S", ROOT, "--preset", preset, "-B", folder, "-DLAPILLI_WERROR=ON", *options, env=env)
    cmake("--build", folder, "--target", *targets, env=env)
    return folder


def test_clang_builds_it_and_its_kernels_are_right(tmp_path):
    tool("clang-19")
    options = ["-DCMAKE_C_COMPILER=clang-19", "-DLAPILLI_JNI=ON"]
    folder = build("release", "clang-test", ["all", "logits"], *options)
    assert re.search(
        r"cases +[1-9]\d* passed, 0 failed",
        runner(folder / "bin/lapilli")("doctor", "--device", "cpu").stdout,
    )
    assert_right(Engine(runner(folder / "bin/logits"), "cpu", "default", tmp_path))


def test_it_compiles_and_links_for_a_mac():
    import ziglang

    env = {"ZIG_HOME": str(Path(ziglang.__file__).parent)}
    folder = build("macos-arm64", "macos-test", ["all"], "-DCMAKE_C_FLAGS_RELEASE=-O0", env=env)
    for name in ["bin/lapilli", "bin/llama_main", "lib/liblapilli.dylib"]:
        assert "Mach-O 64-bit arm64" in tool("file")("-L", folder / name).stdout
    assert all(
        name in (folder / "bin/lapilli").read_bytes() for name in [b"libMoltenVK.dylib", b"FEAT_DotProd"]
    )
