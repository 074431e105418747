"""The plug-in ABI, through the example, built outside the tree, and through tests/plugin/mirror.c."""

import json
import re
import shutil

import networks
import pytest
from engine import Engine
from harness import BUILD, ROOT, tool
from layered_model import assert_right, layered
from llama_programs import tiny_llama
from programs import arrays, check, mismatches, runs
from pte_programs import stateful
from test_limits import LIMITS
from zoo import ZOO

MIRROR = f"plugin:{BUILD}/tests/libmirror_plugin.so"
EXAMPLE = f"plugin:{BUILD}/tests/libexample_plugin.so"  # with the build's sanitizers

# Version 1 for good: each enum's prefix, first number and names in order. Only their ends may grow.
NUMBERS = {
    "type": (
        "",
        1,
        "f32 f16 bf16 i32 q8_cache q4_0 q4_1 q5_0 q5_1 q8_0 q2_k q3_k q4_k q5_k q6_k iq4_nl iq4_xs",
    ),
    "op": (
        "",
        1,
        "map reduce scan softmax argsort gather scatter matmul convolution pool argmax embedding "
        "rms_norm linear gated rope cache_write attention gated_gelu sliding_attention",
    ),
    "function": (
        "fn_",
        1,
        "copy neg abs sign to_float to_int round_f16 round_bf16 affine clamp floor ceil trunc round snap"
        " reciprocal sqrt rsqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh"
        " asinh acosh atanh erf sigmoid silu gelu gelu_tanh hardswish add sub mul div floor_div fmod "
        "remainder pow max min atan2 and or xor shift_left shift_right equal not_equal less less_equal "
        "where",
    ),
    "reduction": ("reduce_", 1, "sum product max min argmax argmin"),
    "softmax": ("softmax_", 1, "plain log safe"),
    "pairs": ("pairs_", 1, "adjacent halves"),
    "life": ("", 1, "constant state temporary inner"),
    "rounding": ("rounds_", 0, "nothing to_int16 to_f16 to_int8"),
}
# Likewise each struct's fields, at their offsets on a 64-bit machine.
FIELDS = {
    "lap_plugin_tensor": "size:0 type:8 life:12 rank:16 shape:24 stride:72 storage:120 buffer:128 start:136 "
    "bytes:144 offset:152",
    "lap_plugin_node": "size:0 op:8 function:12 reduction:16 softmax:20 pairs:24 op_name:32 name:40 "
    "input_count:48 inputs:56 output:64 first_row:72 alpha:80 beta:84 low:88 high:92 epsilon:96 scale:100 "
    "taps:104 stride:116 dilation:128 padding:140 groups:152 transposed:156 descending:157 accumulate:158 "
    "reach:160",
    "lap_plugin_partition": "size:0 node_count:8 nodes:16",
    "lap_plugin_host": "size:0 type_bytes:8 decode:16 encode:24 reached:32",
    "lap_plugin_request": "size:0 host:8 option_count:16 keys:24 values:32 threads:40",
    "lap_plugin_device": "size:0 name:8 driver:16 memory_bytes:24 max_storage_bytes:32 discrete:40",
    "lap_plugin": "size:0 version:8 open:16 close:24 refuses:32 run:40 prepare:48 release:56 allocate:64 "
    "deallocate:72 write:80 read:88 pack:96 rounding:104",
}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The example's device, built from a copy that has the one header and nothing else of ours."""
    folder = shutil.copytree(ROOT / "examples" / "plugin", tmp_path_factory.mktemp("outside") / "plugin")
    (folder / "include" / "lapilli").mkdir(parents=True)
    shutil.copy(ROOT / "include" / "lapilli" / "plugin.h", folder / "include" / "lapilli")
    tool("cmake")("-G", "Ninja", "-S", folder, "-B", folder / "build", f"-DLAPILLI_INCLUDE={folder}/include")
    tool("cmake")("--build", folder / "build")
    return f"plugin:{folder}/build/libexample.so"


@pytest.fixture
def report(lapilli):
    return lambda *words, **more: json.loads(lapilli(*words, "--json", **more).stdout)


@pytest.fixture
def engine_on(program, tmp_path):
    """Held to the tolerance of f32, with the other devices on their reference kernels."""
    return lambda device, **env: Engine(program("logits"), device, "reference", tmp_path, env)


def completion(device):
    text = ["--tokenizer", layered() / "tokenizer.json", "-p", "Hello", "--ignore-eos"]
    return ["run", layered(), *text, "--ctx", 32, "-n", 3, "--temp", 0, "--device", device]


def mobilenet():
    return networks.published("mobilenet", "vulkan")


def counts(done):
    return {word: int(count) for count, word in re.findall(r"(\d+) (\w+)", done.stdout.splitlines()[-1])}


def test_numbers_and_layouts_are_pinned_and_the_header_stands_alone(tmp_path):
    facts = ["LAP_PLUGIN_VERSION == 1", "sizeof(lap_plugin_error) == 512"]
    for prefix, first, names in NUMBERS.values():
        facts += [f"LAP_PLUGIN_{prefix}{name} == {n}".upper() for n, name in enumerate(names.split(), first)]
    header = (ROOT / "include" / "lapilli" / "plugin.h").read_text()
    assert len(re.findall(r"^ +LAP_PLUGIN_\w+ = ", header, re.MULTILINE)) == len(facts) - 2
    for struct, fields in FIELDS.items():
        places = re.findall(r"(\w+):(\d+)", fields)
        facts += [f"sizeof(void *) != 8 || offsetof({struct}, {name}) == {at}" for name, at in places]
    (tmp_path / "pins.c").write_text(header + "".join(f'_Static_assert({f}, "{f}");\n' for f in facts))
    tool("cc")("-std=c11", "-Wall", "-Wpedantic", "-Werror", "-fsyntax-only", tmp_path / "pins.c")


@pytest.mark.slow
def test_the_example_passes_the_cases_that_it_takes(report, example):
    (device,) = report("doctor", "--device", example)["devices"]
    assert (device["id"], device["name"], device["kind"]) == (example, "Example", "plugin")
    assert device["cases_passed"] > 200 and device["cases_declined"] > 200
    assert (device["cases_failed"], device["failures"]) == (0, []) and "error" not in device


@pytest.mark.slow
def test_the_abi_carries_every_case(program):
    """But for per-token positions, ring caches and masks that are not causal, which it is not offered."""
    done = program("kernels")("--device", MIRROR)
    result = counts(done)
    hidden = r"^declined .* (page_size=|ring|unmasked|biased).*: the plug-in ABI cannot describe it$"
    assert result.pop("declined") == len(re.findall(hidden, done.stdout, re.MULTILINE))
    assert result.pop("passed") > 400 and result == {"failed": 0}


@pytest.mark.parametrize("device", [MIRROR, EXAMPLE], ids=["mirror", "example"])
def test_a_sample_of_the_table(program, device):
    result = counts(program("kernels")("--device", device, "--part", "1/7"))
    assert result["passed"] > 20 and result["failed"] == 0


def test_a_case_that_is_declined_in_whole_or_in_part_has_not_passed(program):
    for name, reason in [("argmax", "argmax: the example lacks"), ("norm_gated", "gated: the example lacks")]:
        done = program("kernels")("--device", EXAMPLE, "--filter", name, status=1)
        assert counts(done) == {"passed": 0, "failed": 0, "declined": done.stdout.count(reason)}


@pytest.mark.parametrize(("kind", "flaw"), [("off", "wrong"), ("overrun", "overwrites")])
def test_a_wrong_plugin_is_caught(report, program, kind, flaw):
    device = f"{MIRROR},wrong={kind}"
    (checked,) = report("doctor", "--device", device, "--filter", "tied", status=3)["devices"]
    assert checked["cases_failed"] > 0 == checked["cases_passed"]
    done = program("kernels")("--device", device, "--filter", "tied", "--part", "1/4", status=1)
    assert counts(done)["passed"] == 0 and ("overwritten" in done.stdout) == (kind == "overrun")
    result = report("verify", *ZOO["mobilenet"](), "--device", device, "-r", 1, status=3)
    first = result["first_mismatch"]
    assert (first["device"], first["kernel"], first["flaw"]) == (MIRROR, "linear", flaw)


@pytest.mark.parametrize("kind", ["off", "overrun"])
def test_the_self_check_takes_a_wrong_operator_from_a_plugin(lapilli, engine_on, tmp_path, kind):
    device, env = f"{MIRROR},wrong={kind}", {"LAPILLI_CACHE": str(tmp_path / "cache")}
    assert_right(engine := engine_on(device, LENIENT="1", **env))
    assert re.search(rf"warning: on {re.escape(MIRROR)} .* set aside .*: linear \(wrong\)", engine.notes)
    plan = json.loads(lapilli("plan", layered(), "--device", device, "--json", env=env).stdout)
    assert {node["op"] for node in plan["nodes"] if node["device"] == "cpu"} == {"linear"}
    done = lapilli(*completion(device), "--strict", env=env, status=1)
    assert "cannot run linear" in done.stderr and "failed the self-check" in done.stderr
    assert_right(engine := engine_on(MIRROR, **env))  # with other options it has verdicts of its own
    assert "set aside" not in engine.notes


def test_the_nodes_that_it_takes_are_checked_where_it_declines_others(program):
    done = program("kernels")(
        "--device", f"{MIRROR},wrong=off,skip=gated", "--filter", "norm_gated", status=1
    )
    assert counts(done)["failed"] == done.stdout.count("FAIL") > 0 and "declined" not in done.stdout


def test_declared_rounding_shows_in_the_kernels_name_and_is_allowed_for(program):
    done = program("kernels")("--device", f"{MIRROR},wrong=off,rounding=3", "--filter", "linear_cache")
    assert done.stdout.count("linear_int8") == counts(done)["passed"]


def test_a_llama_with_its_cache_on_the_example_matches_transformers(report, engine_on, example):
    plan = report("plan", layered(), "--device", example, "--ctx", 32)
    places = {(node["op"], node["device"]) for node in plan["nodes"]}
    assert {op for op, device in places if device == example} >= {"linear", "cache_write", "attention"}
    assert {op for op, device in places if device == "cpu"} == {"embedding", "rope", "gated", "argmax"}
    assert plan["state_bytes"] == 4 * 2 * 32 * 128 * 2 and plan["weight_bytes"] > plan["cpu_bytes"] > 0
    assert_right(engine_on(example, LENIENT="1"), batch=5)


@pytest.mark.parametrize("options", ["", ",limit=70000"], ids=["whole", "split"])
def test_a_llama_wholly_in_a_plugins_own_memory(report, engine_on, options):
    plan = report("plan", layered(), "--device", MIRROR + options, "--ctx", 32, "--strict")
    assert plan["partitions"] == 1 and (plan["largest_binding_bytes"] <= 70000) == bool(options)
    assert_right(engine_on(MIRROR + options), batch=5)


@pytest.mark.slow
def test_a_llama_split_over_a_plugin_a_gpu_and_the_cpu(lapilli, engine_on, example, vulkan, tmp_path):
    device = f"{example},skip=linear,rest={vulkan}"
    done = lapilli(*completion(device), "--gpu-memory", 2, "--json", "--trace", tmp_path / "trace")
    result, events = json.loads(done.stdout), json.loads((tmp_path / "trace").read_text())["traceEvents"]
    tracks = {(event["args"]["device"], event["tid"]) for event in events if event.get("cat") == "kernel"}
    assert dict(tracks).keys() == {example, result["rest"], "cpu"} and len(set(dict(tracks).values())) == 3
    engine = engine_on(device, LENIENT="1", GPU_MEMORY=str(2 << 20))
    assert_right(engine)
    assert re.search(r"[123] of 4 layers run on vulkan", engine.notes)


@pytest.mark.parametrize("rest", ["cpu", pytest.param("vulkan", marks=pytest.mark.slow)])
def test_a_convolutional_network_matches_pytorch(request, lapilli, report, example, rest):
    device = f"{example},rest={request.getfixturevalue(rest) if rest == 'vulkan' else rest}"
    nodes = report("plan", mobilenet() / "model.pte", "--device", device)["nodes"]
    assert {node["device"] for node in nodes if node["op"] == "convolution"} == {example}
    assert {node["device"].split(":")[0] for node in nodes} == {"plugin", rest}
    check(lapilli, mobilenet(), "--device", device)


@pytest.mark.slow
def test_a_convolutional_network_split_three_ways(lapilli, report, example, vulkan, tmp_path):
    """The GPU binds too little for the larger convolutions."""
    (tmp_path / "limits.json").write_text(json.dumps(LIMITS))
    options = ["--device", f"{example},skip=convolution,rest={vulkan}", "--limits", tmp_path / "limits.json"]
    nodes = report("plan", mobilenet() / "model.pte", *options)["nodes"]
    assert {node["device"].split(":")[0] for node in nodes} == {"plugin", "vulkan", "cpu"}
    check(lapilli, mobilenet(), *options)


def test_a_programs_state_lasts_from_call_to_call(program, tmp_path):
    folder = stateful(True, True, True)
    words = []
    for run in runs(folder):
        (tmp_path / run).mkdir()
        words += [run.split(".")[1], folder / run, tmp_path / run]
    program("calls")(folder / "model.pte", MIRROR, *words)
    assert words
    for run in runs(folder):
        assert not mismatches(arrays(tmp_path / run, "output"), arrays(folder / run, "output"))


@pytest.mark.slow
@pytest.mark.parametrize("device", [MIRROR, EXAMPLE], ids=["mirror", "example"])
def test_matrices_that_are_converted_as_they_are_read(report, device):
    options = ["--device", device, "--weights", "q4_0", "--filter", "linear", "--ctx", 16, "-r", 1]
    result = report("verify", tiny_llama("vulkan") / "model.pte", *options)
    assert result["ok"] and result["nodes_checked"] > 0


@pytest.mark.parametrize(
    ("device", "model"),
    [(EXAMPLE, "mobilenet"), pytest.param(MIRROR, "llama-odd-sizes", marks=pytest.mark.slow)],
    ids=["example", "mirror"],
)
def test_a_sound_plugin_verifies(report, device, model):
    result = report("verify", *ZOO[model](), "--device", device, "--prefixes", "-r", 1)
    assert result["ok"] and result["device"] == device and result["prefixes_checked"] > 0


def test_a_run_says_what_ran_on_the_plugin(lapilli, report, tmp_path):
    result = report(*completion(EXAMPLE), "--trace", tmp_path / "trace")
    assert (result["device"], result["device_kind"], result["rest"]) == (EXAMPLE, "plugin", "cpu")
    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    work = [event["args"] for event in events if event.get("cat") == "kernel"]
    share = sum(w["operations"] for w in work if w["device"] == EXAMPLE) / sum(w["operations"] for w in work)
    assert 0.9 < share < 1 and result["arithmetic_share"] == pytest.approx(share, rel=1e-3)
    notes = lapilli(*completion(EXAMPLE)).stderr
    assert re.search(rf"^{result['fallback_nodes']} of \d+ nodes fell back to the CPU", notes, re.MULTILINE)
    assert notes.splitlines()[-1].startswith(
        f"device: {EXAMPLE}, Example, plugin kernels, driver plain loops;"
    )


@pytest.mark.parametrize(("device", "kernel"), [(EXAMPLE, "attention"), (MIRROR, "several")])
def test_a_profile_times_nodes_as_finely_as_the_plugin_reports_them(report, device, kernel):
    result = report("bench", layered(), "--device", device, "-p", 2, "-n", 2, "-r", 1, "--profile")
    assert kernel in {row["kernel"] for row in result["profile"] if row["device"] == device}
    assert result["decode_tps"] > 0 and "ceilings" not in result


@pytest.mark.parametrize(
    ("device", "words"),
    [
        (EXAMPLE, "cannot run embedding in embedding: the example lacks the operator"),
        (f"{MIRROR},fail=refuses", "the plug-in gave no reason"),
    ],
)
def test_strict_gives_the_plugins_reason(lapilli, device, words):
    assert words in lapilli(*completion(device), "--strict", status=1).stderr


@pytest.mark.parametrize(
    ("device", "words"),
    [
        ("plugin", "needs a library's path"),
        ("plugin:/none/libnone.so", "cannot load plugin:/none/libnone.so"),
        ("plugin:libnone.so", "put ./ before"),
        (f"plugin:{__file__}", "cannot load"),
        ("plugin:libm.so.6", "does not export lapilli_plugin"),
        (f"{EXAMPLE},colour", "is KEY=VALUE"),
        (f"{EXAMPLE},colour=red", "failed to open: it has no option 'colour'"),
        (f"{EXAMPLE},rest=tpu", "no device 'tpu'"),
        (f"{MIRROR},fail=run,mute=1", "failed to run a partition: it gave no reason"),
        (f"{MIRROR},fail=run,mute=2", f"failed to run a partition: {'x' * 512}\n"),
    ],
    ids=range(10),
)
def test_a_device_that_is_of_no_use_is_explained(lapilli, device, words):
    assert words in lapilli(*completion(device), status=1).stderr


def test_a_spoilt_table_is_explained(lapilli):
    methods = "open close refuses run prepare release allocate deallocate write read"
    faults = {"none": "offers nothing for version 1", "version": "has version 2", "short": "needs at least"}
    for fault, words in (faults | {name: f"lacks the method '{name}'" for name in methods.split()}).items():
        assert words in lapilli("plan", layered(), "--device", MIRROR, env={"TABLE": fault}, status=1).stderr
    lapilli("plan", layered(), "--device", MIRROR, env={"TABLE": "long"})
    assert "has version 2" in lapilli("doctor", "--device", MIRROR, env={"TABLE": "version"}, status=1).stderr


# The mirror aborts if the host has not given back every buffer and partition.
@pytest.mark.parametrize(
    ("method", "successes"),
    {
        "open": [0],
        "allocate": [0, 1, 5],
        "write": [0, 5, 19],
        "pack": [0, 5],
        "prepare": [0, 1],
        "run": [0, 2],
        "read": [0, 1],
    }.items(),
)
def test_a_failure_at_any_call_is_an_error(lapilli, method, successes):
    for after in successes:
        done = lapilli(*completion(f"{MIRROR},fail={method},after={after}"), status=1)
        assert re.search(f"{re.escape(MIRROR)} failed to {method}.*: a staged fault in {method}", done.stderr)
