"""The scripts in bench/."""

import functools
import json
import os
import runpy
import statistics
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
from harness import ROOT, runner
from prerequisites import missing

script = runpy.run_path(str(ROOT / "bench/shaped_model.py"))


@pytest.fixture(scope="module")
def shaped(tmp_path_factory):
    path = tmp_path_factory.mktemp("bench") / "small.gguf"
    script["write_model"](path, "small", script["Shape"](2, 128, 200, 2, 1, 301, 256, 1e4, tied=False))
    return path


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("smollm2-135m", 134_515_008),
        ("tinyllama-1.1b", 1_100_048_384),
        ("llama-3.2-1b", 1_235_814_400),
        ("llama-3.2-3b", 3_212_749_824),
        ("llama-3.1-8b", 8_030_261_248),
        ("qwen2.5-0.5b", 494_032_768),
        ("qwen3-0.6b", 596_049_920),
        ("gemma-3-1b", 999_885_952),
        ("lfm2-1.2b", 1_170_340_608),
    ],
)
def test_shapes_have_the_published_parameter_counts(name, parameters):
    assert sum(np.prod(tensor.sizes) for tensor in script["tensors_of"](script["SHAPES"][name])) == parameters


def test_a_shaped_model_is_standard_gguf(lapilli, shaped):
    tensors = {tensor.name: tensor.data for tensor in gguf.GGUFReader(shaped).tensors}
    assert tensors["blk.1.ffn_down.weight"].shape == (128, 200)
    for weights in tensors.values():
        assert (weights == 1).all() if weights.ndim == 1 else 0.019 < weights.astype(float).std() < 0.021
    for picking in [[], ["--sample"]]:
        words = ["bench", shaped, "-p", 2, "-n", 2, "-r", 1, "--device", "cpu", "--json", *picking]
        assert json.loads(lapilli(*words).stdout)["decode_tps"] > 0


@pytest.mark.parametrize(
    ("family", "more"),
    [("qwen2", {}), ("qwen3", {"head": 32}), ("gemma3", {"window": 8}), ("lfm2", {"attending": (1,)})],
)
def test_a_shaped_model_of_each_family_runs(lapilli, tmp_path, family, more):
    path = tmp_path / "small.gguf"
    script["write_model"](
        path, "small", script["Shape"](2, 128, 200, 2, 1, 301, 256, 1e4, True, family, **more)
    )
    words = ["bench", path, "-p", 2, "-n", 2, "-r", 1, "--device", "cpu", "--json"]
    assert json.loads(lapilli(*words).stdout)["decode_tps"] > 0


@pytest.fixture
def peer():
    path = Path(os.environ.get("LLAMA_CPP_BIN", os.devnull), "llama-bench")
    if not path.exists():
        missing("set LLAMA_CPP_BIN to llama.cpp's programs")
    return path


# The validation layer is for our programs, and it would write into llama-bench's JSON.
python = functools.partial(runner(sys.executable), env={"VK_INSTANCE_LAYERS": ""})


@pytest.mark.slow
def test_batches(lapilli, shaped, peer):
    arguments = [ROOT / "bench/batches.py", shaped, "--lapilli", lapilli.path, "--llama-bench", peer]
    table = python(*arguments, "--sizes", 2, 5, "--threads", 1, "-r", 1).stdout
    rows = [[float(cell) for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
    assert [row[0] for row in rows] == [2, 5] and all(row[3] > 0 for row in rows)


@pytest.mark.slow
def test_compare(lapilli, shaped, peer):
    arguments = [ROOT / "bench/compare.py", shaped, "--lapilli", lapilli.path, "--llama-bench", peer]
    arguments += ["-n", 4, "--depth", 2, "--threads", 1, "--rounds", 2, "-r", 1]
    results = json.loads(python(*arguments, "-p", 8, "--json").stdout)
    assert [result["measure"] for result in results] == ["prefill 8", "decode 4"]
    for result in results:
        ours, theirs = result["lapilli"]["rounds"], result["llama.cpp"]["rounds"]
        assert len(ours) == len(theirs) == 2
        assert result["ratio"] == pytest.approx(statistics.median(ours) / statistics.median(theirs))
    *_, decode, launch = python(*arguments, "-p", 0, "--launch").stdout.splitlines()
    assert decode.startswith("| decode 4 | ") and launch.startswith("| launch 16 | ")


@pytest.mark.full
def test_checks(lapilli, vulkan, shaped):
    arguments = [ROOT / "bench/checks.py", shaped, "--lapilli", lapilli.path, "-p", 4, "-n", 2, "--ctx", 16]
    result = json.loads(runner(sys.executable)(*arguments, "--rounds", 1, "-r", 1, "--json").stdout)
    assert result["first_run_checking_s"] > result["later_run_checking_s"] > 0
    assert result["verify_memory_ratio"] > 0 and 0 < result["decode_trace_ratio"] <= 1


@pytest.mark.slow
def test_vision_networks_agree_in_every_runtime(lapilli, tmp_path):
    """The script fails if any runtime's output is off."""
    arguments = [ROOT / "bench/compare_vision.py", "--lapilli", lapilli.path, "--cache", tmp_path, "--json"]
    done = python(*arguments, "--rounds", 1, "-r", 1, "--threads", 1, timeout=600)
    results = json.loads(done.stdout)
    assert len(results) == 8 and all(
        len(row["ms"]) == 5 and min(row["ratios"].values()) > 0 for row in results
    )
