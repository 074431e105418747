"""Where the work ran and how long it took: the last line, --trace, --profile and --dot."""

import itertools
import json
import re

import networks
import pytest
from harness import tool
from layered_model import SHAPE, layered

LINE = re.compile(
    r"device: (?P<id>[\w:]+), .*, driver .*; (?P<nodes>[\d.]+)% of nodes and (?P<arithmetic>[\d.]+)% "
    r"of arithmetic ran there; .* copied across"
)
CUT = ["--gpu-memory", 2]  # too little for all layers


@pytest.fixture
def run(lapilli):
    text = ["--tokenizer", layered() / "tokenizer.json", "-p", "Hello", "--ctx", 32, "--ignore-eos"]
    return lambda *options, **more: lapilli("run", layered(), *text, *options, **more)


def tally(done):
    return json.loads(done.stdout)


def events(path, category):
    return [event for event in json.loads(path.read_text())["traceEvents"] if event.get("cat") == category]


def test_a_run_ends_with_where_it_ran(run, device):
    line = LINE.fullmatch(run("--device", device, "-n", 2, "--temp", 0).stderr.splitlines()[-1])
    assert line["id"].startswith(device) and (line["nodes"], line["arithmetic"]) == ("100", "100")


def test_sampling_on_the_host_is_counted_with_the_logits_that_it_needs(run, vulkan):
    greedy, sampled = (tally(run("--device", vulkan, "-n", 4, "--temp", temp, "--json")) for temp in [0, 1])
    assert greedy["node_share"] == 1 > sampled["node_share"] > 0.9
    assert sampled["copied_bytes"] - greedy["copied_bytes"] == 4 * (331 - 1) * 4  # logits for each id


def test_the_shares_of_a_cut_model_are_those_of_its_trace(run, vulkan, tmp_path):
    result = tally(
        run("--device", vulkan, *CUT, "-n", 3, "--temp", 0, "--json", "--trace", tmp_path / "trace")
    )
    work = [event["args"] for event in events(tmp_path / "trace", "kernel")]
    on_gpu = sum(one["operations"] for one in work if one["device"] != "cpu")
    assert 0 < result["node_share"] < 1
    assert result["arithmetic_share"] == pytest.approx(
        on_gpu / sum(one["operations"] for one in work), rel=1e-3
    )


def test_a_trace_has_each_dispatch_within_its_submission(lapilli, vulkan, tmp_path):
    options = ["--device", vulkan, "-p", 0, "-n", 2, "-r", 1, "--submit-ms", 0, "--json"]
    result = tally(lapilli("bench", layered(), *options, "--trace", tmp_path / "trace"))
    kernels, submissions = (events(tmp_path / "trace", kind) for kind in ["kernel", "submission"])
    assert (
        len([one for one in kernels if one["name"] != "transfer"])
        == len(submissions) * result["dispatches_per_token"]
    )
    for track in [kernels, submissions]:
        assert all(a["dur"] >= 0 and a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(track))
    assert 0 < sum(one["dur"] for one in kernels) <= sum(one["dur"] for one in submissions)


def test_tracing_changes_no_token(run, device, tmp_path):
    options = ["--device", device, "-n", 4, "--temp", 0]
    assert run(*options, "--trace", tmp_path / "trace").stdout == run(*options).stdout


def test_a_trace_that_cannot_be_written_fails_before_the_run(run, tmp_path):
    done = run("--device", "cpu", "--trace", tmp_path / "none" / "trace", status=1)
    assert "none/trace" in done.stderr and not done.stdout


@pytest.mark.slow
def test_a_profile_counts_the_models_arithmetic(lapilli, device):
    options = ["--device", device, "-p", 4, "-n", 2, "-r", 1, "--profile", "--json"]
    result = tally(lapilli("bench", layered(), *options))
    assert min(result["ceilings"].values()) > 0
    assert {row["phase"] for row in result["profile"]} == {"prefill", "decode"}
    products = [row for row in result["profile"] if row["phase"] == "decode" and "linear" in row["operators"]]
    width, hidden = SHAPE["hidden_size"], SHAPE["intermediate_size"]
    weights = SHAPE["num_hidden_layers"] * (3 * width * width + 3 * width * hidden) + 331 * width
    assert sum(row["gflop_per_s"] * row["ms"] * 1e6 for row in products) == pytest.approx(
        2 * weights, rel=0.02
    )
    assert sum(row["gb_per_s"] * row["ms"] * 1e6 for row in products) == pytest.approx(
        weights * 34 / 32, rel=0.05
    )


@pytest.mark.slow
def test_a_network_has_a_profile_too(lapilli):
    model = networks.published("mobilenet", "vulkan") / "model.pte"
    text = lapilli("bench", model, "--device", "cpu", "-r", 1, "--profile").stdout
    assert re.search("KERNEL .* GB/S .* GFLOP/S", text) and "convolution" in text


def test_graphviz_reads_the_partitions(lapilli, vulkan):
    options = ["plan", layered(), "--device", vulkan, "--ctx", 32, *CUT]
    plan = tally(lapilli(*options, "--json"))
    drawing = json.loads(tool("dot")("-Tdot_json", stdin=lapilli(*options, "--dot").stdout.encode()).stdout)
    clusters = [len(one["nodes"]) for one in drawing["objects"] if "nodes" in one]
    parts = [node["partition"] for node in plan["nodes"]]
    assert clusters == [parts.count(number) for number in range(plan["partitions"])] and len(clusters) > 1
    assert len(drawing["edges"]) >= len(parts) - 1
    assert all(node["reason"] for node in plan["nodes"] if node["device"] == "cpu")
