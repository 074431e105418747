"""`lapilli run` on a small random model, against transformers' own generation."""

import json

import pytest
import torch
from harness import costly
from tiny_models import TinyModel, reference_greedy, tiny_model
from tokenizers import Tokenizer

PROMPT = "Lapilli fall"
COUNT = 32
END_OF_TEXT = 257


@pytest.fixture(scope="module")
def model():
    return tiny_model(vocab_size=259)


@pytest.fixture
def run(lapilli, device):
    def run_model(folder, *options):
        fixed = [
            "-p",
            PROMPT,
            "-n",
            COUNT,
            "--device",
            device,
            "--strict",
            "--kernels",
            "reference",
            "--json",
        ]
        return json.loads(lapilli("run", folder, *fixed, "--temp", 0, *options).stdout)

    return run_model


def tokenizer(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def greedy(model, folder, **options):
    return reference_greedy(model.reference, tokenizer(folder).encode(PROMPT).ids, COUNT, **options)


@pytest.mark.parametrize("penalty", [1.0, 1.5])
def test_greedy_tokens_and_their_text(run, model, tmp_path, penalty):
    folder = model.write_hugging_face(tmp_path)
    expected = greedy(model, folder, repetition_penalty=penalty)
    result = run(folder, "--repeat-penalty", penalty)
    assert result["tokens"] == expected
    # Random bytes: characters span tokens, and some are broken or cut off by the end.
    assert result["text"] == tokenizer(folder).decode(expected)


@pytest.mark.parametrize("file", ["config.json", "generation_config.json"])
def test_any_of_the_models_stop_tokens_stops(run, model, tmp_path, file):
    folder = model.write_hugging_face(tmp_path)
    expected = greedy(model, folder)
    config = model.config if file == "config.json" else {}
    (folder / file).write_text(json.dumps(config | {"eos_token_id": [END_OF_TEXT, expected[9], expected[5]]}))
    assert run(folder)["tokens"] == expected[:5]


def test_the_tokenizers_stop_token_stops_too(run, model, tmp_path):
    folder = model.write_hugging_face(tmp_path / "tokenizer")
    expected = greedy(model, folder)
    head = model.weights["lm_head.weight"].clone()
    head[[END_OF_TEXT, expected[5]]] = head[[expected[5], END_OF_TEXT]]
    swapped = TinyModel(model.config | {"eos_token_id": 256}, model.weights | {"lm_head.weight": head})
    path = swapped.write_hugging_face(tmp_path / "model", tokenizer=False)
    assert run(path, "--tokenizer", folder)["tokens"] == expected[:5]


def test_weights_that_give_nan_are_an_error(lapilli, device, model, tmp_path):
    broken = model.weights | {
        "model.norm.weight": torch.full_like(model.weights["model.norm.weight"], torch.nan)
    }
    folder = TinyModel(model.config, broken).write_hugging_face(tmp_path)
    done = lapilli("run", folder, "-p", PROMPT, "--temp", 0, "--device", device, status=1)
    assert "logits are NaN" in done.stderr
    result = json.loads(lapilli("verify", folder, "--device", device, "--ctx", 8, "--json").stdout)
    assert "the CPU reference gives NaN" in result["notes"][0] and "kl_divergence" not in result["passes"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "sampling",
    [
        ["--temp", 5, "--top-k", 3, "--repeat-penalty", 1.5],
        *costly(["--temp", 0.8, "--top-k", 40, "--top-p", 0.95], ["--temp", 0, "--repeat-penalty", 3]),
    ],
)
def test_a_gpus_shortlist_gives_the_hosts_tokens(lapilli, vulkan, tmp_path, sampling):
    vocabulary = 4096
    folder = tiny_model(vocab_size=vocabulary).write_hugging_face(tmp_path)
    words = ["run", folder, "-p", PROMPT, "-n", COUNT, "--kernels", "reference", "--seed", 7, "--json"]
    on_host, on_gpu = (
        json.loads(lapilli(*words, *sampling, "--strict", "--device", device).stdout)
        for device in ["cpu", vulkan]
    )
    assert on_gpu["tokens"] == on_host["tokens"] and len(set(on_gpu["tokens"])) > COUNT // 4
    assert on_gpu["copied_bytes"] < len(on_gpu["tokens"]) * vocabulary * 4 / 2
