"""--on, over a real sshd on loopback and a real adbd in a network of its own."""

import contextlib
import json
import os
import pty
import select
import shlex
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import adb_device
import networks
import plantings
import pytest
import spirv_faults
from harness import BUILD, runner
from layered_model import layered
from programs import check
from test_chat import TEMPLATE
from test_hub_faults import files_that_the_loaders_read
from tiny_models import tiny_model
from unpacked_programs import USR, unpacked

# The real adb, which $ADB runs, with the faults that no test can time. ADB_CUT is a shell pattern for a
# command's words, or for the script that it reads, whose output stops after ADB_CUT_AT bytes. It then exits
# with ADB_LOST: 0, as older releases do, or 255. ADB_DAMAGE spoils each file that is sent.
ADB = """#!/bin/sh
[ "$ADB_CUT$ADB_DAMAGE" ] || exec $ADB "$@"
for last; do :; done
if [ "$last" = sh ]; then script=$(cat); fi
case "${script:-$*}" in
${ADB_CUT:-none})
    printf '%s\\n' "$script" | $ADB "$@" | head -c "$ADB_CUT_AT"
    if [ "$3" = pull ]; then truncate -s "$ADB_CUT_AT" "$last"; fi
    exit "$ADB_LOST" ;;
*" push "*) $ADB "$@" && if [ "$ADB_DAMAGE" ]; then echo x >>"$last"; fi ;;
*) printf '%s\\n' "$script" | $ADB "$@" ;;
esac
"""
PYTORCH_SHARDS = [f"pytorch_model-0000{i}-of-00002.bin" for i in (1, 2)] + ["pytorch_model.bin.index.json"]
NASTY = 'it\'s "$HOME" `id` $(id) \\n \\ ; & | > * ? ! # @ é 日本\n\tEND\n-p\n'


def write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    """A folder with an ssh that knows the host "board"."""
    server, env = unpacked("sshd")
    folder = tmp_path_factory.mktemp("ssh")
    for name in ["host", "user"]:
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    # Accounts of its own: ours with no start-up files, and the one that sshd insists on when it runs as root.
    accounts = [f"tester:x:{os.getuid()}:{os.getgid()}::{folder}:/bin/sh", "sshd:x:65534:65534::/:/bin/false"]
    (folder / "passwd").write_text("\n".join([*accounts, ""]))
    env |= {"LD_PRELOAD": "libnss_wrapper.so", "NSS_WRAPPER_PASSWD": folder / "passwd"}
    env |= {"NSS_WRAPPER_GROUP": "/etc/group"}
    settings = [
        f"ListenAddress 127.0.0.1:{port}",
        f"HostKey {folder}/host",
        f"AuthorizedKeysFile {folder}/user.pub",
    ]
    settings += ["StrictModes no", "PidFile none", "PasswordAuthentication no"]
    for part in USR.glob("lib/openssh/sshd-*"):  # from OpenSSH 9.8 on, sshd is several programs
        settings.append(f"Sshd{part.name.removeprefix('sshd-').title()}Path {part}")
    (folder / "sshd_config").write_text("\n".join([*settings, ""]))
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    settings = [
        "HostName 127.0.0.1",
        "User tester",
        f"Port {port}",
        f"IdentityFile {folder}/user",
        f"UserKnownHostsFile {folder}/known",
    ]
    (folder / "config").write_text(
        "\n".join([*settings, "BatchMode yes", "KexAlgorithms curve25519-sha256", ""])
    )
    write_program(folder / "ssh", f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/config "$@"\n')
    with subprocess.Popen(
        [server, "-D", "-e", "-f", folder / "sshd_config"], env=env, stderr=subprocess.DEVNULL
    ) as process:
        while subprocess.run([folder / "ssh", "board", "true"], capture_output=True).returncode:
            if process.poll() is not None or (time.time() - (folder / "ssh").stat().st_mtime) > 30:
                process.kill()
                pytest.fail("sshd does not let this user in")
        yield folder
        process.terminate()


class Far:
    def __init__(self, where, programs, folder):
        self.where, self.folder = where, folder / "far"
        self.env = {"PATH": f"{programs}:{os.environ['PATH']}"}
        self.env["LAPILLI_REMOTE_FOLDER"] = str(self.folder)

    def __call__(self, *words, env=None, **options):
        done = runner(BUILD / "bin" / "lapilli")(
            *words, "--on", self.where, env=self.env | (env or {}), **options
        )
        assert not list(self.folder.glob("job-*"))
        return done


@pytest.fixture(scope="module")
def adbd():
    with adb_device.running() as words:
        yield words


def through(words, folder):
    write_program(folder / "adb", ADB)
    far = Far(f"adb:{adb_device.SERIAL}", folder, folder)
    far.env["ADB"] = words
    return far


@pytest.fixture
def adb(adbd, tmp_path):
    return through(adbd, tmp_path)


@pytest.fixture(params=["adb", pytest.param("ssh", marks=pytest.mark.slow)])
def far(request, tmp_path):
    if request.param == "adb":
        return request.getfixturevalue("adb")
    return Far("ssh:board", request.getfixturevalue("sshd"), tmp_path)


@pytest.fixture
def model(tmp_path):
    """A folder of links, as Hugging Face's cache has, with an awkward name."""
    folder = tmp_path / "a 'model' $x"
    folder.mkdir()
    (folder / "the model.gguf").symlink_to(layered() / "model.gguf")
    for name in ["tokenizer.json", "tokenizer_config.json"]:
        shutil.copy(layered() / name, folder)
    (folder / "private.txt").write_text("stays here")
    return folder


def test_arguments_and_input_arrive_unchanged(lapilli, far, model):
    text = NASTY * 200
    expected = lapilli("tokenize", model / "tokenizer.json", "-p", text).stdout
    assert far("tokenize", model / "tokenizer.json", f"--prompt={text}").stdout == expected
    assert far("tokenize", model / "tokenizer.json", "-f", "-", stdin=text.encode()).stdout == expected


def test_files_are_copied_only_if_their_hashes_differ(lapilli, far, model):
    words = [
        "run",
        model,
        "--tokenizer",
        model / "tokenizer.json",
        "-p",
        NASTY,
        "-n",
        5,
        "--temp",
        0,
        "--device",
        "cpu",
    ]
    first = far(*words)
    assert first.stdout == lapilli(*words).stdout and "copying the model.gguf" in first.stderr
    assert not list(far.folder.rglob("private.txt"))
    assert "copying" not in far(*words).stderr
    (copy,) = far.folder.rglob("*.gguf")
    copy.write_bytes(copy.read_bytes()[:-1] + b"?")
    third = far(*words)
    assert third.stdout == first.stdout and third.stderr.count("copying") == 1


def test_results_come_back(lapilli, far, model, tmp_path):
    check(far, networks.published("mobilenet", "vulkan"), "--device", "cpu")
    here, there = tmp_path / "here.gguf", tmp_path / 'th"ere.gguf'
    lapilli("export", model, "-o", here, "--quant", "q4_0")
    done = far("export", model, "-o", there, "--quant", "q4_0", "--json")
    assert there.read_bytes() == here.read_bytes() and str(there) in json.loads(done.stdout).values()


def test_cases_and_traces_travel(lapilli, adb, tmp_path):
    model, cases = networks.published("mobilenet", "vulkan") / "model.pte", tmp_path / "the cases"
    adb("verify", model, "--device", "cpu", "--save", cases, "--trace", tmp_path / "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    here, there = (
        json.loads(run("verify", cases, "--device", "cpu", "--json").stdout) for run in [lapilli, adb]
    )
    assert here["ok"] and there["passes"] == here["passes"]


def test_a_mismatch_there_brings_its_case_back(adb, vulkan, tmp_path):
    plantings.plant(BUILD, tmp_path, "convolution_vector", spirv_faults.nan)
    words = [
        "verify",
        networks.published("mobilenet", "vulkan") / "model.pte",
        "--device",
        vulkan,
        "--bisect",
    ]
    settings = [f"{name}={value}" for name, value in plantings.environment(BUILD, tmp_path).items()]
    faulty = shlex.join(["env", *settings, str(BUILD / "bin" / "lapilli")])
    write_program(tmp_path / "theirs", f'#!/bin/sh\nexec {faulty} "$@"\n')
    adb(*words, "--save", tmp_path / "case", "--on-binary", tmp_path / "theirs", status=3)
    adb("verify", tmp_path / "case", "--device", vulkan)


def test_a_failure_there_is_a_failure_here(far, model, tmp_path):
    assert "vulkan:99" in far("plan", model, "--device", "vulkan:99", status=1).stderr
    (tmp_path / "old.gguf").write_text("old")
    far("export", model / "private.txt", "-o", tmp_path / "old.gguf", status=1)
    assert (tmp_path / "old.gguf").read_text() == "old"


def test_ctrl_c_ends_the_command_there(far, model):
    words = ["bench", model, "--device", "cpu", "--threads", "1", "-r", "1000000", "--on", far.where]
    with subprocess.Popen([BUILD / "bin" / "lapilli", *words], env=os.environ | far.env) as process:
        while not (ids := "".join(path.read_text() for path in far.folder.glob("job-*/pid"))):
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    for _ in range(600):
        try:
            if "zombie" in Path(f"/proc/{ids.strip()}/status").read_text():
                return
        except OSError:
            return
        time.sleep(0.05)
    pytest.fail("the command goes on")


def cut(pattern, at, status=0):
    return {"ADB_CUT": pattern, "ADB_CUT_AT": str(at), "ADB_LOST": str(status)}


@pytest.mark.parametrize("status", [0, 1, 255])
def test_a_lost_adb_connection_is_a_failure(adb, model, status):
    done = adb("tokenize", model / "tokenizer.json", "-p", NASTY, env=cut("*run.sh", 10, status), status=1)
    assert len(done.stdout) == 10 and f"connection to {adb.where} was lost" in done.stderr


def test_an_adbd_that_dies_is_a_failure(tmp_path):
    """The command's parent is our script, whose parent is adbd."""
    script = "#!/bin/sh\necho start\nkill -9 $(cut -d' ' -f4 /proc/$PPID/stat)\n"
    write_program(tmp_path / "theirs", script)
    with adb_device.running() as words:
        far = through(words, tmp_path)
        words = ["devices", "--on", far.where, "--on-binary", tmp_path / "theirs"]
        assert "was lost" in runner(BUILD / "bin" / "lapilli")(*words, env=far.env, status=1).stderr


@pytest.mark.slow
def test_a_report_names_neither_the_device_nor_its_folders(adb, model):
    page = adb("report", model, "--device", "cpu", "--filter", "argmax").stdout
    assert "| cpu |" in page and "| right |" in page
    assert adb_device.SERIAL not in page and "/" not in page


@pytest.mark.slow
def test_a_lost_ssh_connection_is_a_failure(sshd, tmp_path):
    far = Far("ssh:board", sshd, tmp_path)
    # The command's parent is our script, whose parent is the sshd of this connection.
    write_program(tmp_path / "theirs", "#!/bin/sh\nkill -9 $(cut -d' ' -f4 /proc/$PPID/stat)\n")
    assert "connection was lost" in far("devices", "--on-binary", tmp_path / "theirs", status=1).stderr


def test_output_that_cannot_be_written_is_a_failure(far):
    with open("/dev/full", "w") as full:
        words = [BUILD / "bin" / "lapilli", "devices", "--on", far.where]
        done = subprocess.run(words, env=os.environ | far.env, stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1 and b"cannot write to standard output" in done.stderr


@pytest.fixture
def two_results(tmp_path):
    """The words of a command that writes two arrays into a folder, and the folder."""
    script = 'while [ "$1" != -o ]; do shift; done; mkdir "$2"\n'
    script += 'for i in 0 1; do printf "\\223NUMPY new" >"$2/output_$i.npy"; done\n'
    write_program(tmp_path / "theirs", f"#!/bin/sh\n{script}")
    (tmp_path / "model.pte").write_text("unread")
    (folder := tmp_path / "results").mkdir()
    (folder / "output_0.npy").write_bytes(b"\x93NUMPY old")
    return ["exec", tmp_path / "model.pte", "-o", folder, "--on-binary", tmp_path / "theirs"], folder


@pytest.mark.parametrize("env", [cut("*ls -tr*", 21), cut("*pull*output_1.npy*", 7)])
def test_results_that_are_cut_short_are_not_taken(adb, two_results, env):
    words, folder = two_results
    adb(*words, env=env, status=1)
    assert [path.read_bytes() for path in folder.iterdir()] == [b"\x93NUMPY old"]


def test_results_replace_only_their_own_kind_and_no_input(adb, two_results, tmp_path):
    words, folder = two_results
    first, second = folder / "output_0.npy", folder / "output_1.npy"
    assert "it is the input" in adb(*words, "-i", first, status=1).stderr
    second.write_text("my own notes\n")
    assert "it holds text" in adb(*words, status=1).stderr
    assert {path.read_bytes() for path in folder.iterdir()} == {b"\x93NUMPY old", b"my own notes\n"}
    second.unlink()
    second.symlink_to(shutil.copy(first, tmp_path / "linked.npy"))
    adb(*words)
    assert second.is_symlink() and first.read_bytes() == second.read_bytes() == b"\x93NUMPY new"


def test_an_export_does_not_replace_the_model_in_its_folder(adb, model):
    weights = model / "the model.gguf"
    weights.unlink()
    shutil.copy(layered() / "model.gguf", weights)
    assert "it is the input" in adb("export", model, "-o", weights, "--quant", "q4_0", status=1).stderr
    assert weights.read_bytes() == (layered() / "model.gguf").read_bytes()


@pytest.fixture
def chat(tmp_path):
    """The words of a chat whose template is in a file of its own."""
    folder = tiny_model().write_hugging_face(tmp_path / "chat")
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return ["chat", folder, "-n", 4, "--temp", 0, "--device", "cpu"]


def test_piped_input_arrives(lapilli, far, chat):
    for words in [chat, ["run", *chat[1:]]]:
        here, there = (run(*words, "--json", stdin=b"Hi\nAnd then?\n").stdout for run in [lapilli, far])
        texts = [[json.loads(line)["text"] for line in said.splitlines()] for said in [here, there]]
        assert texts[0] == texts[1] and len(texts[0]) == (2 if words is chat else 1)


def test_chat_gets_a_terminal(far, chat):
    id, screen = pty.fork()
    if not id:
        program = BUILD / "bin" / "lapilli"
        os.execve(
            program, [program, *map(str, chat), "--on", far.where], os.environ | far.env | {"TERM": "xterm"}
        )

    def answer(cue, keys):
        shown = b""
        while cue not in shown:
            assert select.select([screen], [], [], 60)[0], shown
            shown += os.read(screen, 4096)
        os.write(screen, keys)

    try:
        answer(b">>> ", b"/?\r")
        answer(b"/clear", b"")
        answer(b"", b"\x03")
        time.sleep(0.2)  # a terminal drops what is typed with Ctrl-C
        answer(b"", b"\r~.\r/?\r")
        answer(b"/clear", b"")
        os.write(screen, b"/bye\r")
        with contextlib.suppress(OSError):  # once it has closed
            answer(b"never", b"")
    finally:
        os.close(screen)
        status = os.waitpid(id, 0)[1]
    assert status == 0


@pytest.mark.parametrize(
    ("weights", "name"),
    [
        (["model.safetensors"], ""),
        (["pytorch_model.bin"], ""),
        (PYTORCH_SHARDS, ""),
        (PYTORCH_SHARDS, PYTORCH_SHARDS[1]),
        (["7B/consolidated.00.pth", "7B/params.json"], "7B"),
    ],
)
def test_every_file_that_the_loaders_read_is_copied(adb, tmp_path, weights, name):
    names = files_that_the_loaders_read()
    if name == "7B":  # the folder above has only the tokenizer to give
        names -= {"tokenizer.json", "tokenizer.bin"}
    for file in [*names, *weights, "training_args.bin"]:
        (tmp_path / "model" / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "model" / file).write_text(file)
    write_program(tmp_path / "theirs", '#!/bin/sh\necho "$2"\n')
    there = Path(adb("plan", tmp_path / "model" / name, "--on-binary", tmp_path / "theirs").stdout.strip())
    top = there.parent if name else there
    assert {path.read_text() for path in top.rglob("*") if path.is_file()} == {*names, *weights}


def test_a_damaged_copy_is_never_run(adb):
    assert "came out different" in adb("devices", env={"ADB_DAMAGE": "1"}, status=1).stderr
    assert not list(adb.folder.rglob("lapilli"))


def test_another_kind_of_device_needs_its_own_binary(tmp_path, monkeypatch):
    (programs := tmp_path / "programs").mkdir()
    write_program(
        programs / "uname", '#!/bin/sh\nif [ "$1" = -m ]; then echo aarch64; else echo Android; fi\n'
    )
    write_program(tmp_path / "theirs", '#!/bin/sh\necho "$@"\nexit 3\n')
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    with adb_device.running() as words:
        adb = through(words, tmp_path)
        if not (BUILD / "android-arm64-v8a").exists():
            assert "cmake --preset android-arm64-v8a" in adb("devices", status=1).stderr
        done = adb("devices", "--on-binary", tmp_path / "theirs", "--limits=pi4", status=3)
    assert done.stdout == "devices --limits=pi4\n"


@pytest.mark.parametrize("where", ["", "ssh", "ssh:", "adb:", "ssh:-oProxyCommand=x", "telnet:host", "adbx"])
def test_a_wrong_place_is_wrong_usage(lapilli, where):
    assert "--on takes" in lapilli("devices", "--on", where, status=2).stderr


def test_what_is_missing_is_named(lapilli, adb, tmp_path):
    assert (
        "adb: it is not installed"
        in lapilli("devices", "--on", "adb", env={"PATH": "/none"}, status=1).stderr
    )
    assert "does not exist" in adb("plan", tmp_path / "none.gguf", status=1).stderr
    adb.where = "adb:other"
    assert "device 'other' not found" in adb("devices", status=1).stderr


def test_a_state_goes_there_and_back(lapilli, far, model, tmp_path):
    (template := tmp_path / "template").write_text(TEMPLATE)
    state = tmp_path / "my chat's state"
    words = ["chat", model, "--template", template, "-n", 3, "--temp", 0, "--device", "cpu", "--json"]
    words += ["--tokenizer", model / "tokenizer.json"]
    whole = lapilli(*words, stdin=b"One\nTwo\nThree\n").stdout.splitlines()
    words += ["--state", state]
    parts = [far(*words, stdin=b"One\n/wrong\n", status=1), lapilli(*words, "-p", "Two")]
    parts.append(far(*words, "-p", "Three"))
    for part, line in zip(parts, whole, strict=True):
        for key in ["prompt_tokens", "tokens", "reused_tokens"]:
            assert json.loads(part.stdout)[key] == json.loads(line)[key]
    assert state.stat().st_mode & 0o777 == 0o600 and b"Three" in state.read_bytes()
    far(*words, stdin=b"/clear\n")
    assert b"Three" not in state.read_bytes() and not list(far.folder.rglob("*state"))
