"""The command line's contract: its JSON, its exit statuses, and what goes to which stream."""

import json
import math
import os
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
import torch
from engine import Engine
from harness import BUILD, ROOT, runner
from tiny_models import tiny_model
from tokenizers import Tokenizer

COMMANDS = [
    "bench",
    "chat",
    "classify",
    "detect",
    "devices",
    "exec",
    "export",
    "perplexity",
    "plan",
    "run",
    "serve",
    "tokenize",
    "tune",
]
NO_DRIVER = dict.fromkeys(["VK_ICD_FILENAMES", "VK_DRIVER_FILES"], "/nonexistent.json")
CPU = ["--device", "cpu"]
EXACT = [*CPU, "--kernels", "reference"]
PROMPT = ["-p", "Hello"]
TEXT = "Lapilli are small stones, <s> thrown out by a volcano. Ça, c'est ça! " * 3


@pytest.fixture(scope="module")
def model():
    return tiny_model()


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    """Its name has a space and accents, so every test checks that those work."""
    return model.write_hugging_face(tmp_path_factory.mktemp("cli") / "modèle à l'essai")


@pytest.fixture(scope="module")
def bare(model, tmp_path_factory):
    """A GGUF without a tokenizer."""
    return model.write_gguf(tmp_path_factory.mktemp("cli") / "bare.gguf")


@pytest.fixture(scope="module")
def tokenizer(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def parsed(done):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(done.stdout, parse_constant=refuse)


def sentence(done):
    """All that a failure may print."""
    assert done.stdout == ""
    assert re.fullmatch(r"lapilli: [^\n]+\n", done.stderr)
    return done.stderr


def test_help_and_version(lapilli):
    overview = lapilli("--help").stdout
    assert lapilli(status=2).stderr == overview
    for command in COMMANDS:
        assert f"  {command} " in overview
        assert lapilli(command, "--help").stdout.startswith(f"usage: lapilli {command} ")
    assert re.match(r"lapilli \d+\.\d+\.\d+\nGPU kernels:", lapilli("--version").stdout)


def test_the_manual_has_every_option(lapilli):
    manual = (ROOT / "docs/cli.md").read_text()
    for command in COMMANDS:
        for option in re.findall(r"--[a-z-]+", lapilli(command, "--help").stdout):
            assert option in manual


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("benhc m", "the nearest is bench"),
        ("frobnicate", "no command 'frobnicate' (see"),
        ("run -p x", "needs a model"),
        ("run m", "either -p TEXT or -f FILE"),
        ("run m -p", "--prompt needs a value"),
        ("run m -p two words", "unexpected argument 'words'"),
        ("run m -p x --temperature 1", "the nearest is --temp "),
        ("run m -p x --top_p=1", "the nearest is --top-p "),
        ("run m -p x --strict=yes", "takes no value"),
        *[(f"run m -p x -n={bad}", "whole number") for bad in ["", "-1", "1.5", "3x", "0x10", "2147483648"]],
        *[(f"run m -p x --temp={bad}", "takes a number") for bad in ["", "-1", "nan", "inf", "1e", "0,5"]],
        ("run m -p x --top-p 1.5", "from 0 to 1,"),
        ("run m -p x --ctx 0", "from 1 to"),
        ("run m -p x --seed 99999999999999999999", "whole number"),
        *[(f"run m -p x --seed={bad}", "64 bits") for bad in ["", "-", "1.0", 2**64, -(2**63) - 1]],
        ("export m", "needs -o FILE"),
        ("export m -o x --quant q3", "f16, q8_0, q4_0 or q4_k_m"),
        ("bench m -r 0", "from 1 to"),
        ("devices m", "unexpected argument"),
    ],
)
def test_wrong_usage(lapilli, words, expected):
    assert expected in sentence(lapilli(*words.split(), status=2))


def test_devices(lapilli):
    devices = parsed(lapilli("devices", "--json"))
    assert (devices[0]["id"], devices[0]["kind"]) == ("cpu", "cpu")
    table = lapilli("devices").stdout
    for device in devices:
        assert device["kind"] in ("cpu", "gpu", "software")
        assert device["name"] in table
        assert "llvmpipe" not in device["name"] or device["kind"] == "software"


def test_without_a_vulkan_driver(lapilli, folder):
    done = lapilli("devices", "--json", env=NO_DRIVER)
    assert [device["id"] for device in parsed(done)] == ["cpu"]
    assert "Vulkan" in done.stderr
    assert parsed(lapilli("run", folder, *PROMPT, "-n", 1, "--json", env=NO_DRIVER))["device"] == "cpu"
    assert "Vulkan" in sentence(lapilli("run", folder, *PROMPT, "--device=vulkan", env=NO_DRIVER, status=1))


def test_a_software_device_is_used_only_by_name_and_says_so(lapilli, folder, vulkan):
    assert parsed(lapilli("run", folder, *PROMPT, "-n", 1, "--json"))["device_kind"] != "software"
    done = lapilli("run", folder, *PROMPT, "-n", 1, "--json", "--device", vulkan, "--strict")
    result = parsed(done)
    assert result["device"].startswith("vulkan:")
    assert result["fallback_nodes"] == 0
    assert ("software device" in done.stderr) == (result["device_kind"] == "software")


def test_run_is_greedy_at_temperature_0(lapilli, model, folder, tokenizer):
    arguments = ["run", folder, *PROMPT, "-n", 40, "--temp=0", "--ignore-eos", *EXACT]
    result = parsed(lapilli(*arguments, "--json"))
    prompt, tokens = result["prompt_tokens"], result["tokens"]
    assert prompt == tokenizer.encode("Hello").ids
    assert tokens == model.logits(prompt + tokens[:-1], rows=40).argmax(1).tolist()
    assert result["text"] == tokenizer.decode(tokens)
    assert (result["device"], result["stop"]) == ("cpu", "max_tokens")
    assert min(result["prefill_tps"], result["decode_tps"]) > 0

    done = lapilli(*arguments)
    assert done.stdout == result["text"] + "\n"
    assert "device: cpu" in done.stderr
    assert "tokens/s" in done.stderr


def test_json_holds_any_generated_text(lapilli, folder, tokenizer):
    sampling = ["--temp", 100, "--top-k", 0, "--top-p", 1, "--min-p", 0, "--seed", 1, "--ignore-eos"]
    result = parsed(lapilli("run", folder, *PROMPT, "-n", 1000, *sampling, *CPU, "--json"))
    assert result["text"] == tokenizer.decode(result["tokens"])
    assert set('"\\\n\0\ufffd') <= set(result["text"])


def test_seeds(lapilli, folder):
    def sample(*options):
        return parsed(lapilli("run", folder, *PROMPT, "-n", 24, "--ignore-eos", *CPU, "--json", *options))

    unseeded = sample()
    assert sample("--seed", unseeded["seed"])["tokens"] == unseeded["tokens"]
    assert sample()["seed"] != unseeded["seed"]
    assert sample("--seed", 0)["tokens"] != sample("--seed", 1)["tokens"]
    greedy = sample("--temp", 0)["tokens"]
    for only_the_best in ["--top-k=1", "--top-p=1e-6", "--top-p=0", "--min-p=1"]:
        assert sample("--temp", 2, only_the_best)["tokens"] == greedy
    penalised = sample("--temp", 0, "--repeat-penalty", 100)["tokens"]
    assert len(set(penalised)) == len(penalised) > len(set(greedy))


def test_no_tokens_are_asked_for(lapilli, folder):
    result = parsed(lapilli("run", folder, *PROMPT, "-n", 0, *CPU, "--json"))
    assert (result["text"], result["tokens"], result["decode_tps"]) == ("", [], 0)
    assert lapilli("run", folder, *PROMPT, "-n", 0, *CPU).stdout == ""


def test_a_full_context_is_said(lapilli, folder):
    done = lapilli("run", folder, *PROMPT, "--ctx", 10, "--ignore-eos", *CPU, "--json")
    assert parsed(done)["stop"] == "context_full"
    assert "context of 10 tokens is full" in done.stderr


@pytest.mark.parametrize(("options", "length"), [([], 1024), (["--ctx", 16], 16)])
def test_a_prompt_longer_than_the_context(lapilli, folder, options, length):
    message = sentence(lapilli("run", folder, "-p", "x" * 2000, *options, *CPU, status=1))
    assert f"2001 tokens and the context holds {length}" in message


def test_failures_name_their_cause(lapilli, folder, bare, tmp_path):
    for cause, arguments in {
        "no such model": [tmp_path / "no such model", *PROMPT],
        "no such prompt": [folder, "-f", tmp_path / "no such prompt"],
        "Is a directory": [folder, "-f", tmp_path],
        "has no tokenizer": [bare, *PROMPT],
        "abacus": [folder, *PROMPT, "--device", "abacus"],
        "quill": [folder, *PROMPT, *CPU, "--kernels", "quill"],
    }.items():
        assert cause in sentence(lapilli("run", *arguments, "--json", status=1))


def test_another_tokenizer(lapilli, folder, bare):
    arguments = [*PROMPT, "-n", 8, "--temp", 0, *EXACT]
    borrowed = lapilli("run", bare, "--tokenizer", folder / "tokenizer.json", *arguments)
    assert borrowed.stdout == lapilli("run", folder, *arguments).stdout


def test_weights_that_are_cut_short_in_the_midst_of_a_step(lapilli, folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "model")
    command = [lapilli.path, "run", copy, *PROMPT, "-n=100000", "--ctx=100000", "--ignore-eos", *EXACT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        for _ in range(64):
            os.read(process.stdout.fileno(), 1)
        os.truncate(copy / "model.safetensors", 0)
        errors = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 1
    assert re.fullmatch(r"lapilli: [^\n]* changed while it was in use;[^\n]*\n", errors)


def test_text_streams_and_ctrl_c_ends_it(lapilli, folder):
    command = [lapilli.path, "run", folder, *PROMPT, "-n=100000", "--ctx=100000", "--ignore-eos", *CPU]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        pieces = [os.read(process.stdout.fileno(), 1) for _ in range(64)]
        process.send_signal(signal.SIGINT)
        rest, errors = process.communicate(timeout=60)
    assert process.returncode == -signal.SIGINT
    assert (b"".join(pieces) + rest).decode().endswith("\n")
    assert 0 < int(re.search(rb"generated: (\d+) tokens", errors)[1]) < 10**5


@pytest.mark.parametrize("arguments", [["run", *PROMPT, *CPU, "--ignore-eos"], ["tokenize", *PROMPT]])
def test_lost_output_is_a_failure(lapilli, folder, arguments):
    with open("/dev/full", "w") as full:
        done = subprocess.run([lapilli.path, *arguments, folder], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert done.stderr == b"lapilli: cannot write to standard output: No space left on device\n"


@pytest.mark.parametrize("text", ["", " a\r\n\0é</s> \n\n", "-p"])
def test_tokenize_takes_text_byte_for_byte(lapilli, folder, tokenizer, tmp_path, text):
    expected = tokenizer.encode(text).ids
    file = tmp_path / "un été.txt"
    file.write_bytes(text.encode())
    assert parsed(lapilli("tokenize", folder, "-f", file)) == expected
    assert parsed(lapilli("tokenize", "--json", "-f", "-", "--", folder, stdin=text.encode())) == expected
    assert parsed(lapilli("tokenize", folder / "tokenizer.json", "-f", file, "--no-bos")) == expected[1:]
    if "\0" not in text:
        assert parsed(lapilli("tokenize", folder, "-p", text)) == expected


@pytest.mark.parametrize("length", [32, 33, None])
def test_perplexity(lapilli, model, folder, tokenizer, length):
    """Special tokens are plain text and one last newline is dropped. The text is under 512 tokens."""
    ids = [256] + [id for letter in TEXT for id in tokenizer.encode(letter).ids[1:]]
    size = length or len(ids)
    losses = []
    for at in range(0, len(ids) - size + 1, size):
        chunk = [256, *ids[at + 1 : at + size]]
        scores = torch.tensor(model.logits(chunk)).log_softmax(1)
        losses += [-scores[i - 1, chunk[i]].item() for i in range(size // 2 + 1, size)]

    arguments = ["perplexity", folder, "-p", TEXT + "\n", *EXACT, *(["--ctx", length] if length else [])]
    result = parsed(lapilli(*arguments, "--json"))
    assert result["perplexity"] == pytest.approx(math.exp(np.mean(losses)), rel=1e-4)
    assert result["scored_tokens"] == len(losses)
    assert float(lapilli(*arguments).stdout.split()[1]) == pytest.approx(result["perplexity"])


def test_perplexity_against_the_reference(lapilli, program, device, tokenizer, tmp_path):
    """One batch holds 59 rows of this vocabulary, and 64 are scored. A q8 cache makes any device differ."""
    model = tiny_model(vocab_size=140_003, hidden_size=32, num_attention_heads=1, num_key_value_heads=1)
    folder = model.write_hugging_face(tmp_path / "model")
    spec = json.loads((folder / "tokenizer.json").read_text())
    spec["model"]["vocab"] |= {f"unused{id}": id for id in range(259, 140_003)}
    spec["model"]["vocab"] |= {token["content"]: token["id"] for token in spec["added_tokens"]}
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    text = ("Lapilli are small stones, thrown out by a volcano. " * 3)[:129]
    ids = tokenizer.encode(text).ids
    engine = Engine(program("logits"), device, "default", tmp_path, {"KV_CACHE": "q8"})
    dumped, _ = engine.run(folder, ids, "feed:124:59", "feed:5:5", length=130)
    ours = torch.tensor(dumped).view(64, -1).double().log_softmax(1)
    true = torch.tensor(model.logits(ids[:-1], 64)).double().log_softmax(1)
    divergence = torch.nn.functional.kl_div(ours, true, reduction="batchmean", log_target=True).item()

    arguments = [
        "perplexity",
        folder,
        "-p",
        text,
        "--device",
        device,
        "--kv-cache",
        "q8",
        "--against-reference",
    ]
    result = parsed(lapilli(*arguments, "--json"))
    assert result["kl_divergence"] == pytest.approx(divergence, rel=1e-3)
    assert result["top1_agreement"] == (ours.argmax(1) == true.argmax(1)).double().mean().item() < 1
    assert result["perplexity"] == pytest.approx(math.exp(-ours[range(64), ids[66:]].mean()), rel=1e-4)


def test_the_reference_does_not_diverge_from_itself(lapilli, folder):
    lines = lapilli("perplexity", folder, "-p", TEXT, *EXACT, "--against-reference").stdout.splitlines()
    assert lines[1:] == ["kl_divergence: 0", "top1_agreement: 1.0000"]


def test_perplexity_of_too_little(lapilli, folder):
    assert "3 tokens or more" in sentence(lapilli("perplexity", folder, "-p", "x", status=1))


def test_plan(lapilli, bare, device):
    plan = parsed(lapilli("plan", bare, "--device", device, "--strict", "--json"))
    assert plan["partitions"] == 1
    assert plan["nodes"]
    assert all(node["op"] and node["reason"] and node["device"].startswith(device) for node in plan["nodes"])
    assert 0 < plan["largest_binding_bytes"] <= plan["device_bytes"]
    table = lapilli("plan", bare, "--device", device).stdout.splitlines()
    assert [row.split()[0] for row in table[1 : table.index("")]] == [node["op"] for node in plan["nodes"]]


def test_bench(lapilli, bare, device):
    result = parsed(
        lapilli("bench", bare, "-p", 9, "-n", 5, "--depth", 3, "-r", 2, "--device", device, "--json")
    )
    for key in ["load_s", "peak_rss_bytes", "prefill_tps", "decode_tps", "dispatches_per_token"]:
        assert result[key] > 0
    assert result["context_length"] == 12


def test_bench_skips_a_half(lapilli, bare):
    assert "prefill" not in lapilli("bench", bare, "-p", 0, "-n", 2, *CPU).stdout
    result = parsed(lapilli("bench", bare, "-p", 2, "-n", 0, *CPU, "--json"))
    assert result["prefill_tps"] > result["decode_tps"] == 0
    assert "needs 512 tokens" in sentence(lapilli("bench", bare, "--ctx", 8, status=1))


def test_export(lapilli, folder, tmp_path):
    output = tmp_path / os.fsdecode(b'out "\xff".gguf')
    result = parsed(lapilli("export", folder, "-o", output, "--quant", "F16", "--json"))
    assert result == {"path": f'{tmp_path}/out "\ufffd".gguf', "quant": "f16", "bytes": output.stat().st_size}
    assert lapilli("tokenize", output, "-p", TEXT).stdout == lapilli("tokenize", folder, "-p", TEXT).stdout


def test_export_without_a_tokenizer(lapilli, model, bare, tmp_path):
    for source in [bare, model.write_hugging_face(tmp_path / "model", tokenizer=False)]:
        done = lapilli("export", source, "-o", tmp_path / "out.gguf")
        assert done.stdout == ""
        assert "no tokenizer" in done.stderr
    sentence(lapilli("export", bare, "--tokenizer", bare, "-o", tmp_path / "out.gguf", status=1))


def test_export_refuses_a_damaged_tokenizer(lapilli, folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "model")
    os.truncate(copy / "tokenizer.json", 100)
    assert "tokenizer.json" in sentence(lapilli("export", copy, "-o", tmp_path / "out.gguf", status=1))
    assert not (tmp_path / "out.gguf").exists()


def test_the_example(lapilli, folder):
    generate = runner(BUILD / "examples" / "generate")
    expected = lapilli("run", folder, *PROMPT, "-n", 32, "--temp", 0).stdout
    assert generate(folder, "Hello").stdout + "\n" == expected
    assert "nothing" in generate(folder / "nothing", "Hello", status=1).stderr
