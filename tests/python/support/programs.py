"""ExecuTorch programs from the real exporter, cached outside the checkout with their inputs and true outputs.

    def doubler(size):
        import torch  # here, so that a cached program costs no import

        return module(lambda x: (2 * x, x.sum())), (torch.randn(size),)

    def test_doubler(lapilli, device):
        check(lapilli, export("doubler", doubler, 5, kind="xnnpack"), "--device", device)

A program's folder has model.pte, and for each run a folder, such as forward or forward.1, with input_N.npy
and output_N.npy. NumPy has no bfloat16, so such tensors are stored as float32.
"""

import copy
import fcntl
import functools
import hashlib
import inspect
import os
import re
import shutil
import sys
import tempfile
import typing
from collections.abc import Callable, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np
from prerequisites import missing

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lapilli-dev" / "exports"
KINDS = ["portable", "vulkan", "xnnpack"]
TOLERANCE = 1e-4
QUANTIZATIONS = {
    "int8": {"is_per_channel": True},
    "int8-per-tensor": {"is_per_channel": False},
    "int8-dynamic": {"is_per_channel": True, "is_dynamic": True},
}


@dataclass
class Method:
    """What a builder returns, alone or in a dict by name. A plain (module, inputs) stands for one."""

    module: Callable
    inputs: tuple
    dynamic_shapes: object = None
    more_inputs: Sequence[tuple] = ()  # further runs, each from the module's first state


def module(function):
    """A torch module whose forward is the function."""
    import torch

    class Function(torch.nn.Module):
        def forward(self, *inputs):
            return function(*inputs)

    return Function()


def exporter_version():
    try:
        return "-".join(f"{name}-{metadata.version(name)}" for name in ["executorch", "torch"])
    except metadata.PackageNotFoundError as error:
        missing(f"{error.name} is not installed")


def fingerprint(value, seen):
    """Text that changes with the value. For code, that is its source and what it names in its own file."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return f"[{', '.join(fingerprint(item, seen) for item in value)}]"
    if isinstance(value, set | frozenset):
        return repr(sorted(value))
    if inspect.ismodule(value):
        return value.__name__
    if not (inspect.isfunction(value) or inspect.isclass(value)):
        return re.sub(r" at 0x[0-9a-f]+", "", repr(value))
    home = inspect.getmodule(value)
    if (
        value in seen
        or home.__name__ == __name__
        or home.__name__.split(".")[0] in sys.stdlib_module_names
        or "site-packages" in getattr(home, "__file__", "site-packages")
    ):
        return value.__name__
    seen.add(value)
    source = inspect.getsource(value)
    names = sorted(set(re.findall(r"[A-Za-z_]\w*", source)) & set(vars(home)) - {"__file__", "__name__"})
    captured = [cell.cell_contents for cell in getattr(value, "__closure__", None) or []]
    defaults = getattr(value, "__defaults__", None)
    return source + fingerprint([captured, defaults, [vars(home)[name] for name in names]], seen)


@contextmanager
def new_folder(folder):
    """Gives a folder to fill, which takes its name only once it is whole."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder.parent))
    try:
        yield partial
        with suppress(OSError):  # another process was first
            partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def locked(folder):
    """Waits for any other process that is making the folder."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(folder.with_name(f".lock-{folder.name}"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name, write, *arguments):
    """The folder that `write(folder, *arguments)` fills, once for each exporter, source and arguments."""
    key = hashlib.sha256(fingerprint([write, arguments], set()).encode()).hexdigest()[:12]
    folder = CACHE / exporter_version() / f"{name}-{key}"
    if not folder.exists():
        with locked(folder):
            if not folder.exists():
                with new_folder(folder) as partial:
                    write(partial, *arguments)
    return folder


def export(name, build, *arguments, kind="portable", quantize=None, truth="eager", **options):
    """The folder of the program that `build(*arguments)` describes, under torch's seed 0.

    kind       one of KINDS, or a function that returns partitioners
    quantize   one of QUANTIZATIONS, or a function that returns a PT2E quantizer
    truth      "eager", or "executorch" for the outputs of ExecuTorch's own runtime
    constants  a dict of constant methods
    edge       a dict of arguments for EdgeCompileConfig, or a function that returns one
    backend    a dict of arguments for ExecutorchBackendConfig, or a function that returns one
    """
    name = f"{name}-{kind}" if isinstance(kind, str) else name
    return cached(name, write_program, build, arguments, kind, quantize, truth, options)


@functools.cache
def hasten_exporter():
    """Remembers results that the exporter works out again and again. Its files stay the same."""
    if metadata.version("executorch") != "1.5.1":  # this reaches into its internals
        return
    import torch
    from executorch.backends.vulkan.patterns import fusable_patterns
    from torch._export import utils

    for pattern in fusable_patterns.values():
        if pattern.get_graphs_fn:
            pattern.get_graphs_fn = functools.cache(pattern.get_graphs_fn)
    composites = functools.cache(lambda registered: utils._collect_all_valid_cia_ops())
    for user in [torch.export.exported_program, torch.export.decomp_utils]:
        user._collect_all_valid_cia_ops = lambda: composites(len(torch._C._dispatch_get_all_op_names()))
    torch._ops.Callable = typing.Callable  # caches the annotations of a function that is defined very often


def write_program(folder, build, arguments, kind, quantize, truth, options):
    import torch

    hasten_exporter()
    torch.manual_seed(0)
    built = build(*arguments)
    methods = built if isinstance(built, dict) else {"forward": built}
    methods = {name: each if isinstance(each, Method) else Method(*each) for name, each in methods.items()}
    graphs, runs = {}, []
    eagerly = run_eagerly if truth == "eager" else lambda *_: None  # some operators run only in ExecuTorch
    for name, method in methods.items():
        model = method.module.eval()
        if quantize:
            model = quantized(model, method, quantize)
        for number, inputs in enumerate([method.inputs, *method.more_inputs]):
            runs.append((name, f"{name}.{number}" if number else name, inputs, eagerly(model, inputs)))
        graphs[name] = trace(model, method)
    program = lower(graphs, kind, **options)
    (folder / "model.pte").write_bytes(program.buffer)
    program.write_tensor_data_to_file(str(folder))
    for name, run, inputs, outputs in runs:
        if truth == "executorch":
            outputs = run_executorch(folder, name, inputs)
        save_run(folder / run, inputs, outputs)


def trace(model, method):
    import torch

    return torch.export.export(model, copy.deepcopy(method.inputs), dynamic_shapes=method.dynamic_shapes)


def load_kernels():
    """Gives ExecuTorch's runtime. Exporting a quantized operator needs its kernel too."""
    from executorch.extension.pybindings import portable_lib

    import executorch.kernels.quantized  # noqa: F401  # isort: skip  (needs portable_lib loaded)

    return portable_lib


def quantized(model, method, quantize):
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    load_kernels()
    if callable(quantize):
        quantizer = quantize()
    else:
        config = xnnpack.get_symmetric_quantization_config(**QUANTIZATIONS[quantize])
        quantizer = xnnpack.XNNPACKQuantizer().set_global(config)
    observed = prepare_pt2e(trace(model, method).module(), quantizer)
    observed(*method.inputs)
    return convert_pt2e(observed)


def partitioners(kind):
    if kind == "vulkan":
        from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

        return [VulkanPartitioner()]
    if kind == "xnnpack":
        from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

        return [XnnpackPartitioner()]
    return [] if kind == "portable" else kind()


def lower(graphs, kind, constants=None, edge=None, backend=None):
    from executorch import exir

    edge = edge() if callable(edge) else edge
    lowered = exir.to_edge_transform_and_lower(
        graphs,
        partitioner=partitioners(kind),
        constant_methods=constants,
        compile_config=exir.EdgeCompileConfig(**{"_check_ir_validity": False, **(edge or {})}),
    )
    backend = backend() if callable(backend) else backend
    return lowered.to_executorch(exir.ExecutorchBackendConfig(**backend or {}))


def run_eagerly(model, inputs):
    """Works on copies, since a module may change its state and its inputs."""
    import torch

    with torch.no_grad():
        return copy.deepcopy(model)(*copy.deepcopy(inputs))


def run_executorch(folder, method, inputs):
    program = load_kernels()._load_for_executorch(str(folder / "model.pte"))
    return copy.deepcopy(program.run_method(method, copy.deepcopy(inputs)))


def save_run(folder, inputs, outputs):
    import torch
    from torch.utils._pytree import tree_leaves

    folder.mkdir()
    for role, values in [("input", inputs), ("output", outputs)]:
        for number, value in enumerate(tree_leaves(values)):
            if isinstance(value, torch.Tensor):
                value = (value.float() if value.dtype == torch.bfloat16 else value).detach().contiguous()
            np.save(folder / f"{role}_{number}.npy", np.asarray(value))


def files(folder, role):
    """input_0.npy, input_1.npy and so on, for the role "input"."""
    return [folder / f"{role}_{number}.npy" for number in range(len(list(folder.glob(f"{role}_*.npy"))))]


def arrays(folder, role):
    return [np.load(path) for path in files(folder, role)]


def runs(folder):
    return sorted(path.name for path in folder.iterdir() if path.is_dir())


def execute(lapilli, folder, *options, run="forward"):
    """The outputs of `lapilli exec` on one run's inputs."""
    inputs = [word for path in files(folder / run, "input") for word in ["-i", path]]
    data = [word for path in sorted(folder.glob("*.ptd")) for word in ["--data", path]]
    method = run.split(".")[0]
    with tempfile.TemporaryDirectory() as out:
        lapilli("exec", folder / "model.pte", "--method", method, *inputs, *data, "-o", out, *options)
        return arrays(Path(out), "output")


def mismatch(actual, expected, tolerance=TOLERANCE):
    """What is wrong with one output, or None. Floats may be off by tolerance * (1 + |expected|)."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind == "f":
        wrong = ~np.isclose(actual.astype(np.float64), expected, tolerance, tolerance, equal_nan=True)
    else:
        wrong = actual != expected
    if not wrong.any():
        return None
    first = tuple(np.argwhere(wrong)[0])
    where = f"{np.count_nonzero(wrong)} of {wrong.size} elements, first at {[*map(int, first)]}"
    return f"differs in {where}: {actual[first]!s}, not {expected[first]!s}"


def mismatches(actual, expected, tolerance=TOLERANCE):
    if len(actual) != len(expected):
        return [f"{len(actual)} outputs, not {len(expected)}"]
    found = (mismatch(*pair, tolerance) for pair in zip(actual, expected))
    return [f"output {number} {problem}" for number, problem in enumerate(found) if problem]


def check(lapilli, folder, *options, tolerance=TOLERANCE):
    """Asserts that `lapilli exec` with these options gives the true outputs of every run."""
    assert runs(folder)
    for run in runs(folder):
        actual = execute(lapilli, folder, *options, run=run)
        problems = mismatches(actual, arrays(folder / run, "output"), tolerance)
        assert not problems, f"{folder / run}:\n" + "\n".join(problems)
