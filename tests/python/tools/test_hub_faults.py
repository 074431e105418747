"""Downloads when something goes wrong, by the command line and by the Python package alike."""

import email.utils
import io
import itertools
import json
import re
import shutil
import sys
import threading
import time

import pytest
import test_hub
from harness import BUILD, ROOT, runner, tool
from huggingface_hub import hf_hub_download, scan_cache_dir
from mock_hub import REPO
from test_hub import AT_ONCE, NAME, OFFLINE, SMALL, WEIGHTS, blob, on_hub, on_weights

forms, hub, load = test_hub.forms, test_hub.hub, test_hub.load

RESOLVE = """
import sys
from lapilli import Error, _hub
try:
    print(_hub.resolve(sys.argv[2], _hub.TOKENIZERS if sys.argv[1] == "tokenize" else _hub.WEIGHTS))
except Error as error:
    sys.exit(str(error))
"""
# Python cannot load a library that was built with sanitizers.
PYTHON = pytest.param("python", marks=pytest.mark.slow)
PYTHON_IF_FULL = pytest.param("python", marks=[pytest.mark.slow, pytest.mark.full])
both = pytest.mark.parametrize("get", ["cli", PYTHON], indirect=True)
both_if_full = pytest.mark.parametrize("get", ["cli", PYTHON_IF_FULL], indirect=True)


@pytest.fixture
def get(request, lapilli):
    """Asks for a model, or for its tokenizer alone, and gives what was said on stderr."""

    def run(command="plan", name=NAME, status=0, env=None, timeout=60):
        if request.param == "cli":
            words = ["-p", ""] if command == "tokenize" else ["--device", "cpu"]
            return lapilli(command, name, *words, status=status, env=env, timeout=timeout).stderr
        env = {"PYTHONPATH": str(ROOT / "python"), "LAPILLI_LIBRARY_DIR": str(BUILD / "lib"), **(env or {})}
        return runner(sys.executable)(
            "-c", RESOLVE, command, name, status=status, env=env, timeout=timeout
        ).stderr

    return run


def damaged(data):
    return data[:-2] + bytes([data[-2] ^ 1]) + data[-1:]


def cached(hub, file):
    with open(hf_hub_download(REPO, file, cache_dir=hub.cache, local_files_only=True), "rb") as found:
        return found.read()


def damage(hub, file, times):
    count = itertools.count()

    def interfere(handler, request):
        ours = request.file == file and request.method == "GET" and "/moved/" in handler.path
        if ours := ours and next(count) < times:
            handler.reply(200, damaged(hub.files[file]))
        return ours

    hub.interfere = interfere


def move_main(hub):
    hub.commit = "2" * 40
    hub.files[WEIGHTS] = damaged(hub.files[WEIGHTS])  # new weights, which have their own hash


@both
@pytest.mark.parametrize("file", [WEIGHTS, "config.json"])
def test_damaged_bytes_never_enter_the_cache(hub, get, file):
    damage(hub, file, times=3)
    assert f"{file} was downloaded twice, and did not match its hash" in get(status=1)
    assert damaged(hub.files[file]) not in [
        path.read_bytes() for path in hub.cache.rglob("*") if path.is_file()
    ]
    get()  # its first try is damaged too
    assert cached(hub, file) == hub.files[file]


@pytest.mark.parametrize("whole", [False, True])
def test_a_resumed_download_is_checked_from_its_start(hub, load, whole):
    blob(hub).parent.mkdir(parents=True)
    blob(hub, ".incomplete").write_bytes(bytes(len(hub.files[WEIGHTS]) if whole else 1000))
    load()
    assert cached(hub, WEIGHTS) == hub.files[WEIGHTS]


@both_if_full
def test_a_damaged_blob_from_another_program_is_replaced(hub, get):
    blob(hub).parent.mkdir(parents=True)
    blob(hub).write_bytes(damaged(hub.files[WEIGHTS]))
    get()
    assert cached(hub, WEIGHTS) == hub.files[WEIGHTS]


@both_if_full
def test_a_file_without_a_hash_is_refused(hub, get):
    on_hub(hub, WEIGHTS, 200, hub.files[WEIGHTS], {"ETag": '"5f3a-1b2c"', "X-Repo-Commit": hub.commit})
    assert "SHA-256" in get(status=1)
    assert WEIGHTS not in hub.downloaded()


@both
def test_a_moved_main_leaves_the_cached_model_usable(hub, get):
    get()
    old = hub.files[WEIGHTS]
    move_main(hub)
    get("tokenize")
    on_hub(hub, WEIGHTS, 404)
    get(status=1)
    assert cached(hub, WEIGHTS) == old
    assert not get(env=OFFLINE)
    hub.interfere = lambda handler, request: False
    get()
    assert cached(hub, WEIGHTS) == hub.files[WEIGHTS]


@both_if_full
def test_a_tokenizer_alone_follows_main(hub, get):
    get("tokenize")
    move_main(hub)
    get("tokenize")
    assert (hub.folder / "refs/main").read_text() == hub.commit


@both_if_full
@pytest.mark.parametrize("form", ["sharded", "split"])
def test_an_earlier_commit_serves_when_another_program_got_part_of_the_latest(hub, get, forms, form):
    hub.files = dict(forms[form])
    get()
    hub.commit = "2" * 40
    for file in hub.files:
        if "-00003-of" not in file:
            hf_hub_download(REPO, file, cache_dir=hub.cache, endpoint=hub.urls[0], token=False)
    assert "1" * 40 in get(env=OFFLINE)
    (hub.folder / "refs/untrained").write_text("1" * 40)  # another branch is another model
    assert "-00003-of-00003" in get(env=OFFLINE, status=1)


@both
def test_a_cached_model_does_not_wait_for_a_silent_network(hub, get):
    get()
    get(
        env={"HF_ENDPOINT": hub.silent_url, "HF_HUB_ETAG_TIMEOUT": "600", "HF_HUB_DOWNLOAD_TIMEOUT": "600"},
        timeout=15,
    )


def test_a_cached_model_does_not_wait_for_a_busy_hub(hub, load):
    load()
    hub.requests.clear()
    on_hub(hub, None, 503)
    assert "used the cached" in load()
    assert len(hub.requests) == 1


def preloaded(tmp_path, source):
    (tmp_path / "shim.c").write_text(f"#include <errno.h>\n#include <unistd.h>\n{source}")
    tool("cc")("-shared", "-fPIC", "-o", tmp_path / "shim.so", tmp_path / "shim.c")
    return {"LD_PRELOAD": str(tmp_path / "shim.so")}


@pytest.mark.slow  # a sanitizer must be the first library
@both_if_full
def test_a_cached_model_does_not_wait_for_a_silent_name_server(hub, get, tmp_path):
    get()
    env = preloaded(tmp_path, "int getaddrinfo() { for (;;) pause(); }")
    get(env=env | {"HF_ENDPOINT": "http://hub.invalid", "HF_HUB_ETAG_TIMEOUT": "1"}, timeout=15)


@both
def test_a_busy_hub_is_asked_again(hub, get):
    """Every kind of request fails at first: the list, a file's description, and its bytes."""
    seen, statuses = set(), itertools.cycle([429, 503, 500, 502])

    def interfere(handler, request):
        kind = request.file, request.method, request.at_hub
        if first := request.file in (None, WEIGHTS) and kind not in seen:
            seen.add(kind)
            handler.reply(next(statuses), b"", AT_ONCE)
        return first

    hub.interfere = interfere
    get()
    assert len(seen) >= 3 and cached(hub, WEIGHTS) == hub.files[WEIGHTS]


def test_retries_are_bounded(hub, load):
    on_hub(hub, None, 429, b"", AT_ONCE)
    assert "too many requests" in load(status=1)
    assert len(hub.requests) == 5
    in_a_day = email.utils.formatdate(time.time() + 86400, usegmt=True)
    for header in [{"Retry-After": 86000}, {"Retry-After": in_a_day}, {"RateLimit": '"api";r=0;t=86000'}]:
        hub.requests.clear()
        on_hub(hub, None, 429, b"", header)
        assert re.search(r"try again in 86\d\d\d seconds", load(status=1))
        assert len(hub.requests) == 1


def test_retries_back_off_and_wait_as_long_as_asked(hub, load):
    times, answers = [], [{"Retry-After": 1}, {}]

    def interfere(handler, request):
        times.append(time.monotonic())
        if busy := bool(answers):
            handler.reply(503, b"", answers.pop(0))
        return busy

    hub.interfere = interfere
    load()
    assert times[1] - times[0] >= 1 and times[2] - times[1] >= 0.5


def test_dropped_transfers_go_on_while_they_get_further(hub, load):
    starts, listings = [], itertools.count()

    def drop(handler, data, start):
        starts.append(start)
        headers = {"Content-Length": len(data) - start, "Content-Range": f"bytes {start}-/{len(data)}"}
        if len(starts) > 1:  # the first gets no answer at all
            handler.reply(206, data[start : start + len(data) // 6 + 1], headers)

    on_weights(hub, drop)
    weights = hub.interfere

    def interfere(handler, request):
        if cut := request.file is None and next(listings) == 0:
            handler.reply(200, b'{"sha": ', {"Content-Length": 100})
        return cut or weights(handler, request)

    hub.interfere = interfere
    load()
    assert len(starts) == 7 and cached(hub, WEIGHTS) == hub.files[WEIGHTS]


def test_a_stalled_transfer_is_tried_again(hub, load):
    over, tries = threading.Event(), itertools.count()
    on_weights(hub, lambda handler, data, start: handler.reply(200, data) if next(tries) else over.wait(120))
    load(env={"HF_HUB_DOWNLOAD_TIMEOUT": "1"})
    over.set()
    assert next(tries) == 2


@both_if_full
def test_the_variables_that_keep_things_at_home(hub, get):
    assert "not in the cache" in get(env={"TRANSFORMERS_OFFLINE": "true"}, status=1)
    assert not hub.requests
    hub.cache.parent.mkdir(exist_ok=True)
    (hub.cache.parent / "token").write_text("saved")
    get(env={"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "TRANSFORMERS_OFFLINE": "1", "HF_HUB_OFFLINE": "0"})
    get(env={"HF_HUB_DISABLE_IMPLICIT_TOKEN": "YES", "HF_TOKEN": "given"})
    assert {request.token for request in hub.requests} == {None}


@pytest.mark.slow
@both
def test_a_file_system_without_links(hub, get, tmp_path):
    get(env=preloaded(tmp_path, "int symlink(const char *to, const char *at) { return errno = EPERM, -1; }"))
    assert not [path for path in hub.cache.rglob("*") if path.is_symlink()]
    assert not list((hub.folder / "blobs").iterdir())  # one copy
    assert cached(hub, WEIGHTS) == hub.files[WEIGHTS] and not scan_cache_dir(hub.cache).warnings
    get(env=OFFLINE)


@both_if_full
def test_turning_links_off_leaves_the_old_ones_whole(hub, get):
    get()
    hub.commit = "2" * 40
    hub.requests.clear()
    get(env={"HF_HUB_DISABLE_SYMLINKS": "1"})
    old, new = (hub.folder / "snapshots" / (digit * 40) / WEIGHTS for digit in "12")
    assert old.read_bytes() == new.read_bytes() and not new.is_symlink() and not hub.downloaded()


@both
def test_an_unsupported_folder_is_refused_before_its_weights(hub, get):
    hub.files["config.json"] = json.dumps(
        json.loads(hub.files["config.json"]) | {"model_type": "mamba"}
    ).encode()
    assert re.search(f"{REPO}/config.json: .*mamba", get(status=1))
    get("tokenize")
    assert hub.downloaded() == SMALL


@both
def test_an_unsupported_gguf_is_refused_by_its_header(hub, get, forms):
    hub.files = {name: data.replace(b"llama", b"mamba") for name, data in forms["split"].items()}
    first = min(hub.files)
    size = len(hub.files[first])
    assert size > 64 << 10

    def interfere(handler, request):  # the file's end never comes
        if not request.at_hub:
            handler.reply(200, hub.files[first][:-1], {"Content-Length": size})
        return not request.at_hub

    hub.interfere = interfere
    assert re.search(f"{first}: .*mamba", get(status=1))
    assert hub.downloaded() == {first} and not list(hub.folder.glob("blobs/*"))


def files_that_the_loaders_read():
    """Found in their source, so that a new one cannot be forgotten."""
    source = "".join(
        path.read_text() for part in ["model", "text", "format"] for path in ROOT.glob(f"src/{part}/**/*.c")
    )
    return set(re.findall(r'"([a-z_]+\.(?:json|jinja|txt)|tokenizer\.\w+)"', source))


@both
def test_every_file_that_the_loaders_read_is_fetched(hub, get):
    names = files_that_the_loaders_read() | {"adapter_config.json", "added_tokens.json"}
    assert {"chat_template.jinja", "generation_config.json"} < names
    hub.files = {name: json.dumps({"name": name}).encode() for name in names} | hub.files
    get(status=(0, 1))
    assert hub.downloaded() == {WEIGHTS, *names}


def test_a_model_with_an_adapter_is_not_run_without_it(hub, load):
    hub.files |= {"adapter_config.json": b'{"peft_type": "LORA"}', "adapter_model.safetensors": b"unused"}
    assert "adapter" in load(status=1)


@both_if_full
def test_a_tokenizer_above_a_meta_checkpoint_is_fetched(hub, get, forms):
    get(name=f"{NAME}/original")
    assert hub.downloaded() == SMALL | set(forms["meta"])


@both_if_full
@pytest.mark.parametrize("form", ["whole", "sharded"])
def test_pytorchs_weights_are_fetched_where_there_are_no_others(hub, get, forms, form):
    import safetensors.torch
    import torch

    def renamed(text):
        return re.sub(r"model([-\w]*)\.safetensors", r"pytorch_model\1.bin", text)

    def converted(name, data):
        if not name.endswith(".safetensors"):
            return renamed(data.decode()).encode()
        torch.save(safetensors.torch.load(data), file := io.BytesIO())
        return file.getvalue()

    needed = {renamed(name): converted(name, data) for name, data in forms[form].items()}
    hub.files = needed | {"training_args.bin": b"unused"}
    get()
    assert hub.downloaded() == set(needed)
    shutil.rmtree(hub.cache)
    hub.requests.clear()
    hub.files |= forms["whole"]
    get()
    assert hub.downloaded() == set(forms["whole"])
