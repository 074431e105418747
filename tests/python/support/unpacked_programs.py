"""The programs that scripts/unpack.sh puts into the cache, since installing them would change the system."""

import os
import shutil

import pytest
from harness import ROOT, runner
from programs import CACHE

USR = CACHE.parent / "programs" / "usr"


def unpacked(name):
    """The program's path, and the variables that it needs to find its libraries."""
    if not shutil.which("apt-get"):
        pytest.skip(f"{name} comes from Debian's packages, and this system has no apt-get")
    runner(ROOT / "scripts/unpack.sh")()
    folders = [*map(str, USR.parent.glob("**/lib/*-linux-gnu*")), os.environ.get("LD_LIBRARY_PATH")]
    return next(USR.glob(f"*bin/{name}")), {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}
