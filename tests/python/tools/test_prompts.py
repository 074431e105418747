"""No part of the text that a command is given vanishes, and an answer that is short says why."""

import json
import os
import subprocess

import pytest
from harness import BUILD, runner
from test_chat import SHORT, TEMPLATE, answers
from test_cli import sentence
from tiny_models import tiny_model
from tokenizers import Tokenizer

MARK = "\ufeff"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tiny_model().write_hugging_face(tmp_path_factory.mktemp("prompts"))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


@pytest.fixture(scope="module")
def prompt(lapilli, folder):
    """The text that the model is given for its last answer."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def run(command, *words, stdin=""):
        done = lapilli(command, folder, *SHORT, *words, stdin=stdin.encode())
        assert "not read" not in done.stderr
        return tokenizer.decode(answers(done)[-1]["prompt_tokens"])

    return run


def test_texts_are_joined_in_their_order(prompt, tmp_path):
    (file := tmp_path / "file").write_text("file\n")
    assert prompt("run", "-f", file, "-p", "a", "-f", "-", "-p", " b", stdin="piped") == "file\na\npiped b"
    assert prompt("chat", "-p", "Sum up:", "-f", "-", stdin="1\n2") == "[user]Sum up:\n1\n2[assistant]"


def test_a_pipe_is_read_when_no_text_is_given(lapilli, prompt, folder):
    assert prompt("run", stdin="a\nb\n") == "a\nb\n"
    for command in "tokenize", "perplexity":
        piped = lapilli(command, folder, stdin=b"Lapilli fall")
        assert piped.stdout == lapilli(command, folder, "-p", "Lapilli fall").stdout
    assert "standard input is empty" in sentence(lapilli("run", folder, stdin=b"", status=1))


def test_a_pipe_that_goes_unread_is_noted_and_never_waited_for(lapilli, folder):
    for command in "run", "chat":
        assert "input was not read; -f -" in lapilli(command, folder, *SHORT, "-p", "a", stdin=b"b").stderr
    llama_main = runner(BUILD / "bin" / "llama_main")
    flags = [f"--model_path={folder}", "--device=cpu", "--prompt=a", "--seq_len=2", "--temperature=0"]
    assert "input was not read" in llama_main(*flags, stdin=b"b").stderr
    silent, writer = os.pipe()
    subprocess.run([lapilli.path, "tokenize", folder, "-p", "a"], stdin=silent, timeout=60, check=True)
    os.close(silent)
    os.close(writer)


def test_a_byte_order_mark_is_dropped(prompt, tmp_path):
    (file := tmp_path / "file").write_text(MARK + "b ")
    assert prompt("run", "-p", MARK + "a ", "-f", file, "-f", "-", stdin=MARK + "c") == "a b c"
    assert prompt("chat", "--system", MARK + "a", "-f", file) == "[system]a[user]b [assistant]"
    script = f"{MARK}/set system a\r\nforgotten\r\n{MARK}/clear\r\n{MARK}b\r\n"
    assert prompt("chat", stdin=script) == "[system]a[user]b[assistant]"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ((MARK + "Hello\r\n").encode("utf-16-le"), "is in UTF-16; save it as UTF-8"),
        ((MARK + "日本").encode("utf-16-be"), "is in UTF-16; save it as UTF-8"),
        ("Hello".encode("utf-16-le"), "holds a NUL byte"),
        (b"Hello\0\0\0\n", "holds a NUL byte"),
    ],
)
def test_what_is_not_utf8_text_is_refused(lapilli, folder, tmp_path, content, cause):
    (file := tmp_path / "file").write_bytes(content)
    for command, option in ("run", "-f"), ("perplexity", "-f"), ("chat", "-f"), ("chat", "--template"):
        assert f"{file} {cause}" in sentence(lapilli(command, folder, option, file, status=1))
    for command in "run", "chat":
        assert f"standard input {cause}" in sentence(
            lapilli(command, folder, *SHORT, stdin=content, status=1)
        )


def test_run_says_why_it_stopped_or_printed_nothing(lapilli, tmp_path):
    words = ["run", tiny_model().write_hugging_face(tmp_path), "-p", "Hello", "--device", "cpu", "--temp", 0]
    done = lapilli(*words, "--ignore-eos", "--json")
    assert "stopped at the limit of 256 tokens; raise -n" in done.stderr
    first = answers(done)[0]["tokens"][0]
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": first}))
    done = lapilli(*words)
    assert done.stdout == "" and "first token was a stop token" in done.stderr and "limit" not in done.stderr
