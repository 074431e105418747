"""YaRN, biases and tying against transformers: from a folder, from GGUF, and through an export."""

import pytest
import torch
from engine import Engine

pytest.importorskip("gguf")
from families import LONGROPE, family_model
from model_files import LLAMA3, edit_gguf, edit_json, edit_safetensors
from tiny_models import reference_logits

ORIGINAL = "original_max_position_embeddings"
YARN = {"rope_type": "yarn", "factor": 4.0, ORIGINAL: 256}
BIASES = {"attention_bias": True, "mlp_bias": True}

# What llama.cpp's converter has keys for, and then what it has not.
IN_GGUF = {
    "yarn": ("qwen2", {"rope_scaling": YARN}),
    "yarn's betas": ("llama", {"rope_scaling": YARN | {"beta_fast": 4.0, "beta_slow": 0.1}}),
    "yarn's attention_factor": ("qwen3", {"rope_parameters": YARN | {"attention_factor": 1.5}}),
    "yarn in Gemma's full layers": ("gemma3", {"rope_scaling": YARN}),
    "Llama's biases": ("llama", BIASES),
    "Llama's mlp_bias": ("llama", {"mlp_bias": True}),
    "Qwen3's biases": ("qwen3", BIASES),
    "Gemma's biases": ("gemma3", BIASES),
    "bias keys that Qwen2 ignores": ("qwen2", BIASES),
    "bias keys that Mistral ignores": ("mistral", BIASES),
}
SETTINGS = IN_GGUF | {
    "yarn's mscales": ("llama", {"rope_scaling": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}}),
    "one mscale, and attn_factor": ("llama", {"rope_scaling": YARN | {"mscale": 2.0, "attn_factor": 0.5}}),
    "yarn untruncated": ("llama", {"rope_scaling": YARN | {"truncate": False}}),
    "yarn's factor implied": ("llama", {"rope_scaling": YARN | {"factor": None, "beta_fast": 0}}),
    "yarn's context implied": ("llama", {"rope_scaling": {"type": "yarn", "factor": 4.0}}),
    "yarn's context at the top": ("llama", {"rope_scaling": YARN, ORIGINAL: 32}),
    "llama3's context at the top": (
        "llama",
        {"rope_scaling": LLAMA3 | {"rope_type": "llama3"}, ORIGINAL: 32},
    ),
    "Phi's yarn is LongRoPE": ("phi4-mini", {"rope_scaling": LONGROPE | {"type": "yarn"}}),
    "a window that hides nothing": ("llama", {"sliding_window": 1024}),
    "Mistral with layer_types": ("mistral", {"layer_types": ["full_attention", "sliding_attention"]}),
}
IDS = list(range(3, 283, 7))


@pytest.fixture
def exact(program, tmp_path):
    return Engine(program("logits"), "cpu", "reference", tmp_path)


def in_f16(name, **changes):
    """A model that an export holds without loss."""
    model = family_model(name, **changes)
    for weight in model.weights.values():
        weight.copy_(weight.half())
    return model


def loaded_logits(folder):
    from transformers import AutoModelForCausalLM

    return reference_logits(AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), IDS)


@pytest.mark.parametrize("setting", SETTINGS)
def test_settings(lapilli, exact, setting, tmp_path):
    name, changes = SETTINGS[setting]
    model = in_f16(name, **changes)
    paths = [model.write_hugging_face(tmp_path / "model"), tmp_path / "export.gguf", tmp_path / "again.gguf"]
    lapilli("export", paths[0], "-o", paths[1])
    lapilli("export", paths[1], "-o", paths[2])
    if setting in IN_GGUF:
        paths.append(model.write_gguf(tmp_path / "theirs.gguf"))
    expected = loaded_logits(paths[0])
    for path in paths:
        exact.assert_matches(path, IDS, expected, length=64)


def test_biases_on_each_device(engine, tmp_path):
    model = family_model("llama", **BIASES)
    engine.assert_matches(model.write_hugging_face(tmp_path / "model"), IDS, model.logits(IDS), length=64)


def test_a_bias_that_is_not_stored_is_zero(exact, tmp_path):
    """As in a Qwen that was rewritten as a Llama."""
    folder = family_model("llama", **BIASES).write_hugging_face(tmp_path / "model")
    edit_safetensors(folder, {f"model.layers.{i}.self_attn.o_proj.bias": None for i in range(2)})
    exact.assert_matches(folder, IDS, loaded_logits(folder), length=64)


@pytest.mark.parametrize("family", ["mistral", "qwen2"])
def test_biases_that_transformers_has_only_for_llama(exact, family, tmp_path):
    model = family_model("llama", **BIASES)
    edit_json(model.write_hugging_face(tmp_path / "model") / "config.json", {"model_type": family})
    exact.assert_matches(tmp_path / "model", IDS, model.logits(IDS), length=64)


def test_a_correction_to_yarns_magnitude_is_passed_over(exact, tmp_path):
    """As transformers and llama.cpp do with DeepSeek's Qwen3."""
    model = family_model("qwen3", rope_scaling=YARN)
    path = model.write_gguf(tmp_path / "model.gguf")
    edit_gguf(path, {"qwen3.rope.scaling.yarn_attn_factor": 0.878})
    exact.assert_matches(path, IDS, model.logits(IDS), length=64)


def test_a_magnitude_that_gguf_would_give_to_the_sliding_layers_too(lapilli, tmp_path):
    folder = family_model("gemma3", rope_scaling=YARN | {"attention_factor": 2.0}).write_hugging_face(
        tmp_path
    )
    assert "sliding layers" in lapilli("export", folder, "-o", tmp_path / "out.gguf", status=1).stderr


@pytest.mark.parametrize("name", ["gemma3", "lfm2"])
def test_families_that_are_tied_by_default(exact, name, tmp_path):
    model = family_model(name)
    folder, embedding = model.write_hugging_face(tmp_path / "model"), "model.embed_tokens.weight"
    edit_safetensors(folder, {"lm_head.weight": model.weights[embedding], embedding: None})
    exact.assert_matches(folder, IDS, loaded_logits(folder), length=64)


def test_lfm2s_own_key_for_tying(lapilli, tmp_path):
    edit_json(family_model("lfm2").write_hugging_face(tmp_path) / "config.json", {"tie_embedding": False})
    assert "'lm_head.weight' is missing" in lapilli("plan", tmp_path, "--device", "cpu", status=1).stderr
