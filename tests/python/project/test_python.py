"""The Python package, over the shared library."""

import ctypes
import gc
import json
import os
import pickle
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import lapilli as package
import numpy as np
import pytest
from harness import BUILD, ROOT, tool
from lapilli import _errors, _hub, _model, _native, _program, _structs
from layered_model import layered
from mock_hub import REPO, Hub
from programs import arrays, export, mismatches, runs
from test_chat import TEMPLATE
from test_exec import assorted
from tiny_models import reference_greedy, tiny_model
from tokenizers import Tokenizer

pytestmark = pytest.mark.slow  # Python cannot load a library that was built with sanitizers

os.environ["LAPILLI_LIBRARY_DIR"] = str(BUILD / "lib")
EXACT = {"device": "cpu", "kernels": "reference", "threads": 1}
GREEDY = {"temperature": 0, "ignore_stop_tokens": True}


@pytest.fixture(scope="module")
def tiny():
    return tiny_model()


@pytest.fixture(scope="module")
def folder(tiny, tmp_path_factory):
    folder = tiny.write_hugging_face(tmp_path_factory.mktemp("python") / "modèle", shards=2)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


@pytest.fixture
def model(folder):
    with package.Model(folder, context_length=128, **EXACT) as model:
        yield model


def python(script, *arguments, **env):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    env = os.environ | {"PYTHONPATH": str(ROOT / "python")} | env
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def c_type(kind):
    """Enough to tell apart the types that are passed or stored in different ways."""
    names = {
        ctypes.c_bool: "bool",
        ctypes.c_float: "float",
        ctypes.c_double: "float",
        ctypes.c_char_p: "pointer",
        ctypes.c_void_p: "pointer",
    }
    return names.get(kind, "pointer" if issubclass(kind, ctypes._Pointer | ctypes.Array) else "integer")


def test_the_declarations_match_the_headers(tmp_path):
    """The compiler checks each field's place, size and kind, each constant, and each parameter."""
    classes = {"integer": "== 1", "pointer": "== 5", "float": "== 8"}
    facts = []
    for name, struct in vars(_structs).items():
        for field, kind in getattr(struct, "_fields_", []):
            member, place = f"(({name} *)0)->{field}", getattr(struct, field)
            facts += [f"offsetof({name}, {field}) == {place.offset}", f"sizeof({member}) == {place.size}"]
            if not issubclass(kind, ctypes.Structure):
                facts += [f"__builtin_classify_type({member}) {classes.get(c_type(kind), '< 5')}"]
    whole = ["lap_error", "lap_span", "lap_tokens", "lap_message", "lap_array", "lap_annotation"]
    whole += ["lap_asset", "lap_throughput"]
    facts += [f"sizeof({name}) == {ctypes.sizeof(getattr(_structs, name))}" for name in whole]
    statuses = ["ARGUMENT", "IO", "FORMAT", "UNSUPPORTED", "MEMORY", "DEVICE", "CONTEXT_FULL", "NO_TOKENIZER"]
    facts += [
        f"LAP_ERROR_{name} == {number}" for name, number in zip(statuses, _errors.BY_STATUS, strict=True)
    ]
    stops = {
        "TOKEN": "stop_token",
        "MAX_TOKENS": "max_tokens",
        "CONTEXT_FULL": "context_full",
        "TEXT": "stop_text",
    }
    facts += [f"LAP_STOP_{name} == {_model.STOPS.index(stop)}" for name, stop in stops.items()]
    for name, number in _program.DTYPES.items():
        facts += [f"LAP_DTYPE_{re.sub('(?<=u)int|(?<=i)nt|loat', '', name).upper()} == {number}"]

    headers = "".join(path.read_text() for path in (ROOT / "include" / "lapilli").glob("*.h"))
    for name, (result, *parameters) in _native.FUNCTIONS.items():
        declared = re.search(rf"LAP_API ([^;(]*?)lap_{name}\((.*?)\);", headers, re.DOTALL)
        kinds = [result, *parameters, *[ctypes.c_void_p] * (result is _native.STATUS)]
        texts = [declared[1] + "result", *(text for text in declared[2].split(",") if text != "void")]
        assert ("lap_status" in declared[1]) == (result is _native.STATUS)
        for kind, text in zip(kinds, texts, strict=True):
            assert ("*" in text) == (kind is not None and c_type(kind) == "pointer"), name
            facts += [f"sizeof({re.sub(r'[a-z_]+$', '', text)}) == {ctypes.sizeof(kind)}"] if kind else []
    lines = ["#include <lapilli/lapilli.h>", *(f'_Static_assert({fact}, "");' for fact in facts)]
    (tmp_path / "facts.c").write_text("\n".join(lines))
    tool("cc")("-fsyntax-only", "-I", ROOT / "include", tmp_path / "facts.c")
    assert len(facts) > 400


def test_assets_give_what_their_files_do(model, folder, tiny, tmp_path):
    def tokens(model):
        stream = model.generate([5, 6, 7], max_tokens=4, **GREEDY)
        return stream.read(), stream.tokens

    path = tiny.write_gguf(tmp_path / "model.gguf", ["F32"])
    (tmp_path / "archive").write_bytes(bytes(12) + path.read_bytes())
    words = [package.Asset("tokenizer.json", (folder / "tokenizer.json").read_bytes())]
    with open(tmp_path / "archive", "rb") as archive:
        sources = [archive.fileno(), bytearray(archive.read())]
        opened = [
            package.Model(package.Asset("model.gguf", sources.pop(), 12), tokenizer=words, **EXACT)
            for _ in "12"
        ]
    gc.collect()
    for each in opened:
        each.trim()
        assert tokens(each) == tokens(model)
    with pytest.raises(package.ArgumentError, match="its buffer has 4"):
        package.Model(package.Asset("model.gguf", b"GGUF", length=5))


def test_loading_is_told_of_and_an_idle_model_rests():
    loaded, notes = [], []
    with package.Model(
        layered(), threads=2, progress=lambda *told: loaded.append(told), log=notes.append
    ) as model:
        assert notes == model.notes != [] and loaded[-1][1] == loaded[-1][2] > 0
        loaded.clear()
        model.trim()
        gc.collect()
        speed = model.bench(prefill=8, decode=-1, repeats=1)
        assert loaded and speed.prefill > 0 and speed.decode == 0
        time.sleep(0.05)
        before = time.process_time()
        time.sleep(0.5)
        assert time.process_time() - before < 0.1  # no thread spins


def test_a_report(model):
    report = package.report(model, filter="argmax", device="cpu")
    assert report.ok and "| right |" in report.markdown and "modèle" not in report.markdown


def test_devices_and_the_version(lapilli):
    listed = json.loads(lapilli("devices", "--json").stdout)
    assert [(d.id, d.name, d.kind) for d in package.devices()] == [
        (d["id"], d["name"], d["kind"]) for d in listed
    ]
    assert lapilli("--version").stdout.split()[1] == package.version()


def test_tokenizing(folder):
    reference, text = Tokenizer.from_file(str(folder / "tokenizer.json")), "Ça\0 <|eot_id|>🙂"
    with package.Tokenizer(folder) as tokenizer:
        assert tokenizer.encode(text) == reference.encode(text).ids
        assert tokenizer.decode(tokenizer.encode(text, literal=True)) == text
        assert tokenizer.encode("", bos=False) == []
        prompt = tokenizer.prompt("Hi", variables={"note": "é"})
        assert prompt.text == "<s>é[user]Hi<|eot_id|>[assistant]"
        assert prompt.tokens == reference.encode(prompt.text, add_special_tokens=False).ids
    assert package.Tokenizer(folder, template="{{ messages[0].content | length }}").prompt("Hi").text == "2"
    with pytest.raises(package.FormatError, match="leaves out the user's message"):
        package.Tokenizer(folder, template="{{ messages | length }}").prompt("Hi")


def test_generating_equals_transformers(tiny, folder, device):
    with package.Model(folder, device=device, strict=True, kv_cache="f32") as model:
        stream = model.generate("Hello", max_tokens=12, **GREEDY)
        assert "".join(stream) == stream.text == model.tokenizer.decode(stream.tokens)
        assert stream.tokens == reference_greedy(tiny.reference, stream.prompt_tokens, 12)
        assert (stream.stop, model.device.id.split(":")[0]) == ("max_tokens", device)


def test_chatting_and_sampling_equal_the_command_line(lapilli, model, folder):
    words = [
        "--device",
        "cpu",
        "--kernels",
        "reference",
        "--json",
        "-n",
        30,
        "--seed",
        5,
        "--repeat-penalty",
        1.5,
    ]
    expected = json.loads(lapilli("chat", folder, "-p", "Hi", *words).stdout)
    stream = model.chat("Hi", max_tokens=30, seed=5, repeat_penalty=1.5)
    assert (stream.read(), stream.tokens, stream.stop) == (
        expected["text"],
        expected["tokens"],
        expected["stop"],
    )

    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]
    second = model.chat([*turns, turns[0]], max_tokens=1)
    second.read()
    assert second.reused_tokens >= len(stream.prompt_tokens)
    with pytest.warns(UserWarning, match="oldest 12 of 19 messages are left out") as warned:
        long = model.chat([*turns * 9, turns[0]], **GREEDY)
    assert warned[0].filename == __file__
    long.read()
    assert (long.stop, long.dropped_messages) == ("context_full", 12)  # 21 tokens, and 24 a turn
    assert len(long.tokens) >= 128 // 4


def test_sampling_follows_the_model_where_the_caller_is_silent(tiny, model, tmp_path):
    def tokens(model, **sampling):
        stream = model.generate(
            "Hello", **{"max_tokens": 20, "seed": 1, "ignore_stop_tokens": True} | sampling
        )
        stream.read()
        return stream.tokens

    own = {"temperature": 3, "top_k": 7, "top_p": 0.75, "min_p": 0.125}
    settings = {"do_sample": True, "repetition_penalty": 1.5, **own}
    (tiny.write_hugging_face(tmp_path) / "generation_config.json").write_text(json.dumps(settings))
    with package.Model(tmp_path, context_length=128, **EXACT) as opinionated:
        assert tokens(opinionated) == tokens(model, repeat_penalty=1.5, **own) != tokens(model)
        assert tokens(opinionated, top_k=2) == tokens(model, repeat_penalty=1.5, **own | {"top_k": 2})
    assert tokens(model, temperature=9, top_p=0) == tokens(model, temperature=0)
    seeds = [2**64 - 1, 2**64 - 2, 2**32 - 1]
    assert len({tuple(tokens(model, temperature=2, seed=seed)) for seed in seeds}) == 3


@pytest.mark.parametrize("settings", [{"temperature": 2}, {"top_k": 90}, {"repetition_penalty": 2}])
def test_the_models_sampling_is_completed_as_on_the_command_line(lapilli, tiny, settings, tmp_path):
    (tiny.write_hugging_face(tmp_path) / "generation_config.json").write_text(json.dumps(settings))
    words = ["--device", "cpu", "--kernels", "reference", "--json", "-n", 30, "--seed", 2**64 - 1]
    expected = json.loads(lapilli("run", tmp_path, "-p", "Hi", *words).stdout)
    with package.Model(tmp_path, **EXACT) as model:
        stream = model.generate("Hi", max_tokens=30, seed=2**64 - 1)
        assert (stream.read(), stream.tokens) == (expected["text"], expected["tokens"])


def test_stop_texts(model):
    text = model.generate("Hello", max_tokens=100, **GREEDY).read()
    word = re.search(r"[!-~]{2}", text[3:])[0]
    stream = model.generate("Hello", stop=["never", word], **GREEDY)
    assert (stream.read(), stream.stop) == (text[: text.index(word)], "stop_text")


def test_streams_may_be_interleaved_abandoned_and_used_by_threads(model):
    def start(prompt):
        return model.generate(prompt, max_tokens=20, seed=1, ignore_stop_tokens=True, presence_penalty=1)

    prompts = ["Hello", "Help", "x", "Hello"]
    alone = [start(prompt).read() for prompt in prompts]
    streams = list(map(start, prompts))
    next(start("abandoned"))
    gc.collect()
    while any(stream.stop is None for stream in streams):
        for stream in streams:
            next(stream, None)
    assert [stream.text for stream in streams] == alone
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda prompt: start(prompt).read(), prompts)) == alone


def test_closing(folder):
    stream = package.Model(folder, **EXACT).generate("Hello", max_tokens=9, **GREEDY)
    gc.collect()
    assert stream.read() and len(stream.tokens) == 9  # it keeps its model alive
    with package.Model(folder, context_length=100_000, **EXACT) as model, ThreadPoolExecutor(1) as pool:
        with model.generate("Hello") as closed:
            pass
        assert (list(closed), closed.stop) == ([], "interrupted")
        stream = model.generate("Hello", max_tokens=None, **GREEDY)
        reading = pool.submit(model.generate("Hello", max_tokens=None, **GREEDY).read)
        model.close()
    uses = [
        reading.result,
        stream.read,
        lambda: model.device,
        lambda: model.generate([1]),
        lambda: model.chat("a"),
    ]
    for use in uses:
        with pytest.raises(package.ArgumentError, match="closed"):
            use()
    with pytest.raises(TypeError, match="cannot be copied"):
        pickle.dumps(model)


def test_errors(tiny, model, folder, tmp_path):
    bare = package.Model(tiny.write_gguf(tmp_path / "bare.gguf"), **EXACT)
    assert bare.generate([1, 2], max_tokens=3, **GREEDY).read() == ""
    (tmp_path / "bad.gguf").write_bytes(b"GGUF\3\0\0\0")
    cases = [
        (package.FileError, "missing", lambda: package.Model(tmp_path / "missing")),
        (package.FormatError, "bad.gguf", lambda: package.Model(tmp_path / "bad.gguf")),
        (package.Error, "vulkan:99", lambda: package.Model(folder, device="vulkan:99")),
        (package.NoTokenizerError, "give one as `tokenizer`", lambda: bare.generate("a")),
        (package.ContextFullError, "room for 128", lambda: model.chat("a" * 200)),
        (package.ContextFullError, "128", lambda: model.generate("a" * 200)),
        (package.ArgumentError, "top-p", lambda: model.generate("a", top_p=2)),
        (package.ArgumentError, "cannot be 4294967297", lambda: model.generate("a", top_k=2**32 + 1)),
        (package.ArgumentError, "out of range", lambda: model.generate([2**32])),
        (package.ArgumentError, "outside the vocabulary", lambda: model.tokenizer.decode([-1])),
        (package.ArgumentError, "NUL", lambda: model.generate("a", stop="a\0b")),
        (package.ArgumentError, "'role' and 'content'", lambda: model.chat([{"role": "user"}])),
        (TypeError, "no option 'temp'", lambda: model.generate("a", temp=1)),
        (TypeError, "no option 'user'", lambda: package.Model(folder, user=1)),
    ]
    for kind, words, action in cases:
        with pytest.raises(kind, match=words):
            action()


INTERRUPTED = """
import os, signal, sys, threading, time, lapilli
assert not {"torch", "lapilli.executorch", "huggingface_hub"} & set(sys.modules)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
model = lapilli.Model(sys.argv[1], device="cpu", kernels="reference", context_length=400_000, threads=2)
expected = model.generate("Hello", max_tokens=8, temperature=0).read()
for prompt in ([1] * 399_000, [1]):  # each would take hours: the first to read, and the second to continue
    stream = model.generate(prompt, max_tokens=None, ignore_stop_tokens=True)
    try:
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        stream.read()
    except KeyboardInterrupt:
        print(model.generate("Hello", max_tokens=8, temperature=0).read() == expected)
sys.stdout.flush()
if not os.fork():
    try:
        model.generate("Hello")
    except lapilli.ArgumentError as error:
        model.close()
        print(error, flush=True)
    os._exit(0)
os.wait()
endless = model.generate([1], max_tokens=None, ignore_stop_tokens=True)
threading.Thread(target=endless.read, daemon=True).start()
"""


def test_ctrl_c_a_fork_and_an_exit_in_the_midst_of_work(folder):
    assert python(INTERRUPTED, folder).startswith("True\nTrue\na device's threads do not survive a fork")


def test_programs(device):
    folder = export("assorted", assorted)
    with package.Program(folder / "model.pte", device=device) as program:
        assert program.methods["bfloat"] == [package.Input("bfloat16", (2, 3))]
        results = {}
        for run in runs(folder):
            inputs = [np.asarray(array, order="F") for array in arrays(folder / run, "input")]
            results[run] = program.run(*inputs, method=run.split(".")[0])
        (rounded,) = program.run([[1.004, 1.0039, 1.01171875]] * 2, method="bfloat")
        assert rounded[:, 0].tolist() == [1.0078125, 1, 1.015625]
        with pytest.raises(package.ArgumentError, match="no method 'paste'"):
            program.run(method="paste")
        with pytest.raises(package.ArgumentError, match="complex"):
            program.run(np.zeros(2, complex))
    assert len(results) >= 6
    for run, outputs in results.items():
        assert mismatches(outputs, arrays(folder / run, "output")) == []
    with pytest.raises(package.ArgumentError, match="closed"):
        program.run()


def test_hub_names(folder, tmp_path):
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    hub = Hub(files | {"onnx/model.onnx": b"no", "a.gguf": b"no"})
    script = "import sys, lapilli; model = lapilli.Model(sys.argv[1], device='cpu')\n"
    script += "print(model.chat('Hi', max_tokens=5, seed=1).read())"
    env = {"HF_ENDPOINT": hub.urls[0], "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
    try:
        online = python(script, f"hf:{REPO}", **env)
    finally:
        hub.close()
    assert hub.downloaded() & set(hub.files) == set(files)
    assert online == python(script, f"hf:{REPO}", HF_HUB_OFFLINE="1", **env) != "\n"


def test_which_files_a_hub_name_stands_for():
    parts = [f"q4/m-0000{i}-of-00002.gguf" for i in (1, 2)]
    files = [*parts, "q4/mmproj.gguf", "m.gguf", "m.pte", "tokenizer.model"]
    assert _hub._choose("a/b", "q4", files, _hub.WEIGHTS) == parts[0]
    assert _hub._companions(parts[0], files) == set(parts)
    assert _hub._companions("m.pte", files) & set(files) == {"m.pte", "tokenizer.model"}
    with pytest.raises(package.ArgumentError, match="has 2 GGUF models"):
        _hub._choose("a/b", "", files, _hub.WEIGHTS)
    with pytest.raises(package.FileError, match="has no other"):
        _hub._choose("a/b", "other", files, _hub.WEIGHTS)


def test_a_saved_state_resumes_in_another_model(tiny, folder, model, tmp_path):
    state, prompt = tmp_path / "état", list(range(40))
    messages = [{"role": "user", "content": "a\0b 🌋"}, {"role": "assistant", "content": ""}]
    expected = reference_greedy(tiny.reference, prompt, 5)
    model.generate(prompt, max_tokens=1, **GREEDY).read()
    model.save_state(state, messages, variables={"note": 1})
    model.trim()
    model.save_state(tmp_path / "trimmed")

    with package.Model(folder, context_length=64, **EXACT) as other:

        def reused():
            stream = other.generate(prompt, max_tokens=5, **GREEDY)
            stream.read()
            assert stream.tokens == expected
            return stream.reused_tokens

        other.trim()
        assert other.load_state(state) == package.SavedState(prompt, messages, {"note": 1})
        assert reused() == 39
        assert other.load_state(tmp_path / "trimmed") == package.SavedState(prompt, [], None)
        assert reused() == 0
        for data in [state.read_bytes()[:-9], b""]:
            state.write_bytes(data)
            with pytest.raises(package.FormatError, match="état"):
                other.load_state(state)
        with pytest.raises(package.FileError):
            other.load_state(tmp_path / "none")
        with pytest.raises(package.FileError, match="not a saved state"):
            other.save_state(folder / "config.json")
        assert reused() == 39


def test_a_saved_state_follows_its_model_into_an_asset(tmp_path):
    path, prompt = layered() / "model.gguf", list(range(9))
    with package.Model(path, **EXACT) as model:
        model.generate(prompt, max_tokens=1).read()
        model.save_state(tmp_path / "state")
    with package.Model(package.Asset("other.gguf", path.read_bytes()), **EXACT) as model:
        assert model.load_state(tmp_path / "state").tokens == prompt
