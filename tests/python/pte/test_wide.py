"""float64, and int64 beyond 32 bits, against eager PyTorch."""

import json

import expressions
import numpy as np
import programs
import pytest
from harness import costly
from programs import Method, export, mismatches, module
from test_operators import FUNCTIONS, each, refusal
from test_plugin import MIRROR
from test_pte import calls  # noqa: F401

EXACT = 1e-12  # one step in f32 would be off by 1e-8
ONLY_THE_CPU = "which only the CPU computes"

# No f32 holds these, and the last row loses its differences in one.
DOUBLES = np.array([[0.1, -1 / 3, 2 / 7, 0.9], [1e-50, -2.6, 1e50, 7.3], 1.7e9 + np.array([0, 1, 31, 0.1])])
IMAGES = {"X": "(x.double() / 3)", "W": "d2.sin().view(2, 1, 1, 2)", "M": "m.double()"}
FLOAT64 = {
    "elements": """
        d[:, 1:] - d[:, :-1]; sub(d, d2, alpha=0.1); d * d2; d / d2; d // d2; d % d2; d.abs() ** d2; d - i2
        d * tensor(0.1, dtype=float64); d + tensor([0.1, 0.2, 0.3, 0.4], dtype=float64); d * f2
        (d + 1).float()
        d.exp(); d.sin(); d.sqrt(); d.sigmoid(); d.floor(); -d; (d * d).isinf(); d[2] < d[2, 1]
        d[2].long() * 9
        d.clamp(-0.1, 0.7); F.leaky_relu(d, 0.1); where(b, d, 0.1); full((2,), 0.1, dtype=float64)
        arange(0.1, 1, 0.3, dtype=float64); cat([d, f]); F.pad(d, (1, 0), value=0.1); (l + 2**40).double()
    """,
    "lines": """
        d.sum(1); d.mean(1); d[2].var(); d.prod(1); d.amax(1); d.argmax(1); d.cumsum(1); d.softmax(1)
        d.sort(1)[1]; d.topk(2)[0]; d[at]; d.index_put([at], d2, True); d.flip(1); f.sum(dtype=float64)
        F.embedding(at, arange(12, dtype=float64).view(4, 3) / 7); d @ d.T; addmm(d2, d, M[:, :4], beta=0.1)
    """,
    "layers": """
        F.conv2d(X[:, :2], W, d2[:2], groups=2); F.max_pool2d(X, 2); F.avg_pool2d(X, 3, 1, 1)
        F.layer_norm(M, (6,)); F.interpolate(X, (7, 3), mode="bilinear"); aten._adaptive_avg_pool2d(X, (3, 2))
    """,
    "functions": each("$(d[:2])", FUNCTIONS)
    + """; logit(d, 0.1); round(d[0], decimals=2); F.gelu(d); F.gelu(d, approximate="tanh"); F.elu(d, 0.3)
        F.hardtanh(d, -0.1, 0.3); F.hardswish(d); F.hardshrink(d, 0.1); F.hardsigmoid(d); F.glu(d)
        atan2(d, d2)
        fmod(d, d2); maximum(d, d2); d ** 3; d.log_softmax(1); d.median(1)[0]; d[:2].std(1); d.tril()
        d.half()
    """,
    "more layers": """
        F.conv_transpose2d(X[:, :2], W, stride=2); F.group_norm(X, 3); F.rms_norm(M, (6,), d2.repeat(2)[:6])
        F.batch_norm(X, d[0, :3], d2[:3].abs()); F.interpolate(X, (7, 8)); F.adaptive_max_pool2d(X, 3)
        F.interpolate(X, (3, 3), mode="bilinear", antialias=True); cdist(M, M[:2], 3); F.pdist(M)
        F.grid_sample(X, X[..., :2].sin(), "bicubic", "reflection", False)
        F.scaled_dot_product_attention(X, X, X)
        F.embedding_bag(l2.abs() % 3, M, at - 2, mode="mean"); d.scatter_add(1, l.abs() % 4, d)
    """,
}


@pytest.mark.parametrize("group", ["elements", "lines", "layers", *costly("functions", "more layers")])
@pytest.mark.gpu_sample(group=["elements"])
def test_float64(lapilli, device, group):
    text = FLOAT64[group]
    for letter, image in IMAGES.items():
        text = text.replace(letter, image)
    more = [] if group == "layers" else [{"d": DOUBLES}]
    expressions.check(lapilli, "float64", text, device, more, tolerance=EXACT, strict=False)


# The first run has small integers, the second has results beyond 32 bits, and the third inputs beyond 53.
LARGER = [{"l2": [2**31 - 1, -(2**31), 70000, -1]}, {"l2": [2**62 + 1, -(2**55) - 3, 2**62 + 2, 7]}]
INT64 = {
    "elements": """
        l + l2; sub(l, l2, alpha=3); l * l2; l2 ** 3; l2 << 20; l2 >> 33; -l2; l2.abs(); l2 // l2[3]
        l2 % 1000
        l2 & l; ~l2; l2 < l2[2]; maximum(l, l2); l2.clamp(-5); where(b, l, l2); l2.int(); l2.float()
        l2.bool()
        cat([l[0], l2]); (f2 * l2[2] / 8).long(); m[l2 % 4]
    """,
    "lines": """
        l2.sum(); l2.prod(); l2.cumsum(0); l2.amax(); l2.argmax(); l2.sort()[0]; l2[at]; l @ l2[:, None]
        l.index_put([at], l2, True); l.scatter(0, at.expand(1, 4), l2[None])
        slice_scatter(l, l2[None], 0, 1, 2)
        F.max_pool2d(l2.view(1, 2, 2), 2)
    """,
}


@pytest.mark.parametrize("group", INT64)
def test_int64(lapilli, device, group):
    expressions.check(lapilli, "int64", INT64[group], device, LARGER, strict=False)


@pytest.mark.parametrize("group", INT64)
def test_small_integers_stay_on_the_gpu(lapilli, vulkan, group):
    folder = expressions.export("int64", INT64[group], LARGER)
    actual = programs.execute(lapilli, folder, "--device", vulkan, "--strict")
    assert not mismatches(actual, programs.arrays(folder / "forward", "output"))


def test_int64_constants_and_layers(lapilli, device):
    text = """l + (2**60 + 1); l * tensor([2**40, 1, 2, 3]); l == 2**32; full((2,), -(2**63)); i + 2**40
        arange(2**60, 2**60 + 5, 2); arange(0, 2**33, 2**31); F.pad(l, (1, 0), value=2**40)
        F.conv1d(l[None], l.T[:, :, None] * 2**40); F.avg_pool2d(l[None] * (2**40 + 1), 2)"""
    expressions.check(lapilli, "int64", text, device, strict=False)


@pytest.fixture
def fall_back(monkeypatch):
    """Lets `calls` leave nodes to the CPU."""
    monkeypatch.setenv("CALLS_FALL_BACK", "1")


def lone_overflows():
    """A method for each way to outgrow 32 bits, since one that is noticed would hide the others."""
    import torch

    def moving_range(x):
        first = x[0].item()
        return torch.arange(first, first + 3)

    low, high = -(2**31), 2**31 - 1
    first = torch.zeros(2, dtype=torch.int64)
    cases = {
        "add": (lambda x: x + x.flip(0), [high, 1]),
        "mul": (lambda x: x * x, [2**16, 3]),
        "shift": (lambda x: x << 20, [2**11, 3]),
        "neg": (lambda x: -x, [low, 1]),
        "divide": (lambda x: x[:1] // x[1:], [low, -1]),
        "prod": (lambda x: x.prod(), [10**5, 10**5]),
        "cumsum": (lambda x: x.cumsum(0), [2**30, 2**30]),
        "scatter": (lambda x: x.scatter_add(0, first, x), [2**30, 1]),
        # The products differ by 2^32, and are equal in f32.
        "matmul": (lambda x: x[None, :2] @ x[2:, None], [2**30 + 4, -(2**30), 2**30, 2**30]),
        "truncate": (lambda x: (x * 3.0).long(), [2**30, 1]),
        "pool": (lambda x: torch.nn.functional.max_pool2d(x.view(1, 1, 2), (1, 2)), [2**24 + 1, 1]),
        "item": (lambda x: torch.full((1,), x[0].item() + 5), [high, 1]),
        "range": (moving_range, [high - 1, 1]),
        "branch": (
            lambda x: torch.cond((x * x).sum() > 0, lambda x: x + 1, lambda x: x - 1, (x,)),
            [2**16, 0],
        ),
    }
    return {name: Method(module(function), (torch.tensor(x),)) for name, (function, x) in cases.items()}


def test_each_overflow_is_noticed(calls, device, fall_back):  # noqa: F811
    folder = export("overflows", lone_overflows)
    names = programs.runs(folder)
    results = calls(folder / "model.pte", device, *[(name, folder / name) for name in names])
    for name, (nodes, outputs) in zip(names, results):
        assert nodes >= 0 and not mismatches(outputs, programs.arrays(folder / name, "output")), (
            name,
            outputs,
        )


def test_the_vulkan_delegate_has_forgotten_int64_and_is_exact_all_the_same(lapilli, device):
    text = "(l * l2 + l2) * l2; l2.int() * l2.int() + 1; (f2 * 4).long() * l2 * l2"
    expressions.check(lapilli, "int64", text, device, LARGER, kind="vulkan", strict=False)


def test_strict_says_why_a_gpu_cannot(lapilli, vulkan, tmp_path):
    folder = expressions.export("wide", "l2 * l2")
    np.save(tmp_path / "x.npy", np.array([1, 2, 2**16, 3]))
    command = ["exec", folder / "model.pte", "-i", tmp_path / "x.npy", "-o", tmp_path, "--device", vulkan]
    assert ONLY_THE_CPU in lapilli(*command, "--strict", status=1).stderr


def test_a_plug_in_is_offered_no_wide_node(lapilli):
    expressions.check(lapilli, "int64", INT64["lines"], MIRROR, LARGER, strict=False)
    model = expressions.export("wide", "d + d2") / "model.pte"
    assert ONLY_THE_CPU in lapilli("plan", model, "--device", MIRROR, "--strict", status=1).stderr


def test_wide_work_on_constants_leaves_the_gpu_whole(lapilli, vulkan):
    text = """x[0, 0, 0] * (arange(5, dtype=float64) / 7).sin().float()
        m[arange(4) * 2**20 * 2**20 % 3 + at - 2]
        l + (arange(4, dtype=float64) * 2.5).long(); x.double().view(-1).float() + 1"""
    expressions.check(lapilli, "wide-constants", text, vulkan)


def test_a_wide_index_is_checked_whole(lapilli, tmp_path):
    folder = expressions.export("wide-index", "m[at]")
    assert f"{2**32 + 1} is not from -4 to 3" in refusal(lapilli, "cpu", folder, tmp_path, {1: [2**32 + 1]})


def accumulator(floats):
    import torch

    class Accumulator(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2, dtype=torch.int64))
            self.register_buffer("calls", torch.zeros(floats))

        def forward(self, x):
            self.total.add_(x)
            self.calls.add_(1)
            return self.total * 1, self.calls[:1] * 1

    return Accumulator(), (torch.tensor([1, 2]),)


def accumulate(calls, device, floats, steps):  # noqa: F811
    model = export("wide-accumulator", accumulator, floats) / "model.pte"
    results = calls(model, device, *[("forward", [np.array([step, 1])]) for step in steps])
    return [(out[0][0], out[0][1], out[1][0]) if nodes >= 0 else out for nodes, out in results]


@pytest.mark.parametrize("steps", [[5, 2**30, 2**30, 2**30, 1], [5, 2**40, 1], [2**31 - 1, 1, 1], [2**40, 1]])
def test_state_outgrows_32_bits(calls, device, fall_back, steps):  # noqa: F811
    assert accumulate(calls, device, 1, steps) == [(t, n, n) for n, t in enumerate(np.cumsum(steps), 1)]


def test_a_call_that_strict_refuses_leaves_the_state_as_it_was(calls, vulkan):  # noqa: F811
    first, *refused, last = accumulate(calls, vulkan, 1, [5, 2**31 - 1, 2**40, 7])
    assert (first, last) == ((5, 1, 1), (12, 2, 2)) and all(ONLY_THE_CPU in text for text in refused)


def test_state_that_is_too_large_to_take_back_starts_again_and_says_so(calls):  # noqa: F811
    first, failure, *rest = accumulate(calls, "cpu", 1 << 19, [2**30] * 4)
    assert first == (2**30, 1, 1) and "start again" in failure and rest == [(2**30, 1, 1), (2**31, 2, 2)]


def test_outputs_that_are_the_next_inputs_survive_a_second_run(calls):  # noqa: F811
    model = expressions.export("wide", "l2 * l2") / "model.pte"
    results = calls(model, "cpu", ("forward", [np.array([3, -5, 7, 11])]), *[("forward", "-")] * 3)
    assert results[-1][1][0].tolist() == [3**16, 5**16, 7**16, 11**16]


def test_wide_nodes_are_verified_saved_and_replayed(lapilli, vulkan, tmp_path):
    folder = expressions.export("int64", INT64["lines"], LARGER)
    inputs = [word for path in programs.files(folder / "forward.2", "input") for word in ["-i", path]]
    lapilli(
        "verify",
        folder / "model.pte",
        *inputs,
        "--device",
        vulkan,
        "--prefixes",
        "--save",
        tmp_path / "cases",
    )
    cases = json.loads((tmp_path / "cases" / "cases.json").read_text())["cases"]
    assert "i64" in {node["output"]["type"] for case in cases for node in case["nodes"]}
    lapilli("verify", tmp_path / "cases", "--device", "cpu")
