"""lap_model_info.sampling, from generation_config.json, config.json and GGUF, and through an export."""

import json

import pytest
from tiny_models import tiny_model

gguf = pytest.importorskip("gguf")
from model_files import edit_gguf, edit_json  # noqa: E402

IN_GGUF = {"temperature": "temp", "repetition_penalty": "penalty_repeat"}
QWEN = {"do_sample": True, "temperature": 0.7, "top_k": 20, "top_p": 0.8, "repetition_penalty": 1.1}


@pytest.fixture
def folder(tmp_path):
    return tiny_model(num_hidden_layers=1).write_hugging_face(tmp_path / "model", tokenizer=False)


@pytest.fixture
def gguf_file(tmp_path):
    return tiny_model(num_hidden_layers=1).write_gguf(tmp_path / "model.gguf")


@pytest.fixture
def sampling(program):
    """The values that are not left open."""

    def read(path):
        values = json.loads(program("dump_model")(path).stdout)["sampling"]
        return {key: value for key, value in values.items() if value >= 0}

    return read


def in_transformers(folder):
    from transformers import AutoModelForCausalLM

    config, _ = AutoModelForCausalLM.from_pretrained(folder)._prepare_generation_config(None)
    assert config.do_sample
    return {
        key: getattr(config, key) or 0
        for key in ["temperature", "top_k", "top_p", "min_p", "repetition_penalty"]
    }


@pytest.mark.parametrize("file", ["generation_config.json", "config.json"])
@pytest.mark.parametrize("keys", [QWEN, {"do_sample": True}, {"do_sample": True, "top_k": 0, "min_p": 0.1}])
def test_a_model_that_samples_does_so_as_in_transformers(lapilli, sampling, folder, file, keys, tmp_path):
    if file != "config.json":
        edit_json(folder / "config.json", {"do_sample": True, "top_p": 0.5})  # which then does not count
        (folder / file).write_text("{}")
    edit_json(folder / file, keys)
    expected = in_transformers(folder)
    assert sampling(folder) == expected
    lapilli("export", folder, "-o", tmp_path / "out.gguf")
    assert sampling(tmp_path / "out.gguf") == expected
    fields = gguf.GGUFReader(tmp_path / "out.gguf").fields
    written = {key: fields[f"general.sampling.{IN_GGUF.get(key, key)}"].contents() for key in expected}
    assert written == pytest.approx(expected)


HARMLESS = {"max_length": 20, "num_beams": 1, "min_length": 0, "bad_words_ids": None, "typical_p": 0.5}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, {}),
        (HARMLESS | {"length_penalty": 2.0, "cache_implementation": "hybrid", "forced_eos_token_id": 2}, {}),
        ({"do_sample": False}, {"temperature": 0}),
        ({"do_sample": False, "temperature": 0.7, "top_k": 5}, {"temperature": 0, "top_k": 5}),
        ({"temperature": 0.3, "repetition_penalty": 1.05}, {"temperature": 0.3, "repetition_penalty": 1.05}),
        ({"top_k": -1, "top_p": 0}, {"top_k": 0, "top_p": 1.17549e-38}),
    ],
)
def test_a_model_that_does_not_say_it_samples(lapilli, sampling, folder, keys, expected, tmp_path):
    (folder / "generation_config.json").write_text(json.dumps(keys))
    lapilli("export", folder, "-o", tmp_path / "out.gguf")
    assert sampling(folder) == sampling(tmp_path / "out.gguf") == expected


REFUSED = {
    "num_beams": 4,
    "guidance_scale": 1.5,
    "encoder_repetition_penalty": 1.2,
    "forced_bos_token_id": 0,
    "penalty_alpha": 0.6,
    "dola_layers": "high",
    "no_repeat_ngram_size": 3,
    "encoder_no_repeat_ngram_size": 3,
    "bad_words_ids": [[1]],
    "force_words_ids": [[1]],
    "constraints": [{}],
    "sequence_bias": [[[1], 2.0]],
    "suppress_tokens": [1],
    "begin_suppress_tokens": [1],
    "min_length": 30,
    "min_new_tokens": 3,
    "exponential_decay_length_penalty": [5, 1.1],
    "stop_strings": ["END"],
    "token_healing": True,
    "watermarking_config": {"bias": 2.0},
    "typical_p": 0.9,
    "top_h": 0.4,
    "epsilon_cutoff": 3e-4,
    "eta_cutoff": 3e-4,
    "temperature": -1,
    "top_p": "0.9",
    "top_k": 0.5,
    "min_p": 2,
    "repetition_penalty": 0,
    "do_sample": "yes",
}


def test_what_we_cannot_do_is_refused_by_name(program, folder):
    for key, value in REFUSED.items():
        (folder / "generation_config.json").write_text(json.dumps(QWEN | {key: value}))
        message = program("dump_model")(folder, status=1).stderr
        assert "generation_config.json" in message and f" {key}" in message


def test_gguf(program, sampling, gguf_file):
    def edit(**keys):
        edit_gguf(gguf_file, {f"general.sampling.{key}": value for key, value in keys.items()})
        return gguf_file

    assert sampling(gguf_file) == {}
    assert sampling(edit(temp=0.6, top_k=20, mirostat=0, penalty_last_n=64)) == {
        "temperature": 0.6,
        "top_k": 20,
    }
    assert "penalty_last_n" in program("dump_model")(edit(penalty_repeat=1.2), status=1).stderr
    assert sampling(edit(penalty_last_n=-1))["repetition_penalty"] == 1.2
    assert sampling(edit(penalty_last_n=0))["repetition_penalty"] == 1
    for key, value in {"mirostat": 2, "xtc_probability": 0.5, "sequence": "top_k;temperature"}.items():
        assert f"general.sampling.{key}" in program("dump_model")(edit(**{key: value}), status=1).stderr
        edit(**{key: None})
