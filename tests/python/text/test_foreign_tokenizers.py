"""A tokenizer of another model is refused, and one that merely differs in size is not."""

import json

import pytest
import tiny_tokenizers as tiny
from tiny_models import tiny_model, write_byte_tokenizer

RUN = ["--device", "cpu", "-p", "Hello world, again"]


def model_with(folder, tokenizer, **config):
    tiny_model(num_hidden_layers=1, **config).write_hugging_face(folder, tokenizer=False)
    return tiny.save(folder, {"tokenizer.json": tokenizer} if tokenizer else {}).path


@pytest.fixture(scope="module")
def own():
    return tiny.byte_level(size=500)


@pytest.mark.parametrize("command", [["run", "-n", 1], ["perplexity"]])
@pytest.mark.parametrize("vocabulary", [499, 5000])
def test_sizes_that_are_far_apart(lapilli, own, command, vocabulary, tmp_path):
    done = lapilli(*command, model_with(tmp_path, own, vocab_size=vocabulary), *RUN, status=1)
    assert "belongs to another model: it has 500 tokens" in done.stderr
    assert f"has {vocabulary};" in done.stderr


@pytest.mark.parametrize("vocabulary", [500, 1024])
def test_padding_and_an_extra_added_token_are_accepted(lapilli, own, vocabulary, tmp_path):
    extended = type(own).from_str(own.to_str())
    extended.add_special_tokens(["<image_soft_token>"])
    lapilli("run", model_with(tmp_path, extended, vocab_size=vocabulary), "-n", 1, *RUN)


def test_another_vocabulary_of_the_same_size(lapilli, own, tmp_path):
    folder = model_with(tmp_path / "model", own, vocab_size=500)
    lapilli("export", folder, "-o", tmp_path / "model.gguf")
    other = tiny.save(tmp_path / "other", {"tokenizer.json": tiny.byte_level(r"[\s\S]{1,12}", size=500)}).path
    same = tiny.save(tmp_path / "same", {"tokenizer.json": own}).path
    for model in (folder, tmp_path / "model.gguf"):
        assert (
            "tokens differ from those in"
            in lapilli("run", model, "--tokenizer", other, *RUN, status=1).stderr
        )
        lapilli("run", model, "--tokenizer", same, "-n", 1, *RUN)


def test_the_end_of_a_text_is_evidence_where_the_model_has_no_tokenizer(lapilli, own, tmp_path):
    folder = model_with(tmp_path / "model", None, vocab_size=500, eos_token_id=257)
    other = tiny.save(tmp_path / "other", {"tokenizer.json": own}).path
    assert "ends a text with token 257" in lapilli("run", folder, "--tokenizer", other, *RUN, status=1).stderr
    write_byte_tokenizer(other)
    assert json.loads(lapilli("run", folder, "--tokenizer", other, "-n", 1, "--json", *RUN).stdout)["stop"]
