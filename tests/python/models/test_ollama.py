"""GGUF files with the keys and tensors that Ollama's converter writes, against transformers."""

import json

import numpy as np
import pytest
from engine import Engine

pytest.importorskip("gguf")
import gguf
from families import family_model
from model_files import edit_gguf

BLOB = "sha256-" + "0123abcd" * 8
VISION = {name: (np.ones((8, 8), np.float16), "F16") for name in ["v.blk.0.attn_q.weight", "mm.0.weight"]}
NO_FACTORS = {f"rope_factors_{kind}.weight": (np.ones(0, np.float32), "F32") for kind in ["long", "short"]}
UNSCALED = {"rope_scaling": None}
USUAL_BASE = {"rope_local_base_freq": 1e4}
NO_SCALING = {"rope.scaling.type": None, "rope.scaling.factor": None}
SEEING = NO_SCALING | {
    "attention.layer_norm_rms_epsilon": None,
    "rope.freq_base": None,
    "rope.freq_base_swa": None,
    "vision.block_count": 1,
    "mm.tokens_per_image": 256,
}
TEXT_ONLY = {"rope.freq_base_swa": None, "rope.local.freq_base": 100.0}
NARROW = {"hidden_size": 16, "intermediate_size": 8, "num_attention_heads": 1, "sliding_window_pattern": 6}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256, "beta_fast": 4.0}

# The family, changes to config.json, and changes to the keys and tensors of llama.cpp's converter.
FILES = {
    "gemma3 that sees": ("gemma3", UNSCALED | USUAL_BASE, SEEING, VISION),
    "gemma3's scaling, by its context": (
        "gemma3",
        USUAL_BASE | {"max_position_embeddings": 131072},
        SEEING,
        VISION,
    ),
    "gemma3's scaling, by its layers": (
        "gemma3",
        USUAL_BASE | NARROW | {"num_hidden_layers": 34},
        SEEING,
        VISION,
    ),
    "gemma3 for text": ("gemma3", UNSCALED, TEXT_ONLY, {}),
    "gemma3 with Gemma 2's cap": (
        "gemma3",
        UNSCALED | {"rope_theta": 5e3},
        TEXT_ONLY | {"rope.freq_base": None, "rope.global.freq_base": 5e3, "final_logit_softcapping": 30.0},
        {},
    ),
    "gemma3 with yarn": (
        "gemma3",
        {"rope_scaling": YARN},
        TEXT_ONLY
        | {
            "rope.scaling.yarn_beta_fast": None,
            "rope.scaling.beta_fast": 4.0,
            "rope.scaling.extrapolation_factor": 1.0,
        },
        {},
    ),
    "llama with wide heads": (
        "llama",
        {"head_dim": 24},
        {"attention.head_dim": 24, "rope.dimension_count": 16},
        {},
    ),
    "qwen2 with yarn": (
        "qwen2",
        {"rope_scaling": {"type": "yarn", "factor": 4.0}},
        {"rope.scaling.original_context_length": None},
        {},
    ),
    "phi3 without scaling": (
        "phi3",
        {"sliding_window": None},
        {
            "rope.scaling.original_context_length": 0,
            "attention.sliding_window": 0,
            "rope.dimension_count": 16,
        },
        NO_FACTORS,
    ),
    "lfm2": ("lfm2", {}, {"feed_forward_length": 130}, {}),
}


def write_blob(folder, name, changes, keys, tensors):
    model = family_model(name, **changes)
    path = model.write_gguf(folder / BLOB)
    for tensor in gguf.GGUFReader(path).tensors:
        if tensor.name == "token_embd_norm.weight":
            tensors = tensors | {tensor.name: None, "output_norm.weight": (np.array(tensor.data), "F32")}
    edit_gguf(path, {f"{name}.{key}": value for key, value in keys.items()}, tensors)
    return model, path


@pytest.mark.parametrize("file", FILES)
def test_logits(program, file, tmp_path):
    model, path = write_blob(tmp_path, *FILES[file])
    ids = model.ids(40)
    Engine(program("logits"), "cpu", "reference", tmp_path).assert_matches(
        path, ids, model.logits(ids), length=64
    )


def test_llama_cpps_gemma_gets_no_scaling_that_it_does_not_have(program, tmp_path):
    model, path = write_blob(tmp_path, "gemma3", UNSCALED | {"max_position_embeddings": 131072}, {}, {})
    ids = model.ids(40)
    Engine(program("logits"), "cpu", "reference", tmp_path).assert_matches(
        path, ids, model.logits(ids), length=64
    )


def test_a_cap_that_the_model_really_has_is_refused(lapilli, tmp_path):
    _, path = write_blob(tmp_path, "gemma3", {}, TEXT_ONLY | {"final_logit_softcapping": 30.0}, {})
    assert "final_logit_softcapping" in lapilli("plan", path, "--device", "cpu", status=1).stderr


def test_a_list_of_stop_tokens(program, tmp_path):
    _, path = write_blob(tmp_path, "llama", {}, {}, {})
    edit_gguf(path, {"tokenizer.ggml.eos_token_id": 1, "tokenizer.ggml.eos_token_ids": [1, 106]})
    assert json.loads(program("dump_model")(path).stdout)["stop_tokens"] == [1, 106]
