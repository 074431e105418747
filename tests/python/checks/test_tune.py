"""`lapilli tune`, and the tilings that it chooses among."""

import json
import re
from itertools import groupby

import pytest
from engine import Engine
from harness import FULL, costly
from layered_model import assert_right, layered
from programs import check, export

pytestmark = pytest.mark.slow

MOST_TILINGS = 14
QUICK = {"GALLIVM_PERF": "nopt"}  # most of these shaders run once


@pytest.mark.parametrize("tiling", [4, *costly(*sorted(set(range(1, MOST_TILINGS + 1)) - {4}))])
def test_every_tiling_passes_the_kernel_table(program, vulkan, tiling):
    for operator in ["linear", "attention"]:
        options = ["--kernels", "default", "--tiling", tiling, "--filter", operator, "--quiet"]
        part = f"1/{1 if FULL else 11}"
        done = program("kernels")("--device", vulkan, *options, "--part", part, env=QUICK)
        assert re.search(r"^[1-9]\d* passed, 0 failed$", done.stdout, re.MULTILINE)


def one_layer():
    import torch

    return torch.nn.Linear(64, 64, bias=False), (torch.randn(1, 64),)


def test_a_program_is_tuned_and_stays_right(lapilli, vulkan, tmp_path):
    folder, env = export("one-layer", one_layer), QUICK | {"LAPILLI_CACHE": str(tmp_path)}
    options = ["--device", vulkan, "--limits", "pi4"]
    trials = json.loads(lapilli("tune", folder / "model.pte", *options, "--all", "--json", env=env).stdout)[
        "trials"
    ]
    assert len({trial["tiling"] for trial in trials}) > 5 and trials[-1]["adopted"]
    assert list(tmp_path.glob("tunings*"))
    check(lambda *words: lapilli(*words, env=env), folder, *options)


@pytest.mark.full
def test_the_winners_are_kept_and_right(lapilli, program, vulkan, tmp_path):
    """A few tokens at a time, since a software GPU is slow to compile the kernels for many."""
    env = QUICK | {"LAPILLI_CACHE": str(tmp_path / "cache")}
    options = [layered() / "model.gguf", "--device", vulkan, "--kernels", "portable", "--limits", "pi4"]
    options += ["--ctx", 32, "--batch", 1, "--json"]
    trials = json.loads(lapilli("tune", *options, "--all", env=env).stdout)["trials"]
    variants = [
        kernel["variant"] for kernel in json.loads(lapilli("kernels", *options, env=env).stdout)["kernels"]
    ]
    assert len(trials) > 20
    for _, contest in groupby(trials, lambda trial: (trial["pass"], trial["operators"], trial["operands"])):
        *tried, kept = contest
        assert kept["adopted"] and kept["ms"] <= kept["usual_ms"]
        assert (kept["kernel"], kept["tiling"]) in [(trial["kernel"], trial["tiling"]) for trial in tried]
        assert any(set(kept["tiling"].split()) <= set(variant.split()) for variant in variants), variants

    (stored,) = (tmp_path / "cache").glob("tunings*")
    verdict = json.loads(lapilli("verify", *options, "-r", 1, env=env).stdout)
    assert verdict["ok"] and verdict["nodes_checked"] > 0
    stored.write_bytes(stored.read_bytes()[:-1])
    assert_right(Engine(program("logits"), vulkan, "default", tmp_path, env))


@pytest.mark.parametrize(
    ("options", "cache", "cause"), [(["--device", "cpu"], "kept", "only a GPU"), ([], "", "no cache folder")]
)
def test_what_cannot_be_tuned(lapilli, vulkan, tmp_path, options, cache, cause):
    words = ["tune", layered() / "model.gguf", "--ctx", 8, "--no-self-check", *options]
    assert cause in lapilli(*words, status=1, env={"LAPILLI_CACHE": cache and str(tmp_path)}).stderr
