"""Exports the cases of ExecuTorch's operator suite into the cache, for operator_suite.py."""

import copy
import functools
import gc
import importlib
import logging
import multiprocessing
import os
import pkgutil
import unittest
import warnings
import zlib
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from types import SimpleNamespace

import hosted
import programs
import torch
from executorch.backends.test.harness import stages
from executorch.backends.test.suite import models, operators
from executorch.backends.vulkan.test import tester as vulkan
from executorch.backends.xnnpack.test.tester import tester as xnnpack
from torch.utils._pytree import tree_leaves

LOWERINGS = {
    "portable": stages.ToEdgeTransformAndLower,
    "vulkan": vulkan.ToEdgeTransformAndLower,
    "xnnpack": xnnpack.ToEdgeTransformAndLower,
    hosted.edition(): lambda: stages.ToEdgeTransformAndLower(hosted.partitioner),
}


class Apart(Exception):
    """A case that has no right answer or no program."""


@dataclass
class Recorder:
    """Stands in for the suite's runner, and keeps the modules and inputs that a test hands it."""

    calls: list = field(default_factory=list)
    _flow = SimpleNamespace(quantize=False)

    def lower_and_run_model(self, model, inputs, generate_random_test_inputs=None, dynamic_shapes=None):
        self.calls.append((model.eval(), copy.deepcopy(inputs), dynamic_shapes))


def tests_in(package):
    """(file, name, function) for each test in one of the suite's packages."""
    for module in pkgutil.iter_modules(package.__path__):
        if module.name.startswith("test_"):
            members = vars(importlib.import_module(f"{package.__name__}.{module.name}"))
            for name in sorted(name for name in members if name.startswith("test_")):
                yield module.name.removeprefix("test_"), name, members[name]


def record(name, test, *arguments):
    """(module, inputs, dynamic shapes) for each case of a test."""
    recorder = Recorder()
    torch.manual_seed(zlib.crc32(name.encode()))
    with suppress(unittest.SkipTest):
        test(recorder, *arguments)
    return recorder.calls


@functools.cache
def operator_cases():
    """(name, a function that gives the case): the first of each file, then the second, and so on."""
    files = defaultdict(list)
    for file, name, test in tests_in(operators):
        calls = record(name, test, *[torch.float32] * (test.__code__.co_argcount - 1))
        for number, call in enumerate(calls):
            files[file].append((f"{file}/{name.removeprefix('test_')}.{number}", lambda call=call: call))
    return [case for cases in zip_longest(*files.values()) for case in cases if case]


def model_cases():
    """The same for the models, which are too large to build before they are wanted."""
    for _, name, test in tests_in(models):
        if getattr(test, "__unittest_skip__", False):
            continue
        (choices,) = [mark.args[1] for mark in test.pytestmark if mark.args[0] == "use_dynamic_shapes"]
        for dynamic in choices:
            yield (
                f"models/{name.removeprefix('test_')}.{'dynamic' if dynamic else 'static'}",
                lambda call=(name, test, torch.float32, dynamic): record(*call)[0],
            )


def lower(graph, flow):
    lowering, finish = LOWERINGS[flow](), stages.ToExecutorch()
    lowering.run(graph)
    if flow != "portable" and "executorch_call_delegate" not in lowering.graph_module.code:
        raise Apart("the delegate takes nothing")
    finish.run(lowering.artifact)
    return finish.artifact.buffer


def prepare(model, inputs, dynamic_shapes):
    """Gives the traced graph, the inputs and the eager outputs."""
    outputs = []
    for seed in range(2):
        torch.manual_seed(seed)
        outputs.append(programs.run_eagerly(model, inputs))
    first, second = map(tree_leaves, outputs)
    if not all(torch.allclose(a, b, 0, 0, equal_nan=True) for a, b in zip(first, second)):
        raise Apart("the eager result is random")
    return (
        torch.export.export(model, copy.deepcopy(inputs), dynamic_shapes=dynamic_shapes),
        inputs,
        outputs[0],
    )


def export_case(root, flows, name, build):
    """Gives each flow that lacks it a program's folder, or a folder with apart.txt that says why not."""
    prepared = functools.cache(lambda: prepare(*build()))
    for flow in flows:
        if (root / flow / name).exists():
            continue
        with programs.new_folder(root / flow / name) as folder:
            try:
                graph, inputs, outputs = prepared()
                program = lower(copy.deepcopy(graph), flow)
            except Exception as error:
                why = error if isinstance(error, Apart) else f"does not export\n{error!r}"
                (folder / "apart.txt").write_text(f"{why}\n")
            else:
                (folder / "model.pte").write_bytes(program)
                programs.save_run(folder / "forward", inputs, outputs)
    gc.collect()


def export_cases(root, flows, cases):
    for name, build in cases:
        export_case(root, flows, name, build)
        print(name, flush=True)


@contextmanager
def quiet_and_quick():
    """Without freezing, collections would walk all of PyTorch, many times in each case."""
    programs.hasten_exporter()
    logging.disable(logging.CRITICAL)
    gc.freeze()
    gc.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        gc.enable()
        logging.disable(logging.NOTSET)


def export(root, flows, wanted, jobs):
    """Exports the cases whose names `wanted` accepts, in `jobs` processes."""
    if jobs > 1:
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    cases = [*operator_cases(), *model_cases()]
    root.mkdir(parents=True, exist_ok=True)
    listing = root / f".cases-{os.getpid()}"
    listing.write_text("".join(f"{name}\n" for name, _ in cases))
    listing.rename(root / "cases.txt")
    cases = [case for case in cases if wanted(case[0])]
    with quiet_and_quick():
        fork = multiprocessing.get_context("fork")
        others = [
            fork.Process(target=export_cases, args=(root, flows, cases[i::jobs])) for i in range(1, jobs)
        ]
        for other in others:
            other.start()
        export_cases(root, flows, cases[::jobs])
        for other in others:
            other.join()
