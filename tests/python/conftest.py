"""Fixtures that every test file shares. LAPILLI_BUILD names the build folder under test."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LAPILLI_BUILD", ROOT / "build")).resolve()


def runner(program):
    def run(*arguments, status=0, env=None, stdin=None, timeout=900):
        """Runs the program, checks its exit status, and gives its output as text, untranslated."""
        command = [str(program), *map(str, arguments)]
        environment = {**os.environ, **(env or {})}
        done = subprocess.run(command, input=stdin, capture_output=True, env=environment, timeout=timeout)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode(errors="replace")
        assert done.returncode == status, f"{command} ended with {done.returncode}:\n{done.stderr}"
        return done

    run.path = program
    return run


@pytest.fixture(scope="session")
def lapilli():
    return runner(BUILD / "bin" / "lapilli")


@pytest.fixture(scope="session")
def program():
    """`program("logits")(...)` runs the helper built from tests/programs/logits.c."""
    return lambda name: runner(BUILD / "tests" / name)


@pytest.fixture(scope="session")
def download():
    """`download(repo, *patterns)` gives a Hugging Face snapshot folder, or skips the test."""
    from huggingface_hub import snapshot_download

    def fetch(repo, *patterns):
        try:
            return Path(snapshot_download(repo, allow_patterns=list(patterns)))
        except OSError as error:
            pytest.skip(f"cannot download {repo}: {error}")

    return fetch


@pytest.fixture(scope="session")
def smollm2(download):
    return download("HuggingFaceTB/SmolLM2-135M-Instruct", "*.json", "model.safetensors")
