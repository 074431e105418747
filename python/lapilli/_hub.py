"""Names of the form hf:ORG/REPO[/FILE], as the command line reads them."""

import os
import re
from pathlib import Path
from posixpath import basename, dirname, join

from ._errors import ArgumentError, FileError

# Best first. A GGUF is taken only where there is none of these.
WEIGHTS = ["model.safetensors", "model.safetensors.index.json", "consolidated.00.pth"]
TOKENIZERS = ["tokenizer.json", "tokenizer.model"]
SETTINGS = ["config.json", "generation_config.json", "params.json", "tokenizer_config.json"]
SETTINGS += ["special_tokens_map.json", "chat_template.jinja"]
PART = re.compile(r"-(\d{5})(?=-of-\d{5}\.\w+$)")


def _list(repo: str) -> tuple[list[str], Path | None]:
    """The repository's files; or if the hub cannot be asked, the cached ones and their folder."""
    import huggingface_hub as hub

    try:
        return [file.rfilename for file in hub.model_info(repo, revision="main").siblings or []], None
    except Exception as error:  # its transport's errors share no base with its own
        cached = Path(hub.constants.HF_HUB_CACHE, "--".join(["models", *repo.split("/")]))
        if not (cached / "refs/main").is_file():
            raise FileError(f"cannot list {repo}, and it is not in the cache: {error}") from error
        folder = cached / "snapshots" / (cached / "refs/main").read_text().strip()
        return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()], folder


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
    if not models:
        raise FileError(f"{repo} has no {wanted or ' or '.join([*names, 'GGUF model'])}")
    return models[0]


def _companions(file: str, files: list[str]) -> set[str]:
    """The file with its other parts, its settings and its tokenizer."""
    stem = PART.sub("", file).removesuffix(".safetensors.index.json").split("-of-")[0]
    sharded = file.endswith(".index.json") or PART.search(file)
    parts = {
        each for each in files if sharded and re.fullmatch(re.escape(stem) + r"-\d{5}-of-\d{5}\.\w+", each)
    }
    ending = ".gguf" if file.endswith(".gguf") else ".safetensors"
    beside = [] if ending == ".gguf" else [*SETTINGS, *TOKENIZERS, basename(stem) + ".safetensors.index.json"]
    return {
        file,
        *(each for each in parts if each.endswith(ending)),
        *(join(dirname(file), name) for name in beside),
    }


def resolve(name: str | os.PathLike[str], names: list[str] = WEIGHTS) -> str:
    """The path on this machine, after downloading what is missing. Any other name is its own path."""
    if not isinstance(name, str) or not name.startswith("hf:"):
        return os.fspath(name)
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise ImportError(f"{name} needs the package huggingface_hub; pip install it") from error
    words = name.removeprefix("hf:").rstrip("/").split("/")
    repo, wanted = "/".join(words[:2]), "/".join(words[2:])
    files, folder = _list(repo)
    file = _choose(repo, wanted, files, names)
    if folder:
        return str(folder / file)
    try:
        paths = {each: hf_hub_download(repo, each) for each in _companions(file, files) & set(files)}
    except Exception as error:
        raise FileError(f"cannot download {name}: {error}") from error
    return str(paths[file])
