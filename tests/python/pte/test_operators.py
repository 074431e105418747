"""Arithmetic, reductions, views and creation, against eager PyTorch."""

import json
import re
from importlib import metadata

import expressions
import numpy as np
import programs
import pytest
from harness import costly


def each(pattern, words):
    return ";".join(pattern.replace("$", word) for word in words.split())


FUNCTIONS = """abs acos acosh asin asinh atan atanh ceil cos cosh erf exp expm1 floor isinf isnan log
    log10 log1p log2 logit neg reciprocal relu round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc"""

GROUPS = {
    "functions": f"""
        {each("$(odd)", FUNCTIONS)}
        logit(odd, 0.1); round(x, decimals=2); floor(log2(2.0 ** arange(-40, 41) * sign(one)))
        F.gelu(x); F.gelu(x, approximate="tanh"); F.elu(odd, 0.5); F.selu(x); F.leaky_relu(odd, 0.2); F.glu(m)
        F.hardtanh(odd, -0.5, 2); F.hardswish(x); F.hardshrink(x); F.silu(far); F.softplus(far)
        x.softmax(1); rows.log_softmax(-1); one.softmax(0)
    """,
    "arithmetic": """
        x + y; sub(x, y, alpha=2.5); x * y; x / y; x + 2; 3 - x; x * 0.3; x / 3; x / 4; one * y; empty + 1
        aten.add.Scalar(x, 2, 3); aten.sub.Scalar(l, 2, 3); aten.mul.Scalar(l, 0.5); aten.div.Scalar(l, 7)
        div(f, f2, rounding_mode="floor"); div(f, f2, rounding_mode="trunc")
        div(l, l2, rounding_mode="trunc")
        aten.div.Scalar_mode(l, -7, rounding_mode="floor"); l // l2; f % f2; l % -7; fmod(f, f2); fmod(l, 7)
        atan2(x, y); maximum(odd, one); minimum(x, y); 2 ** x; l2 ** 3; m.abs() ** m
        odd ** 2; odd ** 3; x ** 0.5; x ** -0.5; odd ** -1; x ** 0; x ** 4
        l & l2; l | 5; i ^ i2; ~l; l << 3; bitwise_right_shift(l, l2.abs())
        f == f; l != 0; x < y; x <= 0.5; l > 2.5; odd >= one
        logical_and(f, l2); logical_or(b, b2); logical_xor(b, f2); logical_not(odd)
        where(mask, x, y); x.masked_fill(mask, -inf); odd.clamp(-1, 2); odd.clamp(max=1); x.clamp(2, 1)
        x.clamp(y, one); l.clamp(-3, 2 ** 40); l.clamp(min=0.5)
    """,
    "reductions": """
        x.sum(); x.sum((0, 2)); x.sum(-1, True); empty.sum(1); one.sum(0); rows.sum(1); b.sum(0); l.sum(1)
        x.mean(); x.mean((2, 3), True); empty.mean(1); l.mean(dtype=float32); x.prod(1); l2.prod()
        x.var(); x.var((1, 3), False); x.var(0, correction=0.5, keepdim=True); rows.var(1); x.std(2)
        stack(var_mean(x, 1)); x.amax((1, 2)); x.amin(0, True); ties.amax(1); x.max(); l.min()
        x.max(1)[0]; ties.max(1)[1]; ties.min(1, True)[1]; x.argmax(); x.argmin(2); x.argmax(keepdim=True)
        one.argmax(0); b.any(); b.any(1); u.any(0); f.any((0, 1), True); b.any(()); empty.any(1); b.all(1)
        x.cumsum(1); rows.cumsum(1); b.cumsum(0); x.topk(2, 2)[0]; x.topk(3, largest=False)[1]; v.topk(1)[1]
        x.sort(1, True)[0]; ties.sort(stable=True)[1]; x.median(); x.median(2, True)[0]; ties.median(1)[1]
    """,
    "views": """
        x.view(6, -1); x.permute(2, 0, -1, 1).reshape(8, 15); x.transpose(1, 3); m.t(); y.squeeze()
        y.squeeze(1)
        y.unsqueeze(-2); y.expand(2, -1, 4, 5); x.clone(); x.detach(); empty.view(0, 7); one.view(1, 1)
        x[:, 1:]; x[..., -4:100:2]; x[:, :, 3:1]; x[1, :, -1]; v[3]; x.narrow_copy(3, -3, 2); m.unbind(1)[4]
        m.split(4, 1)[1]; m.split([1, 0, 3])[2]; x.diagonal(1, 3, 1); m.diagonal(-2); m.diagonal(9)
        x.unfold(3, 2, 2); m.as_strided((3, 3), (5, 2), 1); cat([x, x[:, :1], x], 1)
        cat([v, l2, empty.flatten()])
        stack([m, m * 2], -1); stack([one, one]); y.repeat(2, 2, 3, 1); x.repeat(2, 1, 1, 2, 1, 2)
        v.repeat(0)
        x.flip(1, 3); x.roll(7); x.roll((1, -6), (1, 3)); x.tril(); m.tril(-1); m.triu(2)
        slice_scatter(m, m[:, :2] * 2, 1, 1, 6, 3); select_scatter(m, l2.float(), 1, -2); aten.copy(x, y)
        l2.abs().repeat_interleave(l2.abs(), output_size=13); m.repeat_interleave(2, 1)
        x.masked_scatter(mask, rows); x.masked_select(mask); mask.nonzero()
    """,
    "creation": """
        full((2, 3), 2.5); full((2,), -7, dtype=int8); full((3,), True); zeros(2, 0); ones(3, dtype=int64)
        full_like(x, -inf); zeros_like(l); scalar_tensor(3.5); aten.fill(m, 2); aten.fill(m, one)
        arange(5); arange(9, -4, -3); arange(0.5, 2, 0.1); arange(3, 3); arange(4, dtype=float32)
        aten.native_dropout(x, 0.5, False)[0]; aten.native_dropout(x, 1.0, True)[0]
    """,
    # ExecuTorch's issue 13503: its Vulkan delegate takes dtypes that it has no shaders for, and then aborts.
    "dtypes": """
        h + h2; h * 0.375; aten.mul.Scalar(h, 0.1); h / f2; bf * bf2; h * one; l * one; u + c2; u * u
        c * c
        s * s * s; -u; ~u; ~b; b + b2; b * f; u - 200; c.abs(); c // c2; u << 2; c >> 1
        exp(c2); sigmoid(b); h.relu(); s.clamp(-5, 5); h > 0.1; where(b, u, h2)
        cat([b, c]); u.sum(); c.cumsum(1); h.amax(1); b.amin(0); u.argmax(1)
        f.half(); f.bfloat16(); f.long(); f.bool(); l.to(uint8); (l * 9).to(int8); b.double(); h.int()
        u.flip(0)
    """,
    # ExecuTorch's issue 14053: its Vulkan reductions refuse some layouts.
    "layouts": ";".join(
        f"x.permute{order}.mean({axes})"
        for order in [(0, 2, 3, 1), (3, 1, 0, 2)]
        for axes in [0, 1, 2, 3, (1, 2), (0, 3), (0, 1, 3)]
    )
    + "; y.expand(3, 4, 5).sum((0, 1)); x[:, ::2, 1:].amax((1, 2)); x.transpose(1, 3).argmax()",
    # ExecuTorch's issue 22323: the tanh in GELU overflows on some GPUs, and gives NaN.
    "overflow": 'F.gelu(far, approximate="tanh"); F.gelu(far); tanh(far); sigmoid(far); far.log_softmax(0)',
}


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.gpu_sample(group=["creation", "layouts", "overflow", "reductions"])
def test_portable(lapilli, device, group):
    expressions.check(lapilli, group, GROUPS[group], device)


# ExecuTorch 1.5.1 drops x.detach() as a repeat of the output x.clone(), writes the exact GELU for the tanh
# form, and fails to export the others.
MISEXPORTED = {
    "vulkan": ["x.detach()", "x.roll(7)", "x.roll((1, -6), (1, 3))"],
    "xnnpack": ['F.gelu(x, approximate="tanh")', "x.max(1)[0]"],
}


@pytest.mark.parametrize("kind", MISEXPORTED)
@pytest.mark.parametrize("group", costly(*GROUPS))
def test_delegated(lapilli, device, group, kind):
    kept = [source for source in expressions.split(GROUPS[group]) if source not in MISEXPORTED[kind]]
    expressions.check(lapilli, group, ";".join(kept), device, kind=kind)


@pytest.mark.full
@pytest.mark.parametrize("left", expressions.DTYPES)
def test_every_pair_of_dtypes(lapilli, device, left):
    forms = "A + B; A * B; A / B; A < B; maximum(A, B); where(b, A, B); cat([A[0], B]); A.abs().to(B.dtype)"
    forms += "; A + B[0]; A[1, 1] * B[0]"
    others = [name for name in expressions.DTYPES if left == "d" or name != "d"]  # only the CPU has float64
    text = each(forms.replace("B", "$2"), " ".join(others))
    text += "; A + 1; A * 2.5; A == True; A.sum(0); A.cumsum(0); A.amax(1); A.any(0); A.sort(stable=True)[1]"
    text = text.replace("A.abs()", "A" if left == "b" else "A.abs()").replace("A", left)
    expressions.check(lapilli, f"dtypes-{left}", text, device, strict=left != "d")


def test_the_portable_library_is_covered(program):
    programs.exporter_version()
    listing = metadata.distribution("executorch").locate_file("executorch/kernels/portable/functions.yaml")
    names = re.findall(r"^- (?:op|func): ([\w:]+)", listing.read_text(), re.MULTILINE)
    assert len(names) > 200
    missing = program("missing")(*sorted({name if "::" in name else f"aten::{name}" for name in names}))
    assert missing.stdout.split() == ["aten::view_as_real_copy"]  # it takes complex numbers


POSITIONS = """m[:, part(at, 3, 6)]; m[part(at, 1, 4)]; m.select(1, part(at, 1, 6).start)
    slice_scatter(m, m[:, :2] * 2, 1, (p := part(at, 2, 6)).start, p.stop)
    select_scatter(m, l2, 1, part(at, 1, 6).start); arange((q := part(at, 3, 6)).start, q.stop)"""
OTHER_POSITIONS = [{"at": [0]}, {"at": [3]}]


def plan(lapilli, folder):
    return json.loads(lapilli("plan", folder / "model.pte", "--device", "cpu", "--json").stdout)


def refusal(lapilli, device, folder, tmp_path, replaced):
    """The message for the first run's inputs, some of them replaced by index."""
    inputs = programs.files(folder / "forward", "input")
    for index, elements in replaced.items():
        array = np.array(elements, np.load(inputs[index]).dtype)
        inputs[index] = tmp_path / f"{index}.npy"
        np.save(inputs[index], array)
    words = [word for path in inputs for word in ["-i", path]]
    return lapilli("exec", folder / "model.pte", *words, "-o", tmp_path, "--device", device, status=1).stderr


def test_a_position_is_data(lapilli, device, tmp_path):
    expressions.check(lapilli, "positions", POSITIONS, device, more=OTHER_POSITIONS)
    folder = expressions.export("positions", POSITIONS, OTHER_POSITIONS)
    assert "gather" in {node["op"] for node in plan(lapilli, folder)["nodes"]}  # planned without a position
    for position in [-1, 4]:
        assert "a position within its axis" in refusal(lapilli, device, folder, tmp_path, {1: [position]})


def test_views_and_numbers_cost_no_nodes(lapilli):
    text = "x.view(6, 20).t()[3:9:2, None].expand(3, 2, 6).clone().unbind(1)[1].split(2)[0][1] * 3"
    assert [node["op"] for node in plan(lapilli, expressions.export("free", text))["nodes"]] == ["affine"]


def test_an_int64_may_use_all_32_bits(lapilli, device):
    text = "at + 1; -1 - at - 1; at * -1; at.sum(); (f2 / 0).long().clamp(0, 0)"
    expressions.check(lapilli, "widest", text, device, more=[{"at": [2**31 - 2]}])


def test_random_numbers(lapilli, device):
    count = 1 << 16
    text = f"rand({count}); rand({count}); randn({count}); rand({count}, dtype=float16)"
    text += "; aten.native_dropout(rows, 0.25, True)[0] / rows"
    folder = expressions.export("random", text)
    first, second, normal, half, dropped = programs.execute(lapilli, folder, "--device", device, "--strict")
    noise = 5 / count**0.5  # five deviations
    assert first.min() >= 0 and first.max() < 1 and half.max() < 1
    assert np.abs(np.sort(first) - np.linspace(0, 1, count)).max() < noise / 2
    assert np.abs(np.corrcoef([first[1:], first[:-1], second[1:], second[:-1]]) - np.eye(4)).max() < noise
    assert abs(normal.mean()) < noise and abs(normal.std() - 1) < noise
    assert abs((np.abs(normal) < 1).mean() - 0.6827) < noise / 2
    assert set(dropped.round(4).flat) == {0, np.float32(1.3333)}
    assert abs((dropped == 0).mean() - 0.25) < 0.025
