"""Exports the cases of ExecuTorch's operator suite into the cache, for operator_suite.py."""

import copy
import functools
import gc
import importlib
import logging
import pkgutil
import unittest
import warnings
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from types import SimpleNamespace

import programs
import torch
from executorch.backends.test.harness import stages
from executorch.backends.test.suite import operators
from executorch.backends.vulkan.test import tester as vulkan
from executorch.backends.xnnpack.test.tester import tester as xnnpack
from torch.utils._pytree import tree_leaves

LOWERINGS = {
    "portable": stages.ToEdgeTransformAndLower,
    "vulkan": vulkan.ToEdgeTransformAndLower,
    "xnnpack": xnnpack.ToEdgeTransformAndLower,
}


class Apart(Exception):
    """A case that has no right answer or no program."""


@dataclass
class Recorder:
    """Stands in for the suite's runner, and keeps the modules and inputs that a test hands it."""

    calls: list = field(default_factory=list)
    _flow = SimpleNamespace(quantize=False)

    def lower_and_run_model(self, model, inputs, generate_random_test_inputs=None, dynamic_shapes=None):
        self.calls.append((model.eval(), copy.deepcopy(inputs)))


def cases_of(file):
    """(name, module, inputs) for each case in one of the suite's files."""
    tests = vars(importlib.import_module(f"{operators.__name__}.test_{file}"))
    for name in sorted(name for name in tests if name.startswith("test_")):
        recorder, test = Recorder(), tests[name]
        torch.manual_seed(zlib.crc32(name.encode()))
        with suppress(unittest.SkipTest):
            test(recorder, *[torch.float32] * (test.__code__.co_argcount - 1))
        for number, call in enumerate(recorder.calls):
            yield f"{file}/{name.removeprefix('test_')}.{number}", *call


def suite_files():
    names = [module.name for module in pkgutil.iter_modules(operators.__path__)]
    return [name.removeprefix("test_") for name in names if name.startswith("test_")]


def lower(graph, flow):
    lowering, finish = LOWERINGS[flow](), stages.ToExecutorch()
    lowering.run(graph)
    if flow != "portable" and "executorch_call_delegate" not in lowering.graph_module.code:
        raise Apart("the delegate takes nothing")
    finish.run(lowering.artifact)
    return finish.artifact.buffer


def prepare(model, inputs):
    """Gives the traced graph and the eager outputs."""
    outputs = []
    for seed in range(2):
        torch.manual_seed(seed)
        outputs.append(programs.run_eagerly(model, inputs))
    first, second = map(tree_leaves, outputs)
    if not all(torch.allclose(a, b, 0, 0, equal_nan=True) for a, b in zip(first, second)):
        raise Apart("the eager result is random")
    return torch.export.export(model, copy.deepcopy(inputs)), outputs[0]


def export_case(root, flows, name, model, inputs):
    """Gives each flow that lacks it a program's folder, or a folder with apart.txt that says why not."""
    prepared = functools.cache(lambda: prepare(model, inputs))
    for flow in flows:
        if (root / flow / name).exists():
            continue
        with programs.new_folder(root / flow / name) as folder:
            try:
                graph, outputs = prepared()
                program = lower(copy.deepcopy(graph), flow)
            except Exception as error:
                why = error if isinstance(error, Apart) else f"does not export\n{error!r}"
                (folder / "apart.txt").write_text(f"{why}\n")
            else:
                (folder / "model.pte").write_bytes(program)
                programs.save_run(folder / "forward", inputs, outputs)
    gc.collect()


def export(root, flows, wanted):
    """Exports the cases whose names `wanted` accepts: the first of each file, then the second, and so on."""
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    programs.hasten_exporter()
    rounds = zip_longest(*[list(cases_of(file)) for file in suite_files()])
    cases = [case for cases in rounds for case in cases if case]
    root.mkdir(parents=True, exist_ok=True)
    (root / "cases.txt").write_text("".join(f"{name}\n" for name, *_ in cases))
    # Collections would walk all of PyTorch, many times in each case.
    gc.freeze()
    gc.disable()
    for number, case in enumerate(cases, 1):
        if wanted(case[0]):
            export_case(root, flows, *case)
            print(f"{number}/{len(cases)} {case[0]}", flush=True)
    gc.enable()
