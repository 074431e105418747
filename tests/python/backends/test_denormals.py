"""A driver that flushes f16 denormals and rounds toward zero, as Vulkan allows and Adreno's does."""

import json

import numpy as np
import plantings
import pytest
from engine import Engine
from harness import BUILD, costly
from layered_model import assert_right
from programs import cached
from zoo import llama

pytestmark = pytest.mark.slow

# Seven matrices a layer take these in turn.
TYPES = {
    "common": ["Q6_K", "Q8_0", "F16", "Q4_0"],
    "others": ["Q5_K", "IQ4_XS", "Q4_K", "Q5_1", "Q3_K", "Q2_K", "IQ4_NL", "Q4_1"],
}


def write_lopsided(folder, types):
    """Some weights and the cached values are small enough for denormals, and large weights make up for it."""
    from tiny_models import QUANTIZABLE, tiny_model

    model = tiny_model(**QUANTIZABLE)
    for name in model.weights:
        if name.split(".")[-2] in ("v_proj", "up_proj"):
            model.weights[name] *= 2.0**-12
        if name.split(".")[-2] in ("o_proj", "down_proj"):
            model.weights[name] *= 2.0**12
    model = model.with_weights_of(model.write_gguf(folder / "model.gguf", types))
    np.save(folder / "ids.npy", model.ids(12))
    np.save(folder / "logits.npy", model.logits(model.ids(12)))


@pytest.fixture(scope="module")
def flushing(vulkan, tmp_path_factory):
    return plantings.flushing_driver(BUILD, tmp_path_factory.mktemp("flushing"))


@pytest.mark.parametrize("types", ["common", *costly("others")])
def test_small_weights_and_values_count(program, vulkan, flushing, tmp_path, types):
    engine = Engine(program("logits"), vulkan, "default", tmp_path, flushing | {"NO_SELF_CHECK": "1"})
    assert_right(engine, cached("lopsided", write_lopsided, TYPES[types]))


@pytest.mark.full
@pytest.mark.parametrize(
    ("types", "kernels", "cache"),
    [("common", "subgroup", "f16"), ("others", "portable", "q8"), ("common", "reference", "f16")],
)
def test_each_kernel_is_as_exact_as_ever(lapilli, vulkan, flushing, types, kernels, cache):
    model = cached("lopsided", write_lopsided, TYPES[types]) / "model.gguf"
    options = ["--device", vulkan, "--kernels", kernels, "--kv-cache", cache, "--ctx", 80, "-r", 1, "--json"]
    assert json.loads(lapilli("verify", model, *options, env=flushing).stdout)["ok"]


def test_the_self_check_sets_nothing_aside(lapilli, vulkan, flushing):
    words = ["bench", *llama("Q6_K"), "--device", vulkan, "--strict", "-p", 8, "-n", 1, "-r", 1, "--json"]
    assert not json.loads(lapilli(*words, env=flushing).stdout)["notes"]


@pytest.mark.huge
def test_the_kernel_table(program, vulkan, flushing):
    program("kernels")("--device", vulkan, "--kernels", "default", "--quiet", env=flushing)
