"""Names of the form hf:ORG/REPO[/FILE], as the command line reads them."""

import ctypes
import itertools
import json
import os
import re
import warnings
from pathlib import Path
from posixpath import basename, dirname, join
from typing import TYPE_CHECKING

from . import _library
from . import _structs as c
from ._errors import BY_STATUS, ArgumentError, Error, FileError, UnsupportedError
from ._native import call, text_of

if TYPE_CHECKING:
    from ._repo import Repo

# Best first. A GGUF comes between these two lists.
WEIGHTS = ["model.safetensors", "model.safetensors.index.json", "consolidated.00.pth"]
OLDER_WEIGHTS = ["pytorch_model.bin", "pytorch_model.bin.index.json"]
TOKENIZERS = ["tokenizer.json", "tokenizer.model", "tokenizer.bin"]
SETTINGS = [
    "config.json",
    "params.json",
    "generation_config.json",
    "adapter_config.json",
    "added_tokens.json",
]
SETTINGS += ["tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"]
PART = re.compile(r"-(\d{5})(?=-of-(\d{5})(\.\w+)$)")
TRANSFORMERS = re.compile(r"(\.safetensors|pytorch_model[^/]*\.bin)(\.index\.json)?$")
NAME_VISITOR = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)


def _choose(repo: str, wanted: str, files: list[str], names: list[str]) -> str:
    if wanted in files and basename(wanted) not in SETTINGS:
        return wanted
    folder = dirname(wanted) if wanted in files else wanted
    for name in names:
        if join(folder, name) in files:
            return join(folder, name)
    models = [file for file in files if file.startswith(join(folder, "")) and file.endswith(".gguf")]
    models = [file for file in models if "mmproj" not in basename(file) and PART.sub("-00001", file) == file]
    if len(models) > 1:
        raise ArgumentError(
            f"{repo} has {len(models)} GGUF models; name one as hf:{repo}/FILE, from {', '.join(models)}"
        )
    if names is WEIGHTS and not models:
        models = [join(folder, name) for name in OLDER_WEIGHTS if join(folder, name) in files]
    if not models:
        raise FileError(f"{repo} has no {wanted or ' or '.join([*names, 'GGUF model'])}")
    return models[0]


def _parts(file: str) -> list[str]:
    part = PART.search(file)
    return [PART.sub(f"-{number + 1:05}", file) for number in range(int(part[2]))] if part else [file]


def _companions(file: str, files: list[str]) -> set[str]:
    """The file with its other parts and their index, its settings and its tokenizer."""
    if file.endswith(".gguf"):
        return set(_parts(file))
    folders = [dirname(file)]
    # Meta's download of Llama 2 has one tokenizer above the folders of the models.
    if file.endswith(".pth") and not any(join(folders[0], name) in files for name in TOKENIZERS):
        folders.append(dirname(folders[0]))
    index = [f"{file[: part.start()]}{part[3]}.index.json"] if (part := PART.search(file)) else []
    return {
        *_parts(file),
        *index,
        *(join(folder, name) for folder in folders for name in SETTINGS + TOKENIZERS),
    }


def _check_settings(name: str, data: bytes, refusals: type[Error]) -> None:
    error = c.lap_error()
    status = _library.load().lap_model_check_settings(data, ctypes.c_size_t(len(data)), ctypes.byref(error))
    if status and issubclass(kind := BY_STATUS.get(status, Error), refusals):
        raise kind(f"{name}: {error.message.decode(errors='replace')}")


def _fetch(repo: "Repo", wanted: str, names: list[str]) -> Path:
    """The chosen file comes last, so a snapshot that has it has the rest. Offline, this only looks."""
    file = _choose(repo.id, wanted, repo.files, names)
    is_weights = bool(TRANSFORMERS.search(file)) or file.endswith((".gguf", ".pth")) or _is_program(file)
    small = sorted((_companions(file, repo.files) & set(repo.files)) - set(_parts(file)))
    if names is WEIGHTS and TRANSFORMERS.search(file):
        config = join(dirname(file), "config.json")
        data = repo.fetch(config).read_bytes()
        if repo.online:
            _check_settings(f"{repo.id}/{config}", data, Error)
    if names is WEIGHTS and file.endswith(".gguf"):
        # Bytes that make no sense may have been damaged on the way, which is for the hash to say.
        _check_settings(f"{repo.id}/{file}", repo.peek(_parts(file)[0]), UnsupportedError)
    for each in sorted(small, key=lambda each: basename(each) in TOKENIZERS):
        repo.fetch(each)
    if names is TOKENIZERS and is_weights and not file.endswith(".gguf"):
        tokenizers = [each for name in TOKENIZERS for each in small if basename(each) == name]
        file, is_weights = (tokenizers or [join(dirname(file), TOKENIZERS[0])])[0], False
    for each in _parts(file):
        path = repo.fetch(each)
        for shard in _shards(path) if each.endswith(".index.json") else _data_files(path):
            repo.fetch(join(dirname(file), shard))
    repo.remember(is_weights)
    return repo.fetch(file)


def _shards(index: Path) -> list[str]:
    """An index that cannot be read is left for the loader to explain."""
    try:
        return sorted(set(map(str, json.loads(index.read_bytes())["weight_map"].values())))
    except (ValueError, LookupError, TypeError, AttributeError):
        return []


def _is_program(file: str) -> bool:
    endings = itertools.takewhile(bool, (call("module_ending", i) for i in itertools.count()))
    return file.endswith(tuple(map(text_of, endings)))


def _data_files(path: Path) -> list[str]:
    """Those that a program finds by itself, such as an ONNX model's external data."""
    names: list[str] = []

    def visit(_user: int, name: bytes, _error: int) -> int:
        names.append(os.fsdecode(name))
        return 0

    if _is_program(path.name):
        call("module_list_data", os.fsencode(path), NAME_VISITOR(visit), None)
    return names


def _find_cached(repo: "Repo", wanted: str, names: list[str]) -> tuple[Path | None, Error | None]:
    """The file in the first snapshot that will do, and what the main branch's lacks."""
    lack: Error | None = None
    for commit in repo.cached_commits():
        repo.list_cached(commit)
        try:
            return _fetch(repo, wanted, names), lack
        except FileError as error:
            lack = lack or error
        except ArgumentError as error:
            return None, lack or error
    return None, lack


def resolve(name: str | os.PathLike[str], names: list[str] = WEIGHTS) -> str:
    """The path on this machine, after downloading what is missing. Any other name is its own path."""
    if not isinstance(name, str) or not name.startswith("hf:"):
        return os.fspath(name)
    try:
        from ._repo import Repo
    except ImportError as error:
        raise ImportError(f"{name} needs the package huggingface_hub; pip install it") from error
    words = name.removeprefix("hf:").rstrip("/").split("/")
    repo, wanted = Repo("/".join(words[:2])), "/".join(words[2:])
    cached, lack = _find_cached(repo, wanted, names)
    try:
        repo.list_online(hurried=cached is not None)
    except Exception as error:  # its transport's errors share no base with its own
        if cached and lack:
            warnings.warn(
                f"the cache lacks files of {repo.id}'s main branch, so {cached} was used", stacklevel=3
            )
        if cached:
            return str(cached)
        if isinstance(lack, ArgumentError):
            raise lack from error
        why = f"in the cache {lack}" if lack else "it is not in the cache"
        raise FileError(f"cannot list {repo.id}, and {why}: {error}") from error
    try:
        return str(_fetch(repo, wanted, names))
    except Error:
        raise
    except Exception as error:
        raise FileError(f"cannot download {name}: {error}") from error
