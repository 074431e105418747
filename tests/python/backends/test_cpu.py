"""The CPU's kernel sets on processors other than this one, its threads, and what rounded activations cost."""

import json
import platform
import re
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, tool
from layered_model import layered
from prerequisites import missing

pytestmark = pytest.mark.slow


def kernel_sets(done):
    """The sets that a run of the kernel table went through."""
    assert re.search(r"^[1-9]\d* passed, 0 failed$", done.stdout, re.MULTILINE)
    return re.findall(r"^== .*, kernels (\w+)$", done.stdout, re.MULTILINE)


@pytest.mark.parametrize("processor", ["qemu64", "max,-avx2", "max,-fma", "max,-f16c"])
def test_an_older_x86_gets_the_portable_kernels(program, processor):
    if platform.machine() != "x86_64":
        pytest.skip("this is no x86-64 machine")
    table = [program("kernels").path, "--device", "cpu", "--quiet", "--filter", "projections"]
    assert kernel_sets(tool("qemu-x86_64")("-cpu", processor, *table)) == [
        "reference",
        "int16",
        "int8",
        "portable",
    ]


def test_results_do_not_depend_on_the_number_of_threads(lapilli, tmp_path):
    """The threads decide which queries share a tile of attention. The text spans several blocks of keys."""
    text = tmp_path / "text.txt"
    text.write_text(" ".join(map(str, range(170))))
    model = [layered() / "model.gguf", "--tokenizer", layered() / "tokenizer.json", "--device", "cpu"]
    runs = [lapilli("perplexity", *model, "-f", text, "--threads", n, "--json") for n in [1, 7]]
    assert len({json.loads(done.stdout)["perplexity"] for done in runs}) == 1


def test_the_pool_has_no_data_race(tmp_path):
    compiler = tool("cc")
    sources = [ROOT / "tests/unit/test_pool.c", ROOT / "src/base/error.c"]
    sources += [ROOT / "src/os/pool.c", ROOT / "src/os/cores.c"]
    flags = ["-O1", "-g", "-fsanitize=thread", "-D_GNU_SOURCE", f"-I{ROOT}/src", f"-I{ROOT}/include"]
    compiler(*flags, *sources, "-lcmocka", "-lm", "-o", tmp_path / "test_pool")
    done = subprocess.run([tmp_path / "test_pool"], capture_output=True, text=True, timeout=300)
    if "FATAL: ThreadSanitizer" in done.stderr:
        pytest.skip(f"ThreadSanitizer does not start on this kernel: {done.stderr.strip()}")
    assert done.returncode == 0, done.stderr


@pytest.mark.full
def test_activations_of_15_bits_keep_the_perplexity(lapilli, smollm2, tmp_path):
    """The same weights widened to f16 meet f32 activations. A few hundred tokens would be too noisy."""
    prose = Path("/usr/share/common-licenses/GPL-3")
    if not prose.exists():
        missing(f"{prose} is missing")
    text, quantized, widened = (tmp_path / name for name in ["text.txt", "quantized.gguf", "widened.gguf"])
    text.write_text(prose.read_text()[:10000])
    lapilli("export", smollm2, "-o", quantized, "--quant", "q4_k_m")
    lapilli("export", quantized, "-o", widened, "--quant", "f16")

    def perplexity(model):
        done = lapilli("perplexity", model, "-f", text, "--device", "cpu", "--kernels", "precise", "--json")
        return json.loads(done.stdout)["perplexity"]

    assert perplexity(quantized) == pytest.approx(perplexity(widened), rel=0.005)


def test_a_precision_is_used_or_noted_or_refused(lapilli):
    plan = ["plan", layered() / "model.gguf", "--device", "cpu", "--kernels", "portable", "--precision"]
    assert "f16 changes nothing on cpu" in lapilli(*plan, "f16").stderr
    assert "changes nothing" not in lapilli(*plan, "f32").stderr
    assert "takes f32 or f16" in lapilli(*plan, "bf16", status=2).stderr
