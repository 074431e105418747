"""No output replaces an input, or a file that holds something of another kind."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from harness import BUILD, runner
from programs import export
from test_exec import assorted, inputs_of, sentence
from tiny_models import tiny_model

CPU = ["--device", "cpu"]
RUN = ["-n", 1, *CPU]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    place, model = tmp_path_factory.mktemp("sources"), tiny_model()
    model.write_hugging_face(place / "model", shards=2)
    (place / "split").mkdir()
    model.write_gguf(place / "split" / "model.gguf", parts=3)
    return place


@pytest.fixture
def place(sources, tmp_path):
    return shutil.copytree(sources, tmp_path / "place")


@pytest.fixture
def refused(lapilli, tmp_path):
    """Gives the message of a command that must fail and leave every file as it was."""

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def run(*arguments, program=lapilli):
        before = contents()
        done = program(*arguments, status=1)
        assert contents() == before and done.stdout == ""
        return done.stderr

    return run


def test_no_file_of_a_model_is_replaced(refused, place):
    for path in (place / "model").iterdir():
        assert f"cannot write {path}: it holds" in refused("export", place / "model", "-o", path)
        assert "not a trace" in refused("run", place / "model", "-p", "Hi", *RUN, "--trace", path)


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_no_part_of_a_gguf_source_is_replaced(refused, place, link):
    parts = sorted((place / "split").iterdir())
    assert len(parts) == 3
    for number, path in enumerate(parts):
        if link:
            link(path, path := place / f"link{number}.gguf")
        assert "it is the input" in refused("export", parts[0], "-o", path)


def test_a_gguf_that_lends_its_tokenizer_is_not_replaced(lapilli, refused, place):
    lender = place / "lender" / "model.gguf"
    lender.parent.mkdir()
    lapilli("export", place / "model", "-o", lender)
    for name in lender, lender.parent:
        assert f"the input {name}" in refused("export", place / "model", "--tokenizer", name, "-o", lender)


def test_the_hugging_face_cache_is_not_written(refused, place):
    repository = place / "hub" / "models--org--other"
    link, blob = repository / "snapshots" / "c0" / "other.gguf", repository / "blobs" / "e1"
    for path in link, blob:
        path.parent.mkdir(parents=True)
    blob.write_bytes(b"GGUF of another model")
    link.symlink_to("../../blobs/e1")
    for path in link, blob:
        assert "Hugging Face cache" in refused("export", place / "model", "-o", path)


def test_an_empty_file_and_an_earlier_output_are_replaced(lapilli, place):
    output, trace = place / "model" / "out.gguf", place / "model" / "trace.json"
    output.touch()
    trace.touch()
    exports, events = set(), set()
    for quant, tokens in ("f16", 1), ("q8_0", 3):
        lapilli("export", place / "model", "-o", output, "--quant", quant)
        lapilli("run", output, "-p", "Hi", *CPU, "-n", tokens, "--ignore-eos", "--trace", trace)
        exports.add(output.read_bytes())
        events.add(len(json.loads(trace.read_text())["traceEvents"]))
    assert len(exports) == len(events) == 2


def test_a_prompt_is_not_replaced(lapilli, refused, place):
    prompt = place / "prompt"
    prompt.touch()
    command = ["run", place / "model", *RUN, "--trace", prompt]
    assert "it is the input" in refused(*command, "-f", prompt)
    with prompt.open() as file:
        words = [lapilli.path, *map(str, command), "-f", "-"]
        assert b"it is the input" in subprocess.run(words, stdin=file, capture_output=True).stderr


def test_exec_replaces_neither_its_inputs_nor_other_files(lapilli, refused, tmp_path):
    folder = export("assorted", assorted)
    command, inputs = ["exec", folder / "model.pte", "-o", tmp_path, *CPU], inputs_of(folder)
    second = tmp_path / "output_1.npy"
    shutil.copy(inputs[1], second)
    assert "it is the input" in refused(*command, "-i", second, *inputs[2:])
    second.write_text("notes of my own")
    assert "it holds text, not a NumPy array" in refused(*command, *inputs)
    second.unlink()
    done = lapilli(*command, *inputs, "--trace", second, status=1)
    assert "not a trace" in done.stderr and np.load(second).shape == ()


def test_saved_cases_replace_no_index(lapilli, place):
    (place / "cases.json").write_text("my own")
    assert "holds cases" in sentence(lapilli("verify", place / "model", *CPU, "--save", place, status=1))
    assert (place / "cases.json").read_text() == "my own"


def test_executor_runner_replaces_only_raw_outputs(refused, place):
    program, output = runner(BUILD / "bin" / "executor_runner"), place / "x-0.bin"
    model = export("assorted", assorted) / "model.pte"
    command = ["--model_path", model, "--method_name=copy", "--output_file", place / "x"]
    np.zeros(24, np.float32).tofile(output)
    assert "it is the input" in refused(*command, "--inputs", output, program=program)
    program(*command)
    assert np.fromfile(output, np.float32).all()
    for other in model, place / "model" / "config.json", *(place / "model").glob("*1-of-*.safetensors"):
        shutil.copy(other, output)
        assert "not raw data" in refused(*command, program=program)
