"""--on, over a real sshd on loopback and through a stand-in for adb."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import networks
import plantings
import pytest
import spirv_faults
from conftest import BUILD, runner
from layered_model import layered
from programs import check
from unpacked_programs import USR, unpacked

# As the real one does, it joins a command's words and gives them to a shell.
ADB = """#!/bin/sh
echo "$*" >>"$ADB_LOG"
if [ "$1" = -s ]; then [ "$2" = R5C:1 ] || { echo "adb: device '$2' not found" >&2; exit 1; }; shift 2; fi
verb=$1; shift
case $verb in
shell) cd / && exec sh -c "$*" ;;
push | pull) cp -P "$1" "$2" && echo "1 file copied" && if [ -n "$ADB_DAMAGE" ]; then echo x >>"$2"; fi ;;
*) exit 1 ;;
esac
"""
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
        self.env = {"PATH": f"{programs}:{os.environ['PATH']}", "ADB_LOG": str(folder / "log")}
        self.env["LAPILLI_REMOTE_FOLDER"] = str(self.folder)

    def __call__(self, *words, env=None, **options):
        done = runner(BUILD / "bin" / "lapilli")(
            *words, "--on", self.where, env=self.env | (env or {}), **options
        )
        assert not list(self.folder.glob("job-*"))
        return done


@pytest.fixture
def adb(tmp_path):
    write_program(tmp_path / "adb", ADB)
    return Far("adb:R5C:1", tmp_path, tmp_path)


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
    adb(*words, "--save", tmp_path / "case", env=plantings.environment(BUILD, tmp_path), status=3)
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


def test_a_damaged_copy_is_never_run(adb):
    assert "came out different" in adb("devices", env={"ADB_DAMAGE": "1"}, status=1).stderr
    assert not list(adb.folder.rglob("lapilli"))


def test_another_kind_of_device_needs_its_own_binary(adb, tmp_path):
    write_program(
        tmp_path / "uname", '#!/bin/sh\nif [ "$1" = -m ]; then echo aarch64; else echo Android; fi\n'
    )
    if not (BUILD / "android-arm64-v8a").exists():
        assert "cmake --preset android-arm64-v8a" in adb("devices", status=1).stderr
    write_program(tmp_path / "theirs", '#!/bin/sh\necho "$@"\nexit 3\n')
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
