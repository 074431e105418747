"""Weights are mapped, so a file that changes under an open model must be noticed."""

import os
import shutil

import lapilli as package
import pytest
from llama_programs import tiny_llama
from programs import export
from test_exec import assorted
from test_python import EXACT, GREEDY
from tiny_models import tiny_model

pytestmark = pytest.mark.slow  # Python cannot load a library that was built with sanitizers


def overwrite(path):
    with path.open("r+b") as file:
        file.seek(-64, os.SEEK_END)
        file.write(bytes(64))


def truncate(path):
    os.truncate(path, 0)


def aged(path):
    """A write right after another may get the same time."""
    os.utime(path, (0, 0))
    return path


@pytest.fixture
def shard(tmp_path):
    return aged(max(tiny_model().write_hugging_face(tmp_path / "model", shards=2).glob("*.safetensors")))


@pytest.mark.parametrize("change", [overwrite, truncate])
def test_a_change_in_place_is_an_error(shard, change):
    with package.Model(shard.parent, **EXACT) as model:
        stream = model.generate("Hello", **GREEDY)
        next(stream)
        change(shard)
        for read in [stream.read, model.generate("Other").read]:
            with pytest.raises(package.FileError, match=f"{shard} changed"):
                read()


def test_files_may_be_renamed_over_and_tokenizers_rewritten(shard):
    with package.Model(shard.parent, **EXACT) as model:
        expected = model.generate("Hello", max_tokens=8, **GREEDY).read()
        (shard.parent / "new").write_bytes(b"other")
        (shard.parent / "new").rename(shard)
        truncate(shard.parent / "tokenizer.json")
        assert model.generate("Hello", max_tokens=8, **GREEDY).read() == expected


def test_a_changed_language_model_of_executorch(tmp_path):
    path = aged(shutil.copy(tiny_llama("portable") / "model.pte", tmp_path / "model.pte"))
    with package.Model(path, device="cpu") as model:
        truncate(path)
        with pytest.raises(package.FileError, match=f"{path} changed"):
            model.generate([1]).read()


def test_a_changed_program(tmp_path):
    path = aged(shutil.copy(export("assorted", assorted) / "model.pte", tmp_path / "model.pte"))
    with package.Program(path, device="cpu") as program:
        program.run([[1.0, 2, 3]] * 2, method="bfloat")
        truncate(path)
        with pytest.raises(package.FileError, match=f"{path} changed"):
            program.run([[1.0, 2, 3]] * 2, method="bfloat")
