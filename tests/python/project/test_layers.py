"""Includes run one way through the folders and make no circle, and no type name has two meanings."""

import graphlib
import re
from collections import defaultdict

import pytest
from harness import ROOT

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
DEFINITION = re.compile(r"\b(?:struct|union|enum) (lap_\w+) \{")

# Each folder of src/ may include those that it names here, and whatever they may include. A file belongs to
# the deepest folder above it that is listed.
BELOW = {
    "base": [],
    "os": ["base"],
    "tensor": ["os"],
    "format": ["tensor"],
    "graph": ["tensor"],
    "model": ["format", "graph"],
    "model/blocks": ["model"],
    "model/settings": ["model"],
    "model/families": ["model/blocks", "model/settings"],
    "model/load": ["model/families"],
    "import/core": ["graph"],
    "import/ops": ["import/core"],
    "import/executorch": ["import/ops", "format"],
    "import/tflite": ["import/ops", "format"],
    "import/onnx": ["import/ops", "format"],
    "import": ["import/executorch", "import/onnx", "import/tflite"],
    "backend": ["graph"],
    "backend/cpu/pack": ["backend"],
    "backend/cpu/microkernels": ["backend/cpu/pack"],
    "backend/cpu/ops": ["backend/cpu/microkernels"],
    "backend/cpu/reference": ["backend/cpu/ops"],
    "backend/cpu": ["backend/cpu/reference"],
    "backend/gpu/shaders": [],
    "backend/gpu/device": ["backend/gpu/shaders", "os"],
    "backend/gpu/vulkan": ["backend/gpu/device"],
    "backend/gpu/opencl": ["backend/gpu/device"],
    "backend/gpu/dispatch": ["backend/gpu/device", "backend"],
    "backend/gpu": ["backend/gpu/dispatch"],
    "backend/npu": ["backend/cpu"],
    "backend/plugin": ["backend"],
    "compile": ["backend"],
    "runtime": ["compile", "backend/gpu", "backend/npu", "backend/plugin"],
    "check": ["runtime"],
    "session": ["check"],
    "verify/repro": ["check"],
    "verify/conformance": ["session"],
    "verify": ["verify/repro", "verify/conformance"],
    "module": ["verify", "import"],
    "text": ["format"],
    "export": ["model/settings", "text"],
    "llm/sampling": ["model/blocks", "text"],
    "llm": ["module", "llm/sampling", "model/load"],
    "bench": ["llm"],
    "report": ["os"],  # it reaches the rest through the public API
}


def layer_of(path):
    return max((layer for layer in BELOW if path.startswith(f"{layer}/")), key=len)


def reach(layer):
    return {layer}.union(*map(reach, BELOW[layer]))


def may_include(source, header):
    """`source` is relative to the repository, and `header` is as the #include spells it."""
    if ".." in header.split("/"):
        return False
    if not (ROOT / "src" / header).exists():
        return True  # a public header, the system's, or one from the source's own program
    top, rest = source.split("/", 1)
    if top == "src":
        return layer_of(header) in reach(layer_of(rest))
    # The tools borrow utilities such as the JSON reader, and reach models through the public API alone.
    return top in ("tools", "kotlin") and layer_of(header) in reach("os")


def sources(*tops):
    paths = [path for top in tops for ending in ["*.[ch]", "*.cpp"] for path in (ROOT / top).rglob(ending)]
    return {path.relative_to(ROOT).as_posix(): path.read_text() for path in paths}


def find_circle(texts):
    """A source and its header count as one module."""
    modules = defaultdict(set)
    for name, text in texts.items():
        module, folders = name.rpartition(".")[0], name.split("/")
        roots = ["/".join(folders[:depth]) for depth in range(len(folders) - 1, 0, -1)]
        for header in INCLUDE.findall(text):
            found = [f"{root}/{header}" for root in roots if f"{root}/{header}" in texts]
            modules[module] |= {path.rpartition(".")[0] for path in found[:1]} - {module}
    try:
        graphlib.TopologicalSorter(modules).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_every_folder_has_a_place():
    assert {path.name for path in (ROOT / "src").iterdir() if path.is_dir()} <= set(BELOW)
    assert all((ROOT / "src" / layer).is_dir() for layer in BELOW)


@pytest.mark.parametrize("top", ["src", "include", "tools", "examples", "adapters", "kotlin"])
def test_includes_point_downwards(top):
    includes = [(name, header) for name, text in sources(top).items() for header in INCLUDE.findall(text)]
    assert includes
    assert [pair for pair in includes if not may_include(*pair)] == []


@pytest.mark.parametrize("top", ["src", "include", "tools", "adapters"])
def test_includes_make_no_circle(top):
    assert find_circle(sources(top)) is None


def test_only_its_reader_and_importer_know_a_program_format():
    knowing = {name for name, text in sources("src").items() if re.search(r"\b(lap_pte|LAP_PTE)", text)}
    elsewhere = {name for name in knowing if not name.startswith(("src/format/pt", "src/import/executorch/"))}
    assert elsewhere == {"src/format/programs.h"}  # its row in the table


def test_no_type_is_defined_twice():
    places = defaultdict(list)
    for name, text in sources("src", "include", "tools", "adapters").items():
        for kind in DEFINITION.findall(text):
            places[kind].append(name)
    assert len(places) > 100
    assert {kind: names for kind, names in places.items() if len(names) > 1} == {}


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("src/format/gguf.c", "graph/graph.h"),
        ("src/import/ops/aten/views.c", "format/pte.h"),
        ("src/compile/plan.c", "backend/cpu/cpu.h"),
        ("src/backend/gpu/vulkan/device.c", "backend/gpu/dispatch/launch.h"),
        ("src/base/json.c", "../tensor/type.h"),
        ("tools/lapilli/main.c", "model/model.h"),
        ("examples/generate.c", "base/error.h"),
        ("include/lapilli/model.h", "base/error.h"),
    ],
)
def test_an_upward_include_is_noticed(source, header):
    assert not may_include(source, header)


def test_a_circle_through_a_source_is_noticed():
    texts = {"src/a/x.h": "", "src/a/x.c": '#include "a/y.h"', "src/a/y.h": '#include "a/x.h"'}
    assert set(find_circle(texts)) == {"src/a/x", "src/a/y"}
