"""lap_model_check_settings refuses what opening would, from config.json or the start of a GGUF file."""

import numpy as np
import pytest
from tiny_models import QUANTIZABLE, tiny_model

pytest.importorskip("gguf")
from model_files import edit_gguf, edit_json

HEADER = 3000  # more than the metadata and the table of tensors


@pytest.fixture
def verdicts(program):
    return lambda path, sizes: program("check_settings")(path, *sizes).stdout.splitlines()


@pytest.fixture
def gguf_file(tmp_path):
    return tiny_model(num_hidden_layers=1, **QUANTIZABLE).write_gguf(tmp_path / "model.gguf")


def test_every_prefix_of_a_good_file_passes(verdicts, gguf_file, tmp_path):
    tiny_model().write_gguf(tmp_path / "split.gguf", parts=2)
    for path in [gguf_file, tmp_path / "split-00001-of-00002.gguf", tmp_path / "split-00002-of-00002.gguf"]:
        assert set(verdicts(path, [*range(HEADER), path.stat().st_size])) == {"ok"}


@pytest.mark.parametrize(
    ("keys", "tensors", "seen_after"),
    [
        ({"general.architecture": "mamba"}, {}, b"mamba"),
        ({"llama.expert_count": 8, "last": 1}, {}, b"expert_count\5\0\0\0\x08\0\0\0"),
        ({"llama.block_count": None, "last": "the end"}, {}, b"the end"),
        ({}, {"extra": (np.zeros((1, 110), np.uint8), "IQ3_S")}, None),
    ],
)
def test_a_gguf_is_refused_as_soon_as_it_can_be(lapilli, verdicts, gguf_file, keys, tensors, seen_after):
    edit_gguf(gguf_file, keys, tensors)
    said = verdicts(gguf_file, range(HEADER))
    passed = said.count("ok")
    assert set(said[passed:]) == {said[-1]}
    assert said[-1] in lapilli("plan", gguf_file, "--device", "cpu", status=1).stderr
    if seen_after:
        assert passed == gguf_file.read_bytes().index(seen_after) + len(seen_after)


@pytest.mark.parametrize(
    "changes",
    [{}, {"model_type": "mamba"}, {"quantization_config": {"bits": 4}}, {"num_hidden_layers": None}],
)
def test_a_config_gets_the_words_that_opening_gives(lapilli, verdicts, changes, tmp_path):
    path = tiny_model().write_hugging_face(tmp_path, tokenizer=False) / "config.json"
    edit_json(path, changes)
    [said] = verdicts(path, [path.stat().st_size])
    opened = lapilli("plan", tmp_path, "--device", "cpu", status=1 if changes else 0)
    assert opened.stderr.endswith(f"config.json: {said}\n") if changes else said == "ok"
