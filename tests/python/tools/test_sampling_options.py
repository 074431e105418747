"""A model's own sampling settings are the defaults, under the user's."""

import json

import pytest
from served import request, serving
from test_chat import TEMPLATE
from tiny_models import tiny_model

OWN = {"do_sample": True, "temperature": 1.5, "top_k": 90, "top_p": 0.95, "repetition_penalty": 1.2}
AS_FLAGS = ["--temp", 1.5, "--top-k", 90, "--top-p", 0.95, "--repeat-penalty", 1.2, "--min-p", 0]


@pytest.fixture(scope="module")
def with_settings(tmp_path_factory):
    model = tiny_model()

    def write(settings):
        folder = model.write_hugging_face(tmp_path_factory.mktemp("sampling"))
        (folder / "chat_template.jinja").write_text(TEMPLATE)
        (folder / "generation_config.json").write_text(json.dumps(settings))
        return folder

    return write


@pytest.fixture(scope="module")
def sample(lapilli):
    def run(folder, *flags, command="run"):
        words = [
            "-p",
            "Hi",
            "-n",
            60,
            "--seed",
            3,
            "--ignore-eos",
            "--device",
            "cpu",
            "--threads",
            1,
            "--json",
        ]
        return json.loads(lapilli(command, folder, *words, *flags).stdout)["text"]

    return run


@pytest.mark.parametrize("command", ["run", "chat"])
def test_the_models_settings_are_the_defaults(sample, with_settings, command):
    own, plain = with_settings(OWN), with_settings({})
    expected = sample(plain, *AS_FLAGS, command=command)
    assert sample(own, command=command) == expected
    for flag in ["--temp=0.6", "--top-k=5", "--top-p=0.5", "--min-p=0.05", "--repeat-penalty=1"]:
        assert (
            sample(own, flag, command=command) == sample(plain, *AS_FLAGS, flag, command=command) != expected
        )


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({}, "--temp 0.6 --top-k 40 --top-p 0.9 --min-p 0.05"),
        ({"temperature": 2}, "--temp 2 --top-k 0 --top-p 1 --min-p 0"),
        ({"do_sample": False}, "--temp 0"),
    ],
)
def test_what_the_model_leaves_open(sample, with_settings, settings, flags):
    assert sample(with_settings(settings)) == sample(with_settings({}), *flags.split())


def test_a_request_goes_before_the_servers_flags_and_those_before_the_model(sample, with_settings):
    own = with_settings(OWN)
    body = {"prompt": "Hi", "max_tokens": 60, "seed": 3, "ignore_eos": True}
    with serving(own, "--top-k", 5) as server:
        for fields, flags in ({}, ["--top-k=5"]), ({"top_k": 0, "temperature": 1}, ["--top-k=0", "--temp=1"]):
            assert server.ask(request(body | fields))[1]["choices"][0]["text"] == sample(own, *flags)
