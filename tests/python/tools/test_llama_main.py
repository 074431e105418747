"""llama_main, on the command lines of ExecuTorch's tutorials."""

import base64
import json
import time

import pytest
from harness import BUILD, runner
from llama_programs import CONTEXT, tiny_llama

llama_main = runner(BUILD / "bin" / "llama_main")

CHAT = "<|begin_of_text|><|start_header_id|>user<|end_header_id|>Hi<|eot_id|>"
CHAT_IDS = [256, 262, *b"user", 263, *b"Hi", 265]
MOMENTS = ["model_load_start", "model_load_end", "inference_start", "inference_end", "model_execution_start"]
MOMENTS += ["model_execution_end", "prompt_eval_end", "first_token"]
KEYS = ["prefill_token_per_sec", "decode_token_per_sec", "prompt_tokens", "generated_tokens"]
KEYS += [f"{name}_ms" for name in [*MOMENTS, "aggregate_sampling_time", "aggregate_model_execution_time"]]
KEYS += ["SCALING_FACTOR_UNITS_PER_SECOND"]


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    """A tiktoken file of the 256 bytes, which Llama 3's special tokens follow."""
    path = tmp_path_factory.mktemp("llama-main") / "tokenizer.model"
    path.write_text("".join(f"{base64.b64encode(bytes([id])).decode()} {id}\n" for id in range(256)))
    return path


@pytest.fixture
def run(tokenizer):
    def run_model(*flags, name="vulkan", **options):
        model = tiny_llama(name) / "model.pte"
        return llama_main(f"--model_path={model}", f"--tokenizer_path={tokenizer}", *flags, **options)

    return run_model


def parse(done):
    text, _, line = done.stdout.rpartition("\nPyTorchObserver ")
    return text, json.loads(line)


def counts(done):
    stats = parse(done)[1]
    return stats["prompt_tokens"], stats["generated_tokens"]


def test_defaults_and_the_observer_line(run):
    start = time.time()
    done = run("--prompt", "Hello")
    text, stats = parse(done)
    assert text.startswith("Hello")
    assert list(stats) == KEYS
    assert stats["prompt_tokens"] == 5 and stats["generated_tokens"] <= 128 - 5 - 1
    order = ["model_load_start", "model_load_end", "inference_start", "first_token", "inference_end"]
    moments = [stats[f"{name}_ms"] for name in order]
    assert moments == sorted(moments) and start * 1000 - 1 <= moments[0] <= moments[-1] <= time.time() * 1000
    assert "device: " in done.stderr and "peak memory: " in done.stderr


def test_greedy_text_is_the_references(run, device):
    from llama_programs import SHAPE
    from tiny_models import reference_greedy, tiny_model

    tokens = reference_greedy(tiny_model(**SHAPE).reference, CHAT_IDS, 20)
    flags = ["--temperature=0", "--max_new_tokens=20", "--ignore_eos", f"--device={device}", "--strict"]
    done = run(f"--prompt={CHAT}", *flags)
    assert parse(done)[0] == CHAT + bytes(id for id in tokens if id < 256).decode(errors="replace")
    assert f"device: {device}" in done.stderr


@pytest.mark.parametrize("name", ["vulkan-8da4w", pytest.param("vulkan-8da4w-fp16", marks=pytest.mark.full)])
def test_the_tutorials_quantized_run(run, device, name):
    flags = [f"--prompt={CHAT}", "--seq_len=120", "--temperature=0", f"--device={device}", "--strict"]
    warm = run(*flags, "--warmup=1", name=name)
    assert parse(warm)[0] == parse(run(*flags, name=name))[0] != CHAT
    assert counts(run(*flags, "--ignore_eos", name=name)) == (len(CHAT_IDS), 120 - len(CHAT_IDS) - 1)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", (5, 122)),
        ("-seq_len 20", (5, 14)),
        ("--seq-len=20 --max_new_tokens 30", (5, 29)),
        ("--seq_len=-1", (5, CONTEXT - 6)),
        ("--seq_len=100000", (5, CONTEXT - 6)),
        ("--max_new_tokens=2147483647", (5, CONTEXT - 6)),
        ("--num_bos=2 --num_eos=1 --nowarmup --cpu_threads=1 --etdump_path=unused", (8, 119)),
    ],
)
def test_lengths(run, flags, expected):
    """As in ExecuTorch, the token that the prompt's step gives does not count as generated."""
    assert counts(run("--prompt=Hello", "--ignore_eos=true", *flags.split())) == expected


def test_the_programs_own_stop_token_stops(run, lapilli, tokenizer):
    """Only the program's metadata lists token 300."""
    for letter in "abcdefghijklmnopqrstuvwxyz":
        options = ["--tokenizer", tokenizer, "-p", letter, "-n", 100, "--temp", 0, "--ignore-eos", "--json"]
        tokens = json.loads(lapilli("run", tiny_llama("vulkan"), *options).stdout)["tokens"]
        stops = [id for id in tokens if id in [257, 264, 265, 300]]
        if stops[:1] == [300]:
            assert counts(run("--prompt", letter, "--num_bos=1", "--temperature=0")) == (2, tokens.index(300))
            return
    pytest.fail("no prompt leads to the token")


def test_prompt_file_and_the_tokenizer_beside_the_model(tmp_path):
    (tmp_path / "prompt").write_text("a\nb<|eot_id|>")
    model = tiny_llama("vulkan") / "model.pte"
    done = llama_main("--model_path", model, "--prompt_file", tmp_path / "prompt", "--max_new_tokens=1")
    assert done.stdout.startswith("a\nb<|eot_id|>") and counts(done) == (4, 0)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--prompt=" + "x" * CONTEXT, "--seq_len=-1"], "--max_context_length"),
        (["--prompt=Hello", "--seq_len=5"], "--seq_len"),
        (["--prompt="], "the prompt is empty"),
        (["--prompt=<|reserved_special_token_200|>"], "outside the model's vocabulary"),
        (["--temperature=warm"], "temperature"),
        (["--num_bos=-1"], "--num_bos"),
        (["--method_name=decode"], "forward"),
        (["--model_path=absent.pte"], "absent.pte"),
        (["--top_p=1"], "top_p"),
    ],
)
def test_refusals(run, flags, words):
    done = run(*flags, status=1)
    assert words in done.stderr and not done.stdout
