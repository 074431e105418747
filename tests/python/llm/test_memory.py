"""Planning memory: contexts that fit, layers left to the CPU, 8-bit caches, and one copy of the weights."""

import itertools
import json
import re

import networks
import numpy as np
import pytest
from engine import Engine, distance
from hollow_models import LLAMA_1B, LLAMA_3B, LLAMA_8B, write_hollow
from layered_model import assert_right, layered
from llama_programs import tiny_llama
from programs import check

MIB = 1 << 20


@pytest.fixture
def plan(lapilli):
    return lambda *words, **more: json.loads(lapilli("plan", *words, "--json", **more).stdout)


def sizes_in(message):
    return [int(size) for size in re.findall(r"\((\d+) bytes\)", message)]


def test_a_model_above_a_pi_4s_heap_is_cut_between_layers(plan, tmp_path):
    model = write_hollow(tmp_path / "3b.gguf", LLAMA_3B, "Q6_K", "F16")
    assert model.stat().st_size > 2.9e9
    planned = plan(model, "--limits", "pi4")
    layer_bytes = planned["cpu_bytes"] / (28 - planned["device_layers"])
    assert planned["partitions"] == 2 and planned["layers"] == 28
    assert (
        planned["available_bytes"] - layer_bytes
        < planned["device_bytes"]
        <= planned["available_bytes"]
        < 1900 * MIB
    )
    for _, nodes in itertools.groupby(planned["nodes"], lambda node: node["name"].rpartition(".")[0]):
        assert len({node["device"] for node in nodes if node["name"].startswith("layer")}) <= 1
    assert f"{planned['device_layers']} of 28 layers run on vulkan:0" in planned["notes"][0]
    assert "no room for its layer" in planned["nodes"][0]["reason"]


@pytest.mark.full
def test_and_runs_so(lapilli, vulkan, tmp_path):
    model = write_hollow(tmp_path / "3b.gguf", LLAMA_3B, "Q6_K", "F16")
    options = ["--device", vulkan, "--limits", "pi4", "-p", 0, "-n", 1, "-r", 1, "--json"]
    result = json.loads(lapilli("bench", model, *options).stdout)
    assert result["fallback_nodes"] > 0 and result["peak_rss_bytes"] < 3800 * MIB


@pytest.mark.parametrize("device", ["auto", "cpu"])
def test_a_model_above_the_boards_ram_is_told_what_fits(lapilli, plan, tmp_path, device):
    options = ["--limits", "pi4", "--device", device]
    message = lapilli("plan", write_hollow(tmp_path / "8b.gguf", LLAMA_8B), *options, status=1).stderr
    needed, available = sizes_in(message)
    fits = int(re.search(r"weights of up to (\d+) MiB would fit", message)[1]) * MIB
    assert "RAM" in message and fits < available < 3800 * MIB < needed
    smaller = write_hollow(tmp_path / "smaller.gguf", LLAMA_8B | {"layers": 25})
    assert 0.95 * fits < smaller.stat().st_size < fits
    assert plan(smaller, *options)["context_length"] >= 256


def test_strict_names_a_context_that_fits(lapilli, plan, tmp_path):
    options = [write_hollow(tmp_path / "1b.gguf", LLAMA_1B), "--limits", "pi4", "--strict"]
    message = lapilli("plan", *options, "--ctx", 65536, status=1).stderr
    needed, available = sizes_in(message)
    length = int(re.search(r"a context of (\d+) tokens would fit", message)[1])
    assert needed > 1900 * MIB > available > plan(*options, "--ctx", length)["device_bytes"] > 0.9 * available


def test_the_default_context_shrinks_before_layers_leave(plan, tmp_path):
    planned = plan(write_hollow(tmp_path / "1b.gguf", LLAMA_1B), "--limits", "pi4", "--gpu-memory", 900)
    assert (planned["context_length"], planned["partitions"]) == (1024, 1)
    assert "holds 1024 tokens, not 4096" in planned["notes"][0]


@pytest.mark.parametrize("share", [0.9, 0.5])
@pytest.mark.parametrize("kind", ["gguf", "pte"])
@pytest.mark.slow
def test_a_cut_model_is_right(plan, program, vulkan, tmp_path, kind, share):
    folder = layered() if kind == "gguf" else tiny_llama("vulkan")
    needed = plan(folder, "--device", vulkan, "--ctx", 32)["device_bytes"]
    engine = Engine(
        program("logits"),
        vulkan,
        "default",
        tmp_path,
        {"GPU_MEMORY": str(int(share * needed)), "LENIENT": "1"},
    )
    assert_right(engine, folder, batch=5)
    assert re.search(r"\d of [24] layers run on vulkan", engine.notes)


def test_a_cut_network_is_right(lapilli, plan, fault):
    folder = networks.published("small_bert", "vulkan")
    env = fault(f"heap={plan(folder / 'model.pte', '--device', 'vulkan')['device_bytes'] // 2}")
    check(lambda *words: lapilli(*words, env=env), folder, "--device", "vulkan")
    assert plan(folder / "model.pte", "--device", "vulkan", env=env)["partitions"] == 2


def test_the_budget_counts_as_well_as_the_heap(plan, fault):
    planned = plan(layered(), "--device", "vulkan", "--ctx", 32, env=fault(f"budget={2 * MIB}"))
    assert planned["device_bytes"] < 2 * MIB and planned["partitions"] == 2


def test_a_named_gpu_with_room_for_nothing_is_an_error_and_auto_moves_on(lapilli, plan, fault):
    env = fault("hardware,heap=1000")
    assert len(sizes_in(lapilli("plan", layered(), "--device", "vulkan", env=env, status=1).stderr)) == 2
    assert plan(layered(), env=env | {"LAPILLI_CACHE": ""})["device"] == "cpu"


@pytest.mark.parametrize("kind", ["gguf", "pte"])
@pytest.mark.gpu_sample(kind=["gguf"])
def test_an_8_bit_cache_is_smaller_and_close(plan, engine, kind):
    folder = layered() if kind == "gguf" else tiny_llama("vulkan")
    sizes = [
        plan(folder, "--device", engine.device, "--kv-cache", each)["state_bytes"] for each in ("q8", "f16")
    ]
    assert sizes[0] * 16 == sizes[1] * 9
    ids, expected = (np.load(folder / f"{name}.npy")[:12] for name in ["ids", "logits"])
    engine.env = {"KV_CACHE": "q8"}
    logits, _ = engine.run(folder, ids, "feed:9:9", "decode:3", length=32)
    # Rounding to 8 bits moves each key and value by 0.6% of its size.
    assert 1e-3 < distance(logits.reshape(expected.shape), expected) < 5e-2


@pytest.mark.slow
@pytest.mark.parametrize("layers", [5, pytest.param(16, marks=pytest.mark.full)])
def test_shared_memory_holds_one_copy_of_the_weights(lapilli, vulkan, tmp_path, layers):
    def peak(model):
        options = ["--device", vulkan, "--strict", "--ctx", 2048, "-p", 0, "-n", 0, "--json"]
        return json.loads(lapilli("bench", model, *options, env={"VK_INSTANCE_LAYERS": ""}).stdout)[
            "peak_rss_bytes"
        ]

    model = write_hollow(tmp_path / "model.gguf", LLAMA_1B | {"layers": layers})
    cache = layers * 2 * 2048 * 512 * 2
    assert peak(model) - peak(layered()) < model.stat().st_size + cache + 150 * MIB
