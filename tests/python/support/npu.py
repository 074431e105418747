"""Delegates for `--device npu:PATH`. As a script, it prints the path of XNNPACK's:

lapilli verify model.pte --device npu:$(python tests/python/support/npu.py)
"""

import json
import subprocess
from importlib import metadata
from pathlib import Path

from prerequisites import missing
from programs import cached

ROOT = Path(__file__).resolve().parents[3]
SOURCES = ROOT / "tests" / "npu"


def compile_library(folder, compiler, source, _text, flags):
    options = ["-D_GNU_SOURCE", "-O1", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-I", ROOT / "src"]
    subprocess.run([compiler, *options, SOURCES / source, *flags, "-o", folder / "library.so"], check=True)


def library(source, *flags, compiler="cc"):
    text = (SOURCES / source).read_text() + (ROOT / "src/backend/npu/tflite.h").read_text()
    return cached(Path(source).stem, compile_library, compiler, source, text, flags) / "library.so"


def xnnpack():
    try:
        litert = metadata.distribution("ai-edge-litert").locate_file(
            "ai_edge_litert/libpywrap_litert_common.so"
        )
    except metadata.PackageNotFoundError:
        missing("ai-edge-litert is not installed")
    lines = subprocess.run(["nm", "-P", str(litert)], capture_output=True, text=True, check=True).stdout
    symbols = {name: rest for name, *rest in map(str.split, lines.splitlines())}
    anchor = "Wrapped_PyInit__pywrap_litert_interpreter_wrapper"

    def distance(name):
        return int(symbols[f"TfLiteXNNPackDelegate{name}"][1], 16) - int(symbols[anchor][1], 16)

    # The delegate uses nothing of Python, but the library around it must find its symbols.
    python = [
        name for name, (kind, *_) in symbols.items() if kind == "U" and name.lstrip("_").startswith("Py")
    ]
    return library(
        "xnnpack.c",
        f"-DANCHOR={anchor}",
        f"-DCREATE={distance('Create')}",
        f"-DDESTROY={distance('Delete')}",
        *(f"-Wl,--defsym,{name}=tflite_plugin_create_delegate" for name in python),
        str(litert),
        f"-Wl,-rpath,{Path(str(litert)).parent}",
    )


def faulty(options):
    """XNNPACK's as a device, with the faults that tests/npu/faulty.c lists."""
    return f"npu:{library('faulty.c', '-ldl')},inner={xnnpack()},{options}"


def plan(lapilli, folder, device):
    return json.loads(lapilli("plan", folder / "model.pte", "--device", device, "--json").stdout)


def on_npu(node):
    return node["device"].startswith("npu:")


def left(found, *ops):
    """The reasons of the nodes that are not on the NPU: of those with these operators, or else of all."""
    assert set(ops) <= {node["op"] for node in found["nodes"]}
    return [node["reason"] for node in found["nodes"] if not on_npu(node) and (not ops or node["op"] in ops)]


if __name__ == "__main__":
    print(xnnpack())
