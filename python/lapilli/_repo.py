"""One commit of a repository on the Hugging Face hub, and its place in the standard cache.

huggingface_hub does the transfers. It would check no hash, and would point refs/main at a commit before its
files are there, so files are entered into the cache here.
"""

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import Future
from http.client import HTTPException
from pathlib import Path
from typing import TypeVar

import huggingface_hub as hub
from filelock import FileLock
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError

from ._errors import FileError

T = TypeVar("T")

HURRIED_SECONDS = 3
PAUSES = [0.25, 0.5, 1, 2]
MAX_RETRY_AFTER = 60
PEEKED_BYTES = 64 << 10
DIGEST = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def _retried(request: Callable[..., T], *arguments: object, **options: object) -> T:
    """Asks a busy hub again, which huggingface_hub does for only some of its requests."""
    for pause in PAUSES:
        try:
            return request(*arguments, **options)
        except HfHubHTTPError as error:
            status, asked = error.response.status_code, error.response.headers.get("Retry-After", "")
            seconds = int(asked) if asked.isdecimal() else pause
            if (status not in (408, 429) and status < 500) or seconds > MAX_RETRY_AFTER:
                raise
            time.sleep(seconds)
    return request(*arguments, **options)


def _hurried(request: Callable[[], T]) -> T:
    """A socket's time-out would not cover a name server that does not answer."""
    result: Future[T] = Future()

    def ask() -> None:
        try:
            result.set_result(request())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    return result.result(HURRIED_SECONDS)


def _matches(path: Path, digest: str) -> bool:
    """On the hub a SHA-1 is Git's and a SHA-256 is LFS's, so that form is tried first."""
    kind, header = "sha1" if len(digest) == 40 else "sha256", b"blob %d\0" % path.stat().st_size
    for start in [header, b""] if kind == "sha1" else [b"", header]:
        with path.open("rb") as file:
            if hashlib.file_digest(file, hashlib.new(kind, start).copy).hexdigest() == digest:
                return True
    return False


class Repo:
    def __init__(self, name: str) -> None:
        self.id, self.commit, self.online = name, "", False
        self.files: list[str] = []
        self.folder = Path(constants.HF_HUB_CACHE, "--".join(["models", *name.split("/")]))

    def _snapshot(self, commit: str) -> Path:
        return self.folder / "snapshots" / commit

    def _files_of(self, commit: str) -> list[str]:
        folder = self._snapshot(commit)
        return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]

    def _main(self) -> str | None:
        ref = self.folder / "refs/main"
        return ref.read_text().strip() if ref.is_file() else None

    def cached_commits(self) -> list[str]:
        """The main branch's, and then, from the latest, those that are no other branch's or tag's."""
        named = {ref.read_text().strip() for ref in (self.folder / "refs").rglob("*") if ref.is_file()}
        others = sorted(self.folder.glob("snapshots/*/"), key=lambda path: -path.stat().st_mtime)
        main = self._main()
        return [main, *(path.name for path in others if path.name not in named)] if main else []

    def list_cached(self, commit: str) -> None:
        self.commit, self.files, self.online = commit, self._files_of(commit), False

    def list_online(self, hurried: bool) -> None:
        seconds = min(constants.HF_HUB_ETAG_TIMEOUT, HURRIED_SECONDS if hurried else 3600)
        ask = _hurried if hurried else _retried
        info = ask(lambda: hub.model_info(self.id, revision="main", timeout=seconds))
        if not DIGEST.fullmatch(info.sha or ""):
            raise FileError("the hub named no commit")
        names = [file.rfilename for file in info.siblings or []]
        self.files = [name for name in names if not {"", ".", ".."} & set(name.split("/"))]
        self.commit, self.online = str(info.sha), True

    def _describe(self, file: str) -> hub.HfFileMetadata:
        url = hub.hf_hub_url(self.id, file, revision=self.commit)
        return _retried(hub.get_hf_file_metadata, url)

    def peek(self, file: str) -> bytes:
        """The start of a file that is yet to be downloaded, if it can be had."""
        if not self.online or file not in self.files or (self._snapshot(self.commit) / file).is_file():
            return b""
        url = self._describe(file).location
        with contextlib.suppress(OSError, HTTPException):
            if url.startswith(("https://", "http://")):
                with urllib.request.urlopen(url, timeout=10) as response:
                    return bytes(response.read(PEEKED_BYTES))
        return b""

    def _download(self, file: str, digest: str, blob: Path) -> None:
        for _ in range(2):
            with tempfile.TemporaryDirectory(dir=self.folder, prefix=".incomplete-") as scratch:
                path = _retried(hub.hf_hub_download, self.id, file, revision=self.commit, local_dir=scratch)
                if _matches(Path(path), digest):
                    return os.replace(path, blob)
        raise FileError(
            f"{self.id}/{file} was downloaded twice, and did not match its hash; "
            "check HF_ENDPOINT, any proxy and the disk"
        )

    def _place(self, blob: Path, is_new: bool, path: Path) -> None:
        """Without links a new blob is moved, and an old one, which other snapshots may need, is copied."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # a link whose blob was deleted
        if not getattr(constants, "HF_HUB_DISABLE_SYMLINKS", False):
            with contextlib.suppress(OSError):
                return path.symlink_to(os.path.relpath(blob, path.parent))
        os.replace(blob if is_new else shutil.copyfile(blob, f"{blob}.copy"), path)

    def fetch(self, file: str) -> Path:
        """Brings the file into the cache, unless it is there."""
        path = self._snapshot(self.commit) / file
        if file not in self.files:
            raise FileError(f"{self.id} has no {file}")
        if path.is_file():
            return path
        digest = self._describe(file).etag or ""
        if not DIGEST.fullmatch(digest):
            raise FileError(
                f"the hub gave no SHA-1 or SHA-256 as the ETag of {self.id}/{file}; check HF_ENDPOINT"
            )
        blob, locks = self.folder / "blobs" / digest, self.folder.parent / ".locks" / self.folder.name
        for folder in [blob.parent, locks]:
            folder.mkdir(parents=True, exist_ok=True)
        with FileLock(locks / f"{digest}.lock"):
            if not path.is_file():
                is_new = not blob.is_file()
                if is_new or not _matches(blob, digest):
                    blob.unlink(missing_ok=True)
                    self._download(file, digest, blob)
                self._place(blob, is_new, path)
        return path

    def remember(self, whole_model: bool) -> None:
        """Points refs/main here; but for less than a model, not if that would hide cached files."""
        main = self._main()
        if not self.online or main == self.commit:
            return
        if whole_model or not main or set(self._files_of(main)) <= set(self._files_of(self.commit)):
            (self.folder / "refs").mkdir(exist_ok=True)
            draft = self.folder / f".main.{os.getpid()}.{threading.get_ident()}"
            draft.write_text(self.commit)
            draft.replace(self.folder / "refs/main")
