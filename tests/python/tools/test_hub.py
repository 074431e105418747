"""hf:ORG/REPO[/FILE], against a hub on loopback, with huggingface_hub as the judge of the cache's layout."""

import fcntl
import json
import os
import pty
import re
import shutil
import subprocess
import threading

import pytest
from harness import runner
from huggingface_hub import hf_hub_download, scan_cache_dir
from mock_hub import REPO, Hub
from tiny_models import tiny_model

NAME = f"hf:{REPO}"
WEIGHTS = "model.safetensors"
SMALL = {"config.json", "tokenizer.json", "tokenizer_config.json"}
CLUTTER = dict.fromkeys(["README.md", "onnx/model.onnx", "onnx/config.json", "pytorch_model.bin"], b"unused")
AT_ONCE = {"Retry-After": 0}
OFFLINE = {"HF_HUB_OFFLINE": "1"}


def contents(folder, prefix=""):
    return {prefix + path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    """The files of one model, in each form that repositories have."""
    model, root = tiny_model(), tmp_path_factory.mktemp("forms")
    return {
        "whole": contents(model.write_hugging_face(root / "whole")),
        "sharded": contents(model.write_hugging_face(root / "sharded", shards=3)),
        "meta": contents(model.write_meta(root / "meta"), "original/"),
        "gguf": contents(model.write_gguf(root / "gguf" / "tiny é#1.gguf").parent),
        "split": contents(model.write_gguf(root / "split" / "tiny.gguf", parts=3).parent, "F32/"),
    }


@pytest.fixture
def hub(forms, tmp_path, monkeypatch):
    hub = Hub({**forms["whole"], **forms["meta"], **CLUTTER})
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", hub.urls[0] + "/")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home é"))
    hub.cache = tmp_path / "home é" / "hub"
    hub.folder = hub.cache / f"models--{REPO.replace('/', '--')}"
    yield hub
    hub.close()


@pytest.fixture
def load(lapilli):
    """Opens a model in full, and gives what was said on stderr, which for a failure must be one line."""

    def open_model(name=NAME, status=0, env=None):
        done = lapilli("plan", name, "--device", "cpu", status=status, env=env, timeout=60)
        assert status == 0 or re.fullmatch(r"lapilli: [^\n]+\n", done.stderr)
        return done.stderr

    return open_model


def on_weights(hub, answer):
    """Lets `answer(handler, data, start)` serve the bytes of the weights."""

    def interfere(handler, request):
        ours = request.file == WEIGHTS and not request.at_hub
        if ours:
            answer(handler, hub.files[WEIGHTS], request.start)
        return ours

    hub.interfere = interfere


def on_hub(hub, file, *answer):
    """Gives one answer to every request for a file, or for the list of files if that is None."""

    def interfere(handler, request):
        if request.file == file:
            handler.reply(*answer)
        return request.file == file

    hub.interfere = interfere


def blob(hub, suffix=""):
    return hub.folder / "blobs" / (hub.etag(WEIGHTS) + suffix)


def test_only_the_needed_files_are_downloaded_and_only_once(lapilli, hub):
    arguments = ["run", NAME, "-p", "Hi", "-n", 4, "--temp", 0, "--device", "cpu"]
    first = lapilli(*arguments)
    assert hub.downloaded() == {WEIGHTS, *SMALL}
    assert first.stderr.splitlines()[-1].startswith("device: ") and "download" not in first.stderr
    hub.requests.clear()
    assert lapilli(*arguments).stdout == first.stdout
    assert [request.file for request in hub.requests] == [None]


@pytest.mark.parametrize("file", ["", "/", "/tokenizer.json", f"/{WEIGHTS}"])
def test_tokenize_leaves_the_weights(lapilli, hub, file):
    assert json.loads(lapilli("tokenize", NAME + file, "-p", "").stdout) == [256]
    assert hub.downloaded() == SMALL


def test_the_tokenizer_option_downloads_too(lapilli, hub, forms, tmp_path):
    (tmp_path / "bare.gguf").write_bytes(*forms["gguf"].values())
    lapilli("run", tmp_path / "bare.gguf", "--tokenizer", NAME, "-p", "Hi", "-n", 1, "--device", "cpu")
    assert hub.downloaded() == SMALL


@pytest.mark.parametrize(
    ("form", "file"),
    [
        ("whole", f"/{WEIGHTS}"),
        ("whole", "/config.json"),
        ("sharded", ""),
        ("sharded", "/model-00002-of-00003.safetensors"),
        ("meta", "/original"),
        ("meta", "/original/consolidated.00.pth"),
        ("gguf", ""),
        ("split", ""),
        ("split", "/F32/tiny-00002-of-00003.gguf"),
    ],
)
def test_a_file_brings_its_companions(hub, load, forms, form, file):
    unused = ["consolidated.safetensors", "model-00001-of-00002.safetensors", "mmproj-f16.gguf"]
    hub.files = {**forms[form], **CLUTTER, **dict.fromkeys(unused, b"unused")}
    load(NAME + file)
    assert hub.downloaded() == set(forms[form])
    load(NAME + file, env=OFFLINE)


def test_several_ggufs_are_listed(hub, load, forms):
    hub.files = {**forms["gguf"], **forms["split"]}
    message = load(status=1)
    assert (
        f"2 GGUF models; name one as {NAME}/FILE, from tiny é#1.gguf, F32/tiny-00001-of-00003.gguf" in message
    )
    assert not hub.downloaded()
    hub.files |= {f"model-{i}.gguf": b"unused" for i in range(500)}
    assert load(status=1).endswith(".gguf and others\n")
    load(f"{NAME}/tiny é#1.gguf")
    assert hub.downloaded() == set(forms["gguf"])


def test_what_a_repository_lacks(hub, load):
    assert f"{REPO} has no absent.gguf" in load(f"{NAME}/absent.gguf", status=1)
    hub.files = dict.fromkeys(["README.md", "onnx/model.onnx"], b"unused")
    assert "has no safetensors, PyTorch or GGUF model" in load(status=1)


def test_huggingface_hub_finds_our_files(hub, load):
    load()
    load(f"{NAME}/original")
    for file in hub.downloaded():
        with open(hf_hub_download(REPO, file, cache_dir=hub.cache, local_files_only=True), "rb") as cached:
            assert cached.read() == hub.files[file]
    scan = scan_cache_dir(hub.cache)
    assert (len(scan.repos), scan.warnings) == (1, [])
    assert os.readlink(hub.folder / "snapshots" / hub.commit / WEIGHTS) == f"../../blobs/{hub.etag(WEIGHTS)}"


def test_we_find_huggingface_hubs_files(hub, load):
    for file in [WEIGHTS, *SMALL]:
        hf_hub_download(REPO, file, cache_dir=hub.cache, endpoint=hub.urls[0], token=False)
    hub.requests.clear()
    load(env=OFFLINE)
    assert not hub.requests
    hub.commit = "2" * 40  # a new commit whose files have the same blobs
    load()
    assert not hub.downloaded()
    assert (hub.folder / "refs/main").read_text() == hub.commit


def test_where_the_cache_is(hub, load, tmp_path):
    for env, place in [
        ({"HF_HUB_CACHE": str(tmp_path / "own")}, "own"),
        ({"HF_HUB_CACHE": "$TOP/${PART}s$UNSET_", "TOP": str(tmp_path), "PART": "$PART"}, "$PARTs$UNSET_"),
        ({"HF_HOME": "~/elsewhere", "HOME": str(tmp_path)}, "elsewhere/hub"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": str(tmp_path / "xdg")}, "xdg/huggingface/hub"),
        ({"HF_HOME": "", "XDG_CACHE_HOME": "", "HOME": str(tmp_path)}, ".cache/huggingface/hub"),
    ]:
        load(env=env)
        assert (tmp_path / place / hub.folder.name / "refs/main").exists()
    (tmp_path / "file").touch()
    assert "cannot write" in load(env={"HF_HOME": str(tmp_path / "file")}, status=1)


def test_a_deleted_blob_is_downloaded_again(hub, load):
    load()
    blob(hub).unlink()
    load()
    assert blob(hub).read_bytes() == hub.files[WEIGHTS]


def test_offline(hub, load):
    assert "not in the cache, and HF_HUB_OFFLINE is set" in load(env=OFFLINE, status=1)
    assert not hub.requests
    load()
    assert "the cache has no original" in load(f"{NAME}/original", env=OFFLINE, status=1)


def test_the_cache_serves_when_the_hub_is_down(hub, load):
    load()
    hub.interfere = lambda handler, request: True  # hangs up
    assert f"used the cached {REPO}" in load()
    shutil.rmtree(hub.cache)
    assert "check the network" in load(env={"HF_ENDPOINT": hub.closed_url}, status=1)


def test_the_token_goes_to_the_hub_alone(hub, load):
    hub.cache.parent.mkdir()
    (hub.cache.parent / "token").write_text("saved\n")
    for env, token in [
        ({}, "saved"),
        ({"HF_TOKEN": "given", "HUGGING_FACE_HUB_TOKEN": "older"}, "given"),
        ({"HUGGING_FACE_HUB_TOKEN": "older"}, "older"),
    ]:
        load(env=env)
        seen = {(request.at_hub, request.token) for request in hub.requests}
        assert seen == {(True, f"Bearer {token}"), (False, None)}
        hub.requests.clear()
        shutil.rmtree(hub.cache)
    assert "secret" not in load(env={"HF_TOKEN": "secret\r\nX-Other: 1"}, status=1)
    assert not hub.requests


@pytest.mark.parametrize("file", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("status", "advice"),
    [(401, "set HF_TOKEN"), (403, "terms"), (404, "not found"), (503, "try again later")],
)
def test_refusals(hub, load, file, status, advice):
    on_hub(hub, file, status, b"<html>No</html>", AT_ONCE)
    message = load(status=1)
    assert f"HTTP {status}" in message
    assert advice in message


@pytest.mark.parametrize(
    "name", ["hf:", "hf:org", "hf:org/", "hf:../x", "hf:org/..", "hf:a/b?c", "hf:a--b/c"]
)
def test_a_malformed_name(hub, load, name):
    assert "write hf:ORG/REPO" in load(name, status=1)
    assert not hub.requests


def test_a_page_in_place_of_the_list(hub, load):
    on_hub(hub, None, 200, b"<html>Sign in to this network</html>")
    assert "did not answer with the commit and files" in load(status=1)


def test_bad_redirects(hub, load, tmp_path):
    on_hub(hub, None, 302, b"", {"Location": f"/api/models/{REPO}/revision/main"})
    assert "redirected more than 10 times" in load(status=1)
    on_hub(hub, None, 302, b"", {"Location": (tmp_path / "list.json").as_uri()})
    assert "unsafe address" in load(status=1)


def test_the_server_cannot_write_outside_the_cache(hub, load, forms, tmp_path):
    escape = "../../../../escaped"
    on_hub(hub, WEIGHTS, 200, hub.files[WEIGHTS], {"ETag": f'"{escape}"'})
    assert "no usable ETag" in load(status=1)
    hub.interfere = lambda handler, request: False
    hub.files = dict.fromkeys([f"{escape}.gguf", f"{tmp_path}/escaped.gguf"], *forms["gguf"].values())
    assert "has no files" in load(status=1)
    hub.files, hub.commit = forms["whole"], escape
    assert "did not answer with the commit" in load(status=1)
    assert not list(tmp_path.rglob("escaped*"))


def test_a_broken_download_resumes(hub, load):
    def drop(handler, data, start):
        if start:
            handler.reply(503, b"", AT_ONCE)
        else:
            handler.reply(200, data[:1000], {"Content-Length": len(data)})

    on_weights(hub, drop)
    load(status=1)
    assert not blob(hub).exists()
    assert not (hub.folder / "refs/main").exists()
    hub.interfere = lambda handler, request: False
    load()
    assert hub.requests[-1].start == 1000
    assert blob(hub).read_bytes() == hub.files[WEIGHTS]
    assert not blob(hub, ".incomplete").exists()


@pytest.mark.parametrize("held", [1000, 10**7])
def test_a_download_starts_again_if_it_cannot_resume(hub, load, held):
    blob(hub).parent.mkdir(parents=True)
    blob(hub, ".incomplete").write_bytes(bytes(held))
    on_weights(hub, lambda handler, data, start: handler.reply(200, data))
    load()
    assert blob(hub).read_bytes() == hub.files[WEIGHTS]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda handler, data, start: handler.reply(200, data[:-1]), "ended after"),
        (lambda handler, data, start: handler.reply(200, data + b"x"), "other bytes"),
        (
            lambda handler, data, start: handler.reply(206, data, {"Content-Range": "bytes 7-8/9"}),
            "other bytes",
        ),
    ],
)
def test_the_wrong_bytes_are_not_kept(hub, load, answer, cause):
    on_weights(hub, answer)
    assert cause in load(status=1)
    assert not blob(hub).exists()


@pytest.mark.slow
@pytest.mark.full
def test_a_stall_times_out(hub, load):
    over = threading.Event()
    on_weights(hub, lambda handler, data, start: over.wait(120))
    assert "Timeout" in load(env={"HF_HUB_DOWNLOAD_TIMEOUT": "1"}, status=1)
    over.set()


def test_the_lock_is_held_during_a_download(hub, load):
    refused = []

    def try_the_lock(handler, data, start):
        with open(hub.cache / ".locks" / hub.folder.name / f"{hub.etag(WEIGHTS)}.lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                refused.append(True)
        handler.reply(200, data)

    on_weights(hub, try_the_lock)
    load()
    assert refused == [True]


def shown_on_a_terminal(lapilli):
    screen, terminal = pty.openpty()
    command = [lapilli.path, "plan", NAME, "--device", "cpu"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True, timeout=60)
    os.write(terminal, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    return shown


def test_a_terminal_gets_a_progress_bar(lapilli, hub, monkeypatch):
    shown = shown_on_a_terminal(lapilli)
    assert b"model.safetensors [====================] 100% of " in shown
    assert shown.endswith(b"\r\033[Kend")
    shutil.rmtree(hub.cache)
    monkeypatch.setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    assert shown_on_a_terminal(lapilli) == b"end"


def test_libcurl_is_not_needed_to_start(lapilli):
    assert not re.search("curl|crypto", runner("ldd")(lapilli.path).stdout)
