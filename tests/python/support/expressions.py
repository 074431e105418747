"""Programs whose outputs are PyTorch expressions, one a line or between semicolons, so that one export covers
many operators. The expressions name the tensors of `tensors()`, torch's functions, `F` and `aten`."""

import re

import programs

DTYPES = {"f": "float32", "h": "float16", "bf": "bfloat16", "d": "float64", "i": "int32", "l": "int64"}
DTYPES |= {"s": "int16", "c": "int8", "u": "uint8", "b": "bool"}


def tensors():
    import torch

    inf, nan = float("inf"), float("nan")
    found = {
        "x": torch.randn(2, 3, 4, 5),
        "y": torch.randn(3, 1, 5),
        "m": torch.randn(4, 6),
        "v": torch.randn(7),
        "one": torch.tensor(1.5),
        "empty": torch.zeros(2, 0, 3),
        "rows": torch.randn(3, 3001) + 100,
        "ties": torch.tensor([[2, 7, 7, 1, 1], [3, nan, 3, -inf, nan]]),
        "odd": torch.tensor([-inf, -1e30, -500, -20, -2.5, -1, -1e-6, 0, 0.5, 1, 1.5, 8, 90, 1e30, inf, nan]),
        "far": torch.tensor([-1e30, -1e13, -500, -90, -20, -11, 11, 20, 90, 500, 1e13, 1e30]),
        "mask": torch.rand(4, 5) < 0.5,
        "at": torch.tensor([2]),
    }
    # Each dtype has a matrix, and a row without zeros that broadcasts against it: f and f2, h and h2 ...
    for name, dtype in DTYPES.items():
        matrix, row = torch.randn(3, 4) * 30, torch.tensor([3.25, -2.5, 7.75, 1.5])
        matrix[0, 0] = 0
        if name == "u":
            matrix, row = matrix.abs() * 2, row.abs()
        if name == "b":
            matrix, row = matrix > 0, row > 2
        found[name], found[f"{name}2"] = matrix.to(getattr(torch, dtype)), row.to(getattr(torch, dtype))
    return found


def split(text):
    return [part.strip() for part in re.split(r"[;\n]", text) if part.strip()]


def build(text, more=()):
    """`more` has a dict for each further run, of the inputs that differ."""
    import torch

    scope = {**vars(torch), "F": torch.nn.functional, "aten": torch.ops.aten, "part": part}
    inputs = {name: tensor for name, tensor in tensors().items() if name in re.findall(r"\w+", text)}

    def forward(*values):
        return [eval(expression, scope, dict(zip(inputs, values))) for expression in split(text)]

    runs = [{**inputs, **{name: torch.tensor(value) for name, value in run.items()}} for run in more]
    return programs.Method(
        programs.module(forward), tuple(inputs.values()), more_inputs=[tuple(run.values()) for run in runs]
    )


def part(position, length, size):
    """The bounds of a slice that starts where a tensor says."""
    import torch

    start = position.item()
    torch._check(start >= 0)
    torch._check(start + length <= size)
    return slice(start, start + length)


def export(name, text, more=(), kind="portable"):
    return programs.export(f"operators-{name}", build, text, more, kind=kind)


def check(lapilli, name, text, device, more=(), kind="portable", tolerance=programs.TOLERANCE, strict=True):
    folder = export(name, text, more, kind)
    for run in programs.runs(folder):
        actual = programs.execute(lapilli, folder, "--device", device, *["--strict"] * strict, run=run)
        outputs = zip(split(text), actual, programs.arrays(folder / run, "output"), strict=True)
        problems = {source: programs.mismatch(*pair, tolerance) for source, *pair in outputs}
        wrong = [f"{source} {problem}" for source, problem in problems.items() if problem]
        assert not wrong, f"{folder / run}:\n" + "\n".join(wrong)
