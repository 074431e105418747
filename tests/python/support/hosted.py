"""Programs that run in ExecuTorch's own runtime, with Lapilli as a delegate.

folder = export_for_us("doubler", doubler, 5)
check(folder, device="vulkan")
"""

import ctypes
import functools
import hashlib
import os
import shutil
import sys

import llama_programs
import numpy as np
import programs
import smollm2_programs
from harness import BUILD, ROOT
from prerequisites import missing

PACKAGE = ROOT / "python" / "lapilli" / "executorch"


def use_libraries():
    """Python cannot load a sanitized library, so that build borrows the plain one's for exporting."""
    is_plain = "LAPILLI_SANITIZE:STRING=\n" in (BUILD / "CMakeCache.txt").read_text()
    folder = (BUILD if is_plain else ROOT / "build") / "lib"
    if not (folder / "liblapilli_executorch.so").exists():
        missing(f"{folder} has no delegate, which needs ExecuTorch's wheel and a C++ compiler")
    os.environ["LAPILLI_LIBRARY_DIR"] = str(folder)
    if str(PACKAGE.parents[1]) not in sys.path:
        sys.path.append(str(PACKAGE.parents[1]))


def partitioner(**options):
    use_libraries()
    from lapilli.executorch import LapilliPartitioner

    return LapilliPartitioner(**options)


def edition():
    """Changes with the code that exports."""
    sources = [(PACKAGE / f"{name}.py").read_bytes() for name in ["backend", "partitioner", "support"]]
    return "lapilli-" + hashlib.sha256(b"".join(sources)).hexdigest()[:8]


def export_for_us(name, build, *arguments, after="portable", ours=None, **options):
    """programs.export with our partitioner. It has the options `ours`, and what the kind `after` leaves."""

    def kind():
        return [*programs.partitioners(after), partitioner(**ours or {})]

    return programs.export(f"{name}-{edition()}", build, *arguments, kind=kind, **options)


@functools.cache
def runtime():
    use_libraries()
    portable_lib = programs.load_kernels()
    ctypes.CDLL(str(BUILD / "tests" / "libcustom_operator.so"))
    return portable_lib


def use(**options):
    """Loads the delegate, and sets its options."""
    runtime()
    from lapilli.executorch import load

    load(**options)


def last_error():
    from lapilli.executorch import last_error

    return last_error()


class Hosted:
    """A loaded method, which takes and gives arrays."""

    def __init__(self, folder, method="forward", **options):
        use(**options)
        data = next((str(path) for path in folder.glob("*.ptd")), None)
        self.program, self.method = runtime()._load_for_executorch(str(folder / "model.pte"), data), method

    def value(self, index, array):
        import torch

        try:
            declared = self.program.method_meta(self.method).input_tensor_meta(index)
        except IndexError:  # it is no tensor
            return array.item()
        tensor = torch.from_numpy(array)
        return tensor.bfloat16() if declared.dtype() == 15 else tensor

    def __call__(self, *inputs):
        import torch

        values = [self.value(i, x) if isinstance(x, np.ndarray) else x for i, x in enumerate(inputs)]
        outputs = self.program.run_method(self.method, values)
        return [np.asarray(y.float() if getattr(y, "dtype", 0) == torch.bfloat16 else y) for y in outputs]


def problems(folder, tolerance=programs.TOLERANCE, **options):
    """What is wrong with the runs of a folder of programs.py. One loaded method does all of its own."""
    found, methods = [], {}
    assert programs.runs(folder)
    for run in programs.runs(folder):
        name = run.split(".")[0]
        methods[name] = methods.get(name) or Hosted(folder, name, **options)
        actual = methods[name](*programs.arrays(folder / run, "input"))
        wrong = programs.mismatches(actual, programs.arrays(folder / run, "output"), tolerance)
        found += [f"{run}: {problem}" for problem in wrong]
    return found


def check(folder, **options):
    assert problems(folder, **options) == []


def calls(folder, method="forward"):
    """The back ends and operators that a method calls, in order."""
    from executorch.exir._serialize._program import deserialize_pte_binary

    program = deserialize_pte_binary((folder / "model.pte").read_bytes()).program
    (plan,) = [plan for plan in program.execution_plan if plan.name == method]
    steps = [instruction.instr_args for instruction in plan.chains[0].instructions]
    return [
        plan.delegates[step.delegate_index].id
        if hasattr(step, "delegate_index")
        else plan.operators[step.op_index].name
        for step in steps
        if hasattr(step, "args")
    ]


def write_llama(folder, source, flags):
    """As export_llama, which has no flag for another partitioner. `source` writes a Meta checkpoint."""
    from executorch.examples.models.llama import export_llama_lib as exporter

    programs.hasten_exporter()
    sys.setrecursionlimit(4096)
    checkpoint = source(folder / "checkpoint")
    files = ["-c", checkpoint / "consolidated.00.pth", "-p", checkpoint / "params.json"]
    arguments = exporter.build_args_parser().parse_args([*map(str, files), *flags.split()])
    model = exporter._prepare_for_llama_export(exporter.LlmConfig.from_args(arguments)).export()
    model.to_edge_transform_and_lower([partitioner()]).to_executorch().save_to_pte(str(folder / "model.pte"))
    shutil.rmtree(checkpoint)


def tiny_checkpoint(folder):
    """With the arrays and the tokenizer of llama_programs.py beside it."""
    from tiny_models import tiny_model

    model = tiny_model(**llama_programs.SHAPE)
    ids = model.ids(llama_programs.CONTEXT)
    np.save(folder.parent / "ids.npy", ids)
    np.save(folder.parent / "logits.npy", model.logits(ids))
    return model.write_meta(folder, hidden_dim=llama_programs.SHAPE["intermediate_size"])


def tiny_llama(flags=""):
    flags += f" --max_seq_length {llama_programs.CHUNK} --max_context_length {llama_programs.CONTEXT}"
    return programs.cached(
        f"llama-{edition()}", write_llama, tiny_checkpoint, f"{llama_programs.CUSTOM} {flags}"
    )


def smollm2_checkpoint(folder):
    source = smollm2_programs.snapshot()
    for name in ["tokenizer.json", "tokenizer_config.json"]:
        shutil.copy(source / name, folder.parent)
    return smollm2_programs.write_checkpoint(source, folder)


def smollm2():
    flags = '--max_seq_length 2048 --max_context_length 2048 --metadata {"get_bos_id":1,"get_eos_ids":[2]}'
    return programs.cached(
        f"smollm2-{edition()}", write_llama, smollm2_checkpoint, f"{llama_programs.CUSTOM} {flags}"
    )
