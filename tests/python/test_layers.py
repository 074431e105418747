"""Includes run in one direction only."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)

# Each folder of src/ may include those that it names here, and whatever they may include.
BELOW = {
    "base": [],
    "tensor": ["base"],
    "format": ["tensor"],
    "graph": ["tensor"],
    "model": ["format", "graph"],
    "import": ["format", "graph"],
    "backend": ["graph"],
    "compile": ["graph"],
    "runtime": ["compile", "backend"],
    "check": ["runtime"],
    "text": ["format"],
    "export": ["model", "text"],
    "module": ["check", "import"],
    "llm": ["module", "check", "model", "text"],
}
SINGLE_HEADERS = {"compile": ["backend/backend.h"]}


def reach(layer):
    return {layer}.union(*map(reach, BELOW[layer]))


def may_include(source, header):
    """`source` is relative to the repository, and `header` is as the #include spells it."""
    if ".." in header.split("/"):
        return False
    if not (ROOT / "src" / header).exists():
        return True  # a public header, the system's, or one from the source's own program
    top, layer = source.split("/")[:2]
    theirs = header.split("/")[0]
    if top == "src":
        return theirs in reach(layer) or header in SINGLE_HEADERS.get(layer, [])
    # The tools borrow utilities such as the JSON reader, and reach models through the public API alone.
    return top == "tools" and theirs == "base"


def test_every_folder_has_a_place():
    assert {path.name for path in (ROOT / "src").iterdir() if path.is_dir()} <= set(BELOW)


@pytest.mark.parametrize("top", ["src", "include", "tools", "examples", "adapters"])
def test_includes_point_downwards(top):
    includes = [
        (path.relative_to(ROOT).as_posix(), header)
        for path in [*(ROOT / top).rglob("*.[ch]"), *(ROOT / top).rglob("*.cpp")]
        for header in INCLUDE.findall(path.read_text())
    ]
    assert includes
    assert [pair for pair in includes if not may_include(*pair)] == []


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("src/format/gguf.c", "graph/graph.h"),
        ("src/compile/plan.c", "backend/cpu/cpu.h"),
        ("src/base/json.c", "../tensor/type.h"),
        ("tools/lapilli/main.c", "model/model.h"),
        ("examples/generate.c", "base/error.h"),
        ("include/lapilli/model.h", "base/error.h"),
    ],
)
def test_an_upward_include_is_noticed(source, header):
    assert not may_include(source, header)
