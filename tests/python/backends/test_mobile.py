"""The arm64 builds under qemu: on Mesa's real mobile drivers, on two processors, and alone as on a phone.

The drivers' kernel side is a mock, so nothing is computed on them, and no result is checked.
"""

import json
import os
import re
import shlex
import shutil
import sys

import mobile
import pytest
from families import REAL_SIZES, write_hollow_family
from harness import BUILD, FULL, ROOT, costly, runner, tool
from hollow_models import LLAMA_1B, write_hollow
from layered_model import layered
from prerequisites import missing
from programs import locked
from zoo import ZOO

pytestmark = pytest.mark.slow

ONE_OF_EACH_FAMILY = ["pi5", "a740", "g610", *costly("pi4", "a618", "a750", "a830")]
SPILLS = re.compile(r"spill|\bfills|^(STP|LDP) Count", re.IGNORECASE)


def build(preset, targets, *options, env=None):
    cmake, folder = tool("cmake"), BUILD / f"{preset}-test"
    tool("aarch64-linux-gnu-gcc")
    if not mobile.QEMU.exists():
        missing("scripts/arm64.sh has not fetched the arm64 packages")
    with locked(folder):  # the tests of Teflon use it too
        cmake("-S", ROOT, "--preset", preset, "-B", folder, "-DLAPILLI_WERROR=ON", *options, env=env)
        cmake("--build", folder, "--target", *targets, env=env)
    return folder


@pytest.fixture(scope="module")
def board():
    level = "-O2" if FULL else "-O0"  # which builds in half the time
    return build(
        "linux-arm64", ["lapilli_cli", "kernels", "copy", "copy_v3d"], f"-DCMAKE_C_FLAGS_RELEASE={level}"
    )


def on(device, program, *arguments, status=0, **env):
    (qemu, *words), drivers = mobile.emulator(device)
    return runner(qemu)(*words, program, *arguments, status=status, env=drivers | {"LAPILLI_CACHE": ""} | env)


@pytest.mark.parametrize(
    ("processor", "sets"),
    [
        ("cortex-a53", ["reference", "int16", "int8", "portable", "neon"]),
        ("cortex-a76", ["reference", "int16", "int8", "portable", "neon", "dotprod"]),
        ("max", ["reference", "int16", "int8", "portable", "neon", "dotprod", "i8mm"]),
    ],
)
def test_arm_runs_the_kernel_table(board, processor, sets):
    def sets_of(*options):
        table = [board / "bin" / "kernels", "--device", "cpu", "--quiet", *options]
        done = runner(mobile.QEMU)("-L", mobile.ROOT, "-cpu", processor, *table)
        assert re.search(r"^[1-9]\d* passed, 0 failed$", done.stdout, re.MULTILINE)
        return re.findall(r"^== .*, kernels (\w+)$", done.stdout, re.MULTILINE)

    assert sets_of("--filter", "tied") == sets
    assert sets_of("--kernels", "default", "--part", "1/1" if FULL else "1/13") == sets[-1:]


def on_core(processor, program, *arguments):
    return runner(mobile.QEMU)("-L", mobile.ROOT, "-cpu", processor, program, *arguments, "--device", "cpu")


@pytest.mark.parametrize("processor", ["cortex-a72", "cortex-a76", "max"])
def test_arm_computes_quantized_layers(board, processor):
    options = ["--kernels", "default", "--filter", "quantized", "--part", "1/1" if FULL else "1/4"]
    done = on_core(processor, board / "bin" / "kernels", *options)
    assert re.search(r"^ok .*integer_convolution", done.stdout, re.MULTILINE)


@pytest.mark.parametrize(
    "cases", ["convolution 1x1", "convolution transposed", *costly("expanded", "matmul")]
)
def test_f16_products_are_right(board, cases):
    options = ["--kernels", "default", "--precision", "f16", "--filter", cases]
    done = on_core("cortex-a76", board / "bin" / "kernels", *options)
    assert re.search(r"^ok .*: .*simd_\w+_f16", done.stdout, re.MULTILINE)


def test_f16_attention_is_right(board):
    lines = on_core("cortex-a76", board / "bin" / "kernels", "--kernels", "default", "--filter", "rounded")
    cases = re.findall(r"^ok .*: (\w+), error", lines.stdout, re.MULTILINE)
    assert set(cases) == {"simd_attention_f16"}


@pytest.mark.parametrize(
    ("processor", "kernels", "weights", "expected"),
    [
        ("cortex-a76", "dotprod", "q8_0", "simd_attention_f16"),
        ("cortex-a76", "dotprod", "f16", "simd_attention"),
        ("cortex-a76", "int8", "q8_0", "simd_attention"),
        ("cortex-a76", "int16", "q8_0", "simd_attention"),
        ("cortex-a72", "neon", "q8_0", "simd_attention"),
    ],
)
def test_f16_attention_is_for_quantized_models(
    lapilli, board, tmp_path, processor, kernels, weights, expected
):
    model = tmp_path / "model.gguf"
    lapilli("export", layered() / "model.gguf", "-o", model, "--quant", weights)
    plan = on_core(processor, board / "bin" / "lapilli", "plan", model, "--kernels", kernels)
    assert set(re.findall(r"simd_attention\w*", plan.stdout)) == {expected}


@pytest.fixture(scope="module")
def sme2(board, tmp_path_factory):
    """GCC leaves the set out. Clang compiles the two files that differ, and the rest is the board's."""
    clang, folder = tool("clang-19"), tmp_path_factory.mktemp("sme2")
    options = ["-DCMAKE_C_COMPILER=clang-19", "-DLAPILLI_WERROR=ON"]
    tool("cmake")("-S", ROOT, "--preset", "linux-arm64", "-B", folder, *options)
    parts = []
    for entry in json.loads((folder / "compile_commands.json").read_text()):
        if entry["file"].endswith(("/cpu/processor.c", "/sme2.c")):
            parts.append(folder / f"{len(parts)}.o")
            clang(*shlex.split(entry["command"].partition("clang-19 ")[2]), "-o", parts[-1])
    flags = ["--target=aarch64-linux-gnu", "-march=armv8-a+sme2", f"-I{ROOT}/src", f"-I{ROOT}/include"]
    for source in [ROOT / "tests/programs/kernels.c", ROOT / "tests/mobile/lazy_za.c"]:
        clang(
            *flags,
            source,
            *parts,
            f"-L{board}/lib",
            "-l:liblapilli.a",
            "-lutf8proc",
            "-lm",
            "-o",
            folder / source.stem,
        )
    return folder


def sme_core(vector_bytes):
    """As strict as any: it has no SVE, and no NEON in streaming mode."""
    return f"max,sve=off,sme_fa64=off,sme-default-vector-length={vector_bytes}"


@pytest.mark.parametrize("vector_bytes", [64, 16, *costly(32, 128, 256)])
def test_sme2_runs_the_kernel_table(sme2, vector_bytes):
    cases = [] if FULL and vector_bytes == 64 else ["--filter", "tokens=33 n="]
    done = on_core(sme_core(vector_bytes), sme2 / "kernels", "--kernels", "default", *cases)
    assert "kernels sme2" in done.stdout
    types = re.findall(r"^ok +linear (\w+) .*: sme_linear_f16,", done.stdout, re.MULTILINE)
    assert len(set(types)) == 12


@pytest.mark.parametrize(
    ("processor", "kernels"), [("max,sme=off", "default"), (sme_core(64), "int8"), (sme_core(64), "int16")]
)
def test_other_sets_leave_the_matrix_unit_alone(sme2, processor, kernels):
    done = on_core(processor, sme2 / "kernels", "--kernels", kernels, "--filter", "q4_0 tokens=64 n=64")
    assert re.search(r": simd_linear_int\d+,", done.stdout)


def test_sme2_saves_what_the_program_left_in_za(sme2):
    assert on_core(sme_core(64), sme2 / "lazy_za").stdout == "saved 4096 bytes\n"


@pytest.mark.parametrize("device", ["a740", *costly("pi5", "g610", "pi4", "a618", "a750", "a830")])
def test_a_model_is_submitted_and_the_validation_layer_is_silent(board, device):
    options = ["--device", "vulkan", "--strict", "-p", 8, "-n", 2, "-r", 1, "--json", "--no-self-check"]
    env = {"VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation", "VK_LOADER_DEBUG": "layer"}
    done = on(device, board / "bin" / "lapilli", "bench", layered(), *options, **env)
    result = json.loads(done.stdout)
    assert re.search(r'Insert\w* instance layer "?VK_LAYER_KHRONOS_validation', done.stderr)
    assert (result["device_kind"], result["fallback_nodes"], result["notes"]) == ("gpu", 0, [])
    assert re.search("V3D|Adreno|Mali", result["device_name"]) and result["dispatches_per_token"] > 0


def compiled(board, device, *arguments):
    done = on(device, board / "bin" / "lapilli", "kernels", *arguments, "--json", VK_INSTANCE_LAYERS="")
    return json.loads(done.stdout)["kernels"]


OTHER_TYPES = ["Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "IQ4_NL", "IQ4_XS", "F16"]


@pytest.mark.parametrize("kind", ["Q4_0", *costly(*OTHER_TYPES)])
@pytest.mark.parametrize("device", ONE_OF_EACH_FAMILY)
def test_llamas_kernels_do_not_spill(board, tmp_path, device, kind):
    """MLC's issue 2650. A compiler that spills is also what takes long."""
    kernels = compiled(board, device, write_hollow(tmp_path / "1b.gguf", LLAMA_1B | {"layers": 2}, kind))
    families = {kernel["name"].split("_")[0] for kernel in kernels}
    assert {"embedding", "matvec", "matmul", "attention", "argmax"} <= families
    for kernel in kernels:
        spills = [value for name, value in kernel["statistics"].items() if SPILLS.search(name)]
        assert spills and not any(spills), kernel


@pytest.mark.full
@pytest.mark.parametrize("name", [*REAL_SIZES, "mobilenet", "mobilenet-int8", "mobilenet f16"])
@pytest.mark.parametrize("device", ONE_OF_EACH_FAMILY)
def test_other_models_kernels_do_not_spill(board, tmp_path, device, name):
    name, _, precision = name.partition(" ")
    path = write_hollow_family(tmp_path / "model.gguf", name) if name in REAL_SIZES else ZOO[name]()[0]
    for kernel in compiled(board, device, path, "--precision", precision or "f32"):
        spills = [value for key, value in kernel["statistics"].items() if SPILLS.search(key)]
        assert spills and not any(spills), kernel


@pytest.mark.full
@pytest.mark.parametrize("device", mobile.DEVICES)
def test_the_hot_loops_stay_short(board, device):
    """V3D's compiler avoids a spill by unrolling nothing, which the script reports as a failure."""
    words = [ROOT / "bench/mobile_loops.py", board / "bin" / "lapilli", "--devices", device, "--types"]
    table = runner(sys.executable)(*words, "Q4_0", "Q6_K", env={"VK_INSTANCE_LAYERS": ""}).stdout
    simplest, hardest = ([float(row.split("|")[i]) for i in (3, 6)] for row in table.splitlines()[-2:])
    assert 1 < hardest[0] < 7 and 0.25 < hardest[1] < 3
    if device in ("a740", "a750", "g610"):  # which have the int8 dot product
        assert 0.25 < simplest[0] <= 1.5 and 0.25 < simplest[1] <= 0.6


@pytest.mark.full
@pytest.mark.parametrize("device", mobile.DEVICES)
def test_every_shader_compiles(board, device):
    assert {"map", "convolution_vector", "softmax"} < {kernel["name"] for kernel in compiled(board, device)}


@pytest.mark.full
@pytest.mark.parametrize("device", mobile.OPENCL_DEVICES)
def test_rusticl_compiles_every_shader(board, device):
    names = set()
    for options in [[], ["--kernels", "reference"], ["--limits", "mali-g72"]]:
        words = ["kernels", "--device", "opencl", "--json", *options]
        done = on(device, board / "bin" / "lapilli", *words, LAPILLI_OPENCL="libOpenCL.so.1")
        result = json.loads(done.stdout)
        assert re.search("FD740|Adreno|Mali", result["device_name"]) and "rusticl" in result["driver"]
        names |= {kernel["name"] for kernel in result["kernels"]}
    assert {"map", "matvec", "matvec_fused", "matmul_light", "attention_teams", "convolution"} < names


def test_the_pis_machine_code_is_shown(board):
    kernels = compiled(board, "pi5", layered(), "--ctx", 1, "--kernels", "reference", "--asm")
    assert all("thrsw" in kernel["code"] for kernel in kernels)


def test_a_second_start_on_a_pi_compiles_nothing(board, tmp_path):
    env = {"LAPILLI_CACHE": str(tmp_path), "V3D_DEBUG": "qpu", "VK_INSTANCE_LAYERS": ""}
    cold, warm = (
        on("pi4", board / "examples" / "copy", status=1, **env).stderr.count("QPU:") for _ in range(2)
    )
    assert warm == cold - 1


@pytest.mark.parametrize("device", ["pi4", "pi5"])
def test_the_copy_without_vulkan_submits_what_v3dv_does(board, tmp_path, device):
    def job_of(example):
        env = {"V3D_JOBS": str(tmp_path / example), "VK_INSTANCE_LAYERS": ""}
        done = on(device, board / "examples" / example, status=1, **env)
        assert "b differs from a" in done.stderr and done.stdout.startswith(
            "a: 1 4 9"
        )  # the mock copies nothing
        job = json.loads((tmp_path / example).read_text())
        *sizes, code, uniforms = job["config"]
        addresses = [code & ~7, uniforms, *job["uniforms"][3:5]]
        assert sorted(addresses) == sorted(job["buffers"])
        return (sizes, code & 7), job["code"], job["uniforms"][:3]

    ours, theirs = job_of("copy_v3d"), job_of("copy")
    assert ours[0] == theirs[0]
    if ours != theirs and "Mesa 26.1." not in on(device, board / "bin" / "lapilli", "devices").stdout:
        pytest.skip("the example has the code of Mesa 26.1, and this release compiles the shader differently")
    assert ours == theirs


@pytest.fixture(scope="module")
def phone():
    env = {"ANDROID_NDK": str(ROOT / "tests/mobile/ndk"), "ARM64_ROOT": str(mobile.ROOT)}
    return build(
        "android-arm64-v8a",
        ["lapilli_cli", "llama_main_cli", "lapilli_shared"],
        "-DCMAKE_BUILD_TYPE=Debug",
        "-DCMAKE_C_FLAGS_DEBUG=",
        env=env,
    )


@pytest.mark.full
@pytest.mark.parametrize("name", ["bin/lapilli", "bin/llama_main", "lib/liblapilli.so"])
def test_the_android_build_asks_only_for_what_bionic_has(phone, name):
    runner(ROOT / "scripts" / "standalone.sh")(phone / name)
    symbols = tool("readelf")("--wide", "--dyn-syms", "--program-headers", phone / name).stdout
    assert set(re.findall(r"LOAD .* (\w+)\n", symbols)) == {"0x4000"}  # not the linker's own default
    needed = set(re.findall(r"GLOBAL +DEFAULT +UND (\w+)", symbols))
    known = set(re.sub("#.*", "", (ROOT / "tests/mobile/bionic.txt").read_text()).split())
    assert "malloc" in needed and needed <= known


@pytest.mark.full
def test_the_android_build_runs_alone(lapilli, phone, tmp_path):
    """In a system that has nothing but the C library."""
    (tmp_path / "lib").mkdir()
    shutil.copy(mobile.ROOT / "usr/lib/aarch64-linux-musl/libc.so", tmp_path / "lib/ld-musl-aarch64.so.1")
    model, tokenizer = layered() / "model.gguf", layered() / "tokenizer.json"

    def alone(name, *words):
        return runner(mobile.QEMU)(
            "-L",
            tmp_path,
            shutil.copy(phone / "bin" / name, tmp_path),
            *words,
            env={"LD_LIBRARY_PATH": os.devnull},
        )

    words = [
        "run",
        model,
        "--tokenizer",
        tokenizer,
        "-p",
        "é",
        "-n",
        3,
        "--temp",
        0,
        "--kernels",
        "reference",
        "--json",
    ]
    assert (
        json.loads(alone("lapilli", *words).stdout)["tokens"]
        == json.loads(lapilli(*words, "--device", "cpu").stdout)["tokens"]
    )
    flags = [f"--model_path={model}", f"--tokenizer_path={tokenizer}", "--prompt=a", "--max_new_tokens=1"]
    assert "PyTorchObserver" in alone("llama_main", *flags).stdout
