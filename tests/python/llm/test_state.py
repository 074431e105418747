"""--state: a context that one process saves and another resumes, against transformers."""

import functools
import json
import shutil
import struct
from dataclasses import replace

import numpy as np
import pytest
import saved_states
import torch
from engine import TOLERANCE, distance
from families import CONFIGS, family_model
from harness import ROOT, costly
from llama_programs import SHAPE, tiny_llama
from saved_states import ROWS
from test_chat import TEMPLATE, answers
from test_opencl import POCL, on_pocl  # noqa: F401
from tiny_models import reference_greedy, tiny_model

TEXT = "Lapilli-are-the-small-stones-that-fall-from-the-air-in-an-eruption."
EXACT = ["--device", "cpu", "--kernels", "reference"]
GREEDY = ["--temp", 0, "--ignore-eos", "--threads", 1, "--json"]
SAMPLE = ROOT / "tests/data/state-1.bin"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    @functools.cache
    def write(name):
        model = tiny_model(**SHAPE) if name == "llama" else family_model(name)
        folder = model.write_hugging_face(tmp_path_factory.mktemp(name) / name)
        (folder / "chat_template.jinja").write_text(TEMPLATE)
        return model, folder

    return write


@pytest.fixture
def state(tmp_path):
    return tmp_path / "saved.state"


@pytest.fixture
def run(lapilli, state):
    def call(path, text, *options, count=0, state=state, **more):
        words = ["run", path, "-p", text, "-n", count, "--state", state, *GREEDY, *(options or EXACT)]
        done = lapilli(*words, **more)
        return done.stderr if done.returncode else json.loads(done.stdout)

    return call


@pytest.fixture
def chat(lapilli, written, state):
    def call(lines, *options, name="llama", state=state):
        words = ["chat", written(name)[1], "-n", 4, "--state", state, *GREEDY, *EXACT, *options]
        return answers(lapilli(*words, stdin=lines.encode()))

    return call


def assert_resumed(model, result, reused):
    assert result["reused_tokens"] == reused
    assert result["tokens"] == reference_greedy(model.reference, result["prompt_tokens"], 6)


def assert_cache_is_transformers(model, state, tolerance):
    """The last layer's rows depend on all the earlier layers' cache."""
    saved = saved_states.read(state)
    with torch.no_grad():
        layers = model.reference(torch.tensor([saved.tokens])).past_key_values.layers
    assert [record.slot for record in saved.records] == list(range(2 * len(layers)))
    for record in saved.records:
        expected = getattr(layers[record.slot // 2], ["keys", "values"][record.slot % 2])[0].transpose(0, 1)
        assert distance(record.numbers().reshape(len(expected), -1), expected.flatten(1).numpy()) < tolerance


@pytest.mark.parametrize(
    "name", ["llama", "gemma3", "lfm2", *costly(*sorted(CONFIGS.keys() - {"gemma3", "lfm2", "phi4-mini"}))]
)
def test_a_longer_prompt_computes_only_what_is_new(run, written, name):
    model, folder = written(name)
    first = run(folder, TEXT[:40])
    assert (first["reused_tokens"], first["tokens"]) == (0, [])
    assert_resumed(model, run(folder, TEXT, count=6), len(first["prompt_tokens"]))


def test_snapshots_come_along(run, written, state):
    model, folder = written("lfm2")
    run(folder, TEXT, count=400)
    positions = {record.position for record in saved_states.read(state).records if record.kind != ROWS}
    assert len(positions) == 17  # the bound, and the state itself
    assert_resumed(model, run(folder, TEXT, count=6), len(TEXT))
    assert_resumed(model, run(folder, TEXT + "?", *EXACT, "--ctx", 75, count=6), len(TEXT))
    run(folder, "?")
    run(folder, TEXT, *EXACT, "--batch", 10)
    assert_resumed(model, run(folder, TEXT[:45] + "!", *EXACT, "--ctx", 55, count=6), 41)


def test_prompts_that_differ_and_contexts_of_other_lengths(run, written):
    model, folder = written("llama")
    run(folder, TEXT, *EXACT, "--ctx", 600, count=6)
    assert_resumed(model, run(folder, TEXT, count=6), len(TEXT))
    assert_resumed(model, run(folder, TEXT[:20] + "!!", *EXACT, "--ctx", 32, count=6), 21)
    assert_resumed(model, run(folder, "?", count=6), 1)


@pytest.mark.parametrize("second", ["f32", "f16", "q8"])
@pytest.mark.parametrize("first", ["f32", "f16", "q8"])
def test_cache_types(run, written, state, first, second):
    model, folder = written("llama")
    run(folder, TEXT[:40], *EXACT, "--kv-cache", first)
    assert run(folder, TEXT, *EXACT, "--kv-cache", second)["reused_tokens"] == 41
    coarsest = max({"f32": TOLERANCE["reference"], "f16": 2e-3, "q8": 3e-2}[kind] for kind in [first, second])
    assert_cache_is_transformers(model, state, coarsest)


def test_the_saved_rows_are_the_ones_in_use(run, written, state):
    model, folder = written("llama")
    run(folder, TEXT[:40])
    saved = saved_states.read(state)
    replace(saved, records=[replace(r, data=bytes(len(r.data))) for r in saved.records]).write(state)
    result = run(folder, TEXT, count=6)
    assert result["tokens"] != reference_greedy(model.reference, result["prompt_tokens"], 6)


@pytest.mark.slow
def test_a_cache_of_several_pieces(run, tmp_path, state):
    """Rows are copied 4 MiB at a time."""
    model = tiny_model(hidden_size=64, num_attention_heads=16, num_key_value_heads=16, head_dim=128)
    folder, options = model.write_hugging_face(tmp_path / "wide"), ["--device", "cpu", "--kv-cache", "f32"]
    run(folder, TEXT * 8, *options)
    assert run(folder, TEXT * 8 + "more", *options)["reused_tokens"] == len(TEXT) * 8 + 1
    assert_cache_is_transformers(model, state, TOLERANCE["default"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama", "lfm2", *costly("gemma3")])
@pytest.mark.parametrize("gpu", ["vulkan", *costly("vulkan --limits pi4", "opencl")])
def test_from_the_cpu_to_a_gpu_and_back(run, written, state, request, name, gpu):
    request.getfixturevalue("on_pocl" if gpu == "opencl" else "vulkan")
    model, folder = written(name)
    run(folder, TEXT[:20])
    there = run(folder, TEXT[:40], "--device", *gpu.split(), env=POCL if gpu == "opencl" else {})
    assert (there["reused_tokens"], there["fallback_nodes"]) == (21, 0)
    if name == "llama":
        assert_cache_is_transformers(model, state, TOLERANCE["default"])
    assert_resumed(model, run(folder, TEXT, count=6), 41)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["vulkan", *costly("portable", "xnnpack", "plain-cache", "no-cache")])
def test_a_program(run, written, name):
    run(tiny_llama(name), TEXT[:15], "--device", "cpu")
    result = run(tiny_llama(name), TEXT[:22], count=6)
    assert_resumed(written("llama")[0], result, 0 if name.endswith("cache") else 16)


def test_rows_of_another_rope_are_computed_again(run, written):
    """LongRoPE takes other frequencies in a context above 64 tokens."""
    model, folder = written("phi4-mini")
    run(folder, TEXT[:40], *EXACT, "--ctx", 64)
    result = run(folder, TEXT, *EXACT, "--ctx", 128, count=6)
    assert_resumed(model, result, 0)
    assert "computed again" in result["notes"][0]
    assert_resumed(model, run(folder, TEXT, *EXACT, "--ctx", 256, count=6), len(TEXT))


def cut(record, first, end):
    width = len(record.data) // record.rows
    return replace(record, position=first, rows=end - first, data=record.data[first * width : end * width])


@pytest.mark.parametrize(
    ("change", "reused"),
    [
        (lambda records: [], 0),
        (lambda records: records[1:], 0),
        (lambda records: [cut(records[0], 32, 41), *records[1:]], 0),
        (lambda records: [replace(records[0], type=9), *records[1:]], 0),
        (lambda records: [replace(records[0], heads=1, size=64), *records[1:]], 0),
        (lambda records: [cut(records[0], 0, 30), *records[1:]], 30),
        (lambda records: [replace(records[0], kind=9), *reversed(records)], 41),
    ],
)
def test_records_that_a_later_release_may_write(run, written, state, change, reused):
    model, folder = written("llama")
    run(folder, TEXT[:40])
    saved = saved_states.read(state)
    replace(saved, records=change(saved.records)).write(state)
    assert_resumed(model, run(folder, TEXT, count=6), reused)


def test_the_file_is_private_and_replaced_whole(run, written, state):
    state.touch()
    state.chmod(0o666)
    run(written("llama")[1], TEXT[:9])
    before = state.read_bytes()
    with state.open("rb") as old:
        run(written("llama")[1], TEXT)
        assert old.read() == before != state.read_bytes()
    assert state.stat().st_mode & 0o777 == 0o600 and list(state.parent.iterdir()) == [state]


@pytest.mark.parametrize("hidden", [192, 6000], ids=["read whole", "sampled"])
def test_a_model_is_known_by_its_weights(run, tmp_path, state, hidden):
    model = tiny_model(**SHAPE | {"intermediate_size": hidden})
    folder = model.write_hugging_face(tmp_path / "original")
    run(folder, TEXT)
    weights = (folder / "model.safetensors").read_bytes()
    assert saved_states.read(state).model[:2] == saved_states.fingerprint(weights)
    assert run(folder.rename(tmp_path / "moved"), TEXT)["reused_tokens"] == len(TEXT)
    before = state.read_bytes()
    model.weights["model.layers.1.self_attn.k_proj.weight"] *= 1.001
    said = run(model.write_hugging_face(tmp_path / "tuned"), TEXT, status=1)
    assert "another model, moved" in said and "tuned" in said and state.read_bytes() == before


def test_other_settings_beside_the_same_weights(run, tmp_path):
    run(tiny_model().write_hugging_face(tmp_path / "model"), TEXT)
    other = tiny_model(rope_theta=500.0)
    assert_resumed(other, run(other.write_hugging_face(tmp_path / "other"), TEXT, count=6), 0)


def test_wrong_files_are_refused_and_left_alone(run, written, state):
    folder = written("llama")[1]
    run(folder, TEXT)
    good, saved = state.read_bytes(), saved_states.read(state)

    def sealed(**changes):
        replace(saved, **changes).write(state)
        return state.read_bytes()

    first = saved.records[0]
    for data, words in [
        (b"Dear diary, today I", "it holds text, not a saved state"),
        (bytes(100), "it holds other data, not a saved state"),
        (good[:10], "cut short"),
        (good[:-1], "cut short"),
        (good + b"\0", "past its end"),
        (good[:999] + bytes([good[999] ^ 1]) + good[1000:], "checksum"),
        (sealed(version=2), "version 2"),
        (sealed(tokens=[-1, *saved.tokens]), "token id -1"),
        (sealed(tokens=saved.tokens[:5]), "do not fit"),
        (sealed(dropped=1), "do not fit"),
        (sealed(records=[replace(first, heads=2**32 - 1, size=2**32 - 1)]), "do not fit"),
        (sealed(messages=[("user", "")] * 65537), "at most 65536 messages"),
    ]:
        state.write_bytes(data)
        said = run(folder, TEXT, status=1)
        assert words in said and str(state) in said and state.read_bytes() == data
    assert "does not exist" in run(folder, TEXT, state=state.parent / "none/state", status=1)
    assert "a folder" in run(folder, TEXT, state=state.parent, status=1)


@pytest.mark.parametrize("name", ["llama", "lfm2"])
def test_a_chat_goes_on(chat, tmp_path, name):
    options = ["--system", "Be brief.", "--variables", '{"note": "N"}']
    whole = chat("One\nTwo\nThree\n", *options, name=name, state=tmp_path / "whole")
    parts = chat("One\n", *options, name=name) + chat("Two\n", name=name) + chat("", "-p", "Three", name=name)
    for key in ["prompt_tokens", "tokens", "reused_tokens"]:
        assert [answer[key] for answer in parts] == [answer[key] for answer in whole]
    assert parts[2]["reused_tokens"] >= len(parts[1]["prompt_tokens"]) - 1


def test_a_chats_file_follows_its_commands(chat, run, written, state):
    (answer,) = chat("A secret\n/set system Whisper.\n", "--system", "Shout.")
    messages = [("system", "Whisper."), ("user", "A secret"), ("assistant", answer["text"])]
    assert saved_states.read(state).messages == messages
    run(written("llama")[1], TEXT)
    assert saved_states.read(state).messages == messages
    chat("/clear\n", "--system", "Sing.")
    saved = saved_states.read(state)
    assert (saved.messages, saved.tokens, saved.records) == ([("system", "Sing.")], [], [])


def test_a_chat_in_a_shorter_context_forgets_its_oldest_turns(chat):
    chat(f"{TEXT}\n{TEXT}\n")
    assert chat("Short\n", "--ctx", 64)[0]["dropped_messages"] == 4


def write_sample_model(folder):
    """An LFM2 whose bytes depend on no library's release."""
    model = family_model("lfm2", hidden_size=32, num_hidden_layers=2, full_attn_idxs=[1], pad_token_id=0)
    header, data = {}, b""
    for name, weight in sorted(model.weights.items()):
        steps = np.arange(len(data), len(data) + weight.numel(), dtype=np.int64)
        numbers = np.float32(steps * steps % 8191 - 4095) / 16384 + np.float32(weight.dim() == 1)
        weight.copy_(torch.from_numpy(numbers).view_as(weight))
        span = [len(data), len(data := data + numbers.tobytes())]
        header[name] = {"dtype": "F32", "shape": list(weight.shape), "data_offsets": span}
    text = json.dumps(header).ljust(4088).encode()
    model.write_hugging_face(folder)
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return model


def test_the_sample_of_version_1(lapilli, tmp_path, state):
    """`chat -p Hi -n 1 --system Hm` wrote it. Never write it again: it stands for users' files."""
    model = write_sample_model(tmp_path / "sample")
    saved = saved_states.read(shutil.copy(SAMPLE, state))
    words = ["chat", tmp_path / "sample", "-p", "More", "-n", 6, "--state", state, *GREEDY, *EXACT]
    assert_resumed(model, json.loads(lapilli(*words).stdout), len(saved.tokens))
    after = saved_states.read(state)
    assert after.messages[:4] == [("system", "Hm"), ("user", "Hi"), saved.messages[2], ("user", "More")]
    assert [r.rows for r in saved.records if r.kind == ROWS] == [len(saved.tokens)] * 2


def test_fuzzing(program):
    assert program("fuzz_state")("-runs=5000", SAMPLE).stdout == "5001 inputs\n"
