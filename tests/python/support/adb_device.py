"""A real adb server with a real adbd as its one device. Only a socket file leads to them."""

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
import time

import pytest
from harness import BUILD, ROOT, runner, tool
from prerequisites import missing
from programs import CACHE

SERIAL = "127.0.0.1:5555"
FILES = CACHE.parent / "adb"


def command(name):
    """They come from a later Debian, so they run on their own C library."""
    (folder,) = FILES.glob("usr/lib/*-linux-gnu")
    (loader,) = folder.glob("ld-linux*")
    program = FILES / "usr/lib/android-sdk/platform-tools" / name
    return shlex.join(map(str, [loader, "--library-path", f"{folder}:{folder}/android", program]))


@contextlib.contextmanager
def running():
    """Gives the shell's words for an adb that talks to that server."""
    tool("apt-get")
    runner(ROOT / "scripts/adb.sh")()
    confined = BUILD / "tests/confined"
    if (done := subprocess.run([confined, "true"], capture_output=True)).returncode:
        missing(f"adbd cannot be given a network of its own: {done.stderr.decode()}")
    with tempfile.TemporaryDirectory(prefix="adb") as home:  # a socket's path must be short
        settings = f"HOME={home} TMPDIR={home} ADB_USB=0 ADB_EMU=0 ADB_MDNS=0"
        adb = f"env {settings} {command('adb')} -L localfilesystem:{home}/socket"
        words = [confined, "sh", "-c", f"{command('adbd')} & exec {adb} server nodaemon"]
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        with subprocess.Popen(words, start_new_session=True, **quiet) as daemons:
            try:
                deadline = time.time() + 60
                connect = f"[ -S {home}/socket ] && {adb} connect {SERIAL} && {adb} -s {SERIAL} get-state"
                while subprocess.run(connect, shell=True, **quiet).returncode:
                    if time.time() > deadline:
                        pytest.fail("adb does not reach adbd")
                    time.sleep(0.05)
                yield adb
            finally:
                os.killpg(daemons.pid, signal.SIGKILL)
