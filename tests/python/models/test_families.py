"""Each family beyond Llama against transformers, from both kinds of file."""

import functools
import json

import numpy as np
import pytest
import safetensors.torch
import torch
from engine import Engine
from harness import BUILD

gguf = pytest.importorskip("gguf")
from families import CONFIGS, GEMMA, LONGROPE, REAL_SIZES, SIZES, family_model, randomize, write_hollow_family  # noqa: E402
from model_files import edit_gguf, edit_json  # noqa: E402
from tiny_models import reference_greedy, reference_logits  # noqa: E402

LENGTH = 64  # Phi-4-mini's original context here


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """`files(name)` gives the model, and its paths by kind."""

    @functools.cache
    def write(name):
        model, folder = family_model(name), tmp_path_factory.mktemp(name)
        paths = {"folder": model.write_hugging_face(folder / "hf")}
        return model, paths | {"gguf": model.write_gguf(folder / "model.gguf")}

    return write


@pytest.fixture
def exact(program, tmp_path):
    return Engine(program("logits"), "cpu", "reference", tmp_path)


def assert_matches(engine, model, path, count=40, length=LENGTH, **options):
    ids = model.ids(count)
    engine.assert_matches(path, ids, model.logits(ids), length=length, **options)


@pytest.mark.parametrize("kind", ["folder", "gguf"])
@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.gpu_sample(name=["qwen2", "gemma3", "phi4-mini", "lfm2"])
def test_logits(engine, files, name, kind):
    model, paths = files(name)
    assert_matches(engine, model, paths[kind])


@pytest.mark.slow
@pytest.mark.parametrize("name", CONFIGS)
def test_exports_are_the_same_model(lapilli, exact, files, name, tmp_path):
    model, paths = files(name)
    lapilli("export", paths["folder"], "-o", tmp_path / "f16.gguf")
    ours, theirs = (gguf.GGUFReader(path) for path in [tmp_path / "f16.gguf", paths["gguf"]])
    assert {t.name: list(t.shape) for t in ours.tensors} == {t.name: list(t.shape) for t in theirs.tensors}
    exact.kernels = "default"  # the weights are rounded
    assert_matches(exact, model, tmp_path / "f16.gguf")


SLIDING = ["sliding_attention", "full_attention"]
THETAS = {
    "full_attention": {"rope_type": "linear", "factor": 2.0, "rope_theta": 5e4},
    "sliding_attention": {"rope_type": "default", "rope_theta": 30.0},
}
SPELLINGS = {
    "qwen2 with late windows": ("qwen2", {"use_sliding_window": True}),
    "qwen3 with layer_types": ("qwen3", {"use_sliding_window": True, "layer_types": SLIDING}),
    "qwen3's own head size": ("qwen3", {"head_dim": None}),
    "gemma3 with a pattern": ("gemma3", {"sliding_window_pattern": 2, "query_pre_attn_scalar": 11}),
    "gemma3 by transformers 5": (
        "gemma3",
        {"num_hidden_layers": 2, "layer_types": SLIDING, "rope_scaling": None, "rope_parameters": THETAS},
    ),
    "phi3 with su": ("phi4-mini", {"rope_scaling": LONGROPE | {"type": "su", "attention_factor": 1.4}}),
    "lfm2 with layer_types": (
        "lfm2",
        {"full_attn_idxs": None, "layer_types": ["full_attention", "conv"] * 2},
    ),
    "lfm2 with four taps": ("lfm2", {"conv_L_cache": 4}),
    "lfm2 with one tap": ("lfm2", {"conv_L_cache": 1}),
}


@pytest.mark.slow
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_settings_are_read_and_exported(lapilli, exact, spelling, tmp_path):
    name, changes = SPELLINGS[spelling]
    model = family_model(name, **changes)
    for weight in model.weights.values():
        weight.copy_(weight.half())
    assert_matches(exact, model, model.write_hugging_face(tmp_path / "model"))
    lapilli("export", tmp_path / "model", "-o", tmp_path / "f16.gguf")
    assert_matches(exact, model, tmp_path / "f16.gguf")


@pytest.mark.parametrize("kind", ["folder", "gguf"])
def test_a_context_beyond_the_original_takes_the_long_factors(exact, files, kind):
    model, paths = files("phi4-mini")
    assert_matches(exact, model, paths[kind], count=LENGTH + 1, length=LENGTH + 1)


@pytest.mark.slow
def test_gemmas_residuals_may_pass_the_range_of_f16(engine, tmp_path):
    model = family_model("gemma3", num_hidden_layers=3)
    for name, weight in model.weights.items():
        if "post_" in name:
            weight.mul_(2e5)
    ids = model.ids(40)

    residual = model.reference(torch.tensor([ids]), output_hidden_states=True).hidden_states[1]
    assert residual.abs().max() > 65504
    assert_matches(engine, model, model.write_hugging_face(tmp_path / "model"))


@pytest.mark.slow
@pytest.mark.parametrize("older", [True, False], ids=["transformers 4", "transformers 5"])
def test_the_language_model_of_a_gemma_that_sees_images(exact, older, tmp_path):
    from transformers import Gemma3Config, Gemma3ForConditionalGeneration

    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = {"model_type": "gemma3", "text_config": SIZES | GEMMA, "vision_config": vision}
    model = randomize(Gemma3ForConditionalGeneration(Gemma3Config.from_dict(json.loads(json.dumps(config)))))
    model.save_pretrained(tmp_path / "model", save_original_format=older)
    names = safetensors.torch.load_file(tmp_path / "model" / "model.safetensors")
    assert any(name.startswith("language_model." if older else "model.language_model.") for name in names)
    ids = list(range(40))
    exact.assert_matches(tmp_path / "model", ids, reference_logits(model, ids), length=LENGTH)


@pytest.mark.slow
def test_a_convolution_remembers_across_steps_and_forgets_in_a_rewind(engine, files):
    model, paths = files("lfm2")
    ids = model.ids(30)
    actions = ["feed:1:1", "feed:20:20", "decode:9", "rewind:7", "decode:2", "rewind:0", "feed:5:5"]
    logits, _ = engine.run(paths["gguf"], ids, *actions, length=LENGTH, batch=8)
    expected = model.logits(ids)
    engine.assert_close(logits, np.concatenate([expected, expected[7:9], expected[:5]]))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gemma3", "phi4-mini", "lfm2"])
def test_run_gives_transformers_tokens(lapilli, files, name):
    model, paths = files(name)
    options = ["--temp", 0, "-n", 12, "--ignore-eos", "--ctx", LENGTH, "--kernels", "reference", "--json"]
    done = json.loads(lapilli("run", paths["folder"], "-p", "Hello", "--device", "cpu", *options).stdout)
    assert done["tokens"] == reference_greedy(model.reference, done["prompt_tokens"], 12)


@pytest.mark.slow
def test_a_plug_in_without_windows_leaves_them_from_the_first_token(program, tmp_path):
    """Or it would hold a cache that it cannot attend to once the text is longer than the window."""
    model, device = family_model("mistral", sliding_window=300), f"plugin:{BUILD}/tests/libexample_plugin.so"
    engine = Engine(program("logits"), device, "default", tmp_path, {"LENIENT": "1"})
    assert_matches(engine, model, model.write_hugging_face(tmp_path / "model"), 320, length=512, batch=64)


@pytest.mark.parametrize("name", REAL_SIZES)
def test_real_sizes_are_one_partition_on_the_weakest_gpu(lapilli, name, tmp_path):
    path = write_hollow_family(tmp_path / "model.gguf", name)
    plan = json.loads(lapilli("plan", path, "--limits", "floor", "--strict", "--json").stdout)
    assert plan["partitions"] == 1 and not any(node["device"] == "cpu" for node in plan["nodes"])


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("gemma3", {"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma3", {"hidden_activation": "silu"}, "activation 'silu'"),
        ("gemma3", {"layer_types": SLIDING}, "layer_types must name each of the 7 layers"),
        ("gemma3", {"rope_parameters": {"rope_theta": 10}}, "must have full_attention"),
        ("qwen2", {"layer_types": SLIDING}, "layer_types has 'sliding_attention'"),
        ("qwen3", {"layer_types": ["conv", "linear_attention"]}, "layer_types has 'conv'"),
        ("qwen3", {"model_type": "qwen3_moe"}, "runs llama, mistral, qwen2, qwen3, gemma3, phi3 and lfm2"),
        ("qwen3", {"model_type": "qwen2"}, "q_proj.bias' is missing"),
        ("mistral", {"sliding_window": -5}, "sliding_window must be a whole number"),
        ("phi4-mini", {"partial_rotary_factor": 0.2}, "partial_rotary_factor must leave an even part"),
        ("phi4-mini", {"partial_rotary_factor": 1.0}, "short_factor must be a list of 8 positive numbers"),
        ("lfm2", {"full_attn_idxs": [4]}, "full_attn_idxs must be a list of layers from 0 to 3"),
        ("lfm2", {"full_attn_idxs": [1]}, "'model.layers.1.self_attn.q_proj.weight' is missing"),
        ("lfm2", {"conv_L_cache": 4}, "has shape [64, 3], but config.json implies [64, 4]"),
        ("lfm2", {"conv_bias": True}, "conv_bias"),
    ],
)
def test_refused_config(lapilli, files, name, changes, words, tmp_path):
    files(name)[0].write_hugging_face(tmp_path)
    edit_json(tmp_path / "config.json", changes)
    assert words in lapilli("plan", tmp_path, "--device", "cpu", status=1).stderr


@pytest.mark.parametrize(
    ("name", "keys", "words"),
    [
        ("gemma3", {"gemma3.attention.sliding_window_pattern": [True]}, "for each of the 7 layers"),
        ("gemma3", {"gemma3.final_logit_softcapping": 30.0}, "gemma3.final_logit_softcapping"),
        ("phi4-mini", {"phi3.rope.dimension_count": 11}, "must be even"),
        ("phi4-mini", {"phi3.rope.dimension_count": 18}, "from 1 to 16"),
        ("lfm2", {"lfm2.attention.head_count_kv": [0, 1, 2, 0]}, "must hold 0 or 2"),
        ("lfm2", {"lfm2.shortconv.l_cache": None}, "lfm2.shortconv.l_cache is missing"),
    ],
)
def test_refused_metadata(lapilli, files, name, keys, words, tmp_path):
    path = files(name)[0].write_gguf(tmp_path / "model.gguf")
    edit_gguf(path, keys)
    assert words in lapilli("plan", path, "--device", "cpu", status=1).stderr
