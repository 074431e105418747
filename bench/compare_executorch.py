#!/usr/bin/env python3
"""Runs `lapilli bench` and ExecuTorch's runtime in alternation on one .pte file, on the CPU.

A language model is measured in tokens a second, and any other program in milliseconds a run. Either way, a
ratio above 1 means that lapilli is faster. ExecuTorch runs in this process, from its Python wheel.
"""

import argparse
import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from rounds import Measure, RunError, add_options, alternate, run, spread, token_measures

# By PyTorch's numbers for them.
DTYPES = {0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32"}
DTYPES |= {7: "float64", 11: "bool", 15: "bfloat16"}


class Peer:
    """A program in ExecuTorch's runtime."""

    def __init__(self, path: str, threads: int) -> None:
        self.torch = importlib.import_module("torch")
        runtime = importlib.import_module("executorch.extension.pybindings.portable_lib")
        importlib.import_module("executorch.kernels.quantized")
        importlib.import_module("executorch.extension.llm.custom_ops.custom_ops")
        runtime._unsafe_reset_threadpool(threads)
        self.program = runtime._load_for_executorch(path)
        self.is_language_model = "get_max_seq_len" in self.program.method_names()
        method = self.program.method_meta("forward")
        self.inputs = [method.input_tensor_meta(index) for index in range(method.num_inputs())]

    def ones(self) -> list[Any]:
        """What `lapilli bench` gives a program."""
        dtypes = [getattr(self.torch, DTYPES[each.dtype()]) for each in self.inputs]
        return [self.torch.ones(each.sizes(), dtype=dtype) for each, dtype in zip(self.inputs, dtypes)]

    def feed(self, tokens: list[int], position: int) -> int:
        """Gives the most likely next token. export_llama takes the first position, and Optimum takes all."""
        longest = self.inputs[0].sizes()[1]
        for start in range(0, len(tokens), longest):
            chunk = tokens[start : start + longest]
            positions = position + start + self.torch.arange(min(len(chunk), self.inputs[1].sizes()[0]))
            logits = self.program.forward([self.torch.tensor([chunk]), positions], clone_outputs=False)[0]
        return int(logits.reshape(-1, logits.shape[-1])[-1].float().numpy().argmax())

    def generate(self, measure: Measure) -> None:
        token = self.feed(list(range(measure.prefill or 1)), 0)
        for position in range(1, measure.decode):
            token = self.feed([token], position)


def seconds(work: Callable[[], object], repeats: int) -> list[float]:
    """Times each repeat, after one to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times[1:]


def run_lapilli(options: argparse.Namespace, key: str, *arguments: object) -> float:
    command = [options.lapilli, "bench", options.model, "--json", "--device", "cpu"]
    command += ["--threads", str(options.threads), *map(str, arguments)]
    result = run(command, dict(os.environ)).result
    return float(result[key])


def compare(
    options: argparse.Namespace,
    measure: str,
    unit: str,
    ours: Callable[[], float],
    theirs: Callable[[], float],
) -> dict[str, Any]:
    lapilli, executorch = alternate(measure, options.rounds, {"lapilli": ours, "executorch": theirs})
    ratio = statistics.median(lapilli) / statistics.median(executorch)
    return {
        "measure": measure,
        "unit": unit,
        "ratio": 1 / ratio if unit == "ms" else ratio,
        "lapilli": lapilli,
        "executorch": executorch,
    }


def compare_tokens(options: argparse.Namespace, peer: Peer, measure: Measure) -> dict[str, Any]:
    arguments = ["-p", measure.prefill, "-n", measure.decode, "-r", options.repeats]

    def theirs() -> float:
        times = seconds(lambda: peer.generate(measure), options.repeats)
        return statistics.mean((measure.prefill + measure.decode) / each for each in times)

    return compare(
        options,
        str(measure),
        "tokens/s",
        lambda: run_lapilli(options, f"{measure.name}_tps", *arguments),
        theirs,
    )


def compare_latency(options: argparse.Namespace, peer: Peer) -> dict[str, Any]:
    inputs = peer.ones()

    def theirs() -> float:
        times = seconds(lambda: peer.program.forward(inputs, clone_outputs=False), options.repeats)
        return 1000 * statistics.mean(times)

    return compare(
        options, "latency", "ms", lambda: run_lapilli(options, "latency_ms", "-r", options.repeats), theirs
    )


def compare_all(options: argparse.Namespace) -> list[dict[str, Any]]:
    peer = Peer(options.model, options.threads)
    if not peer.is_language_model:
        return [compare_latency(options, peer)]
    if len(peer.inputs) != 2:
        raise RunError("this language model has no KV cache; export it with -kv")
    return [compare_tokens(options, peer, measure) for measure in token_measures(options)]


def print_table(options: argparse.Namespace, results: list[dict[str, Any]]) -> None:
    print(
        f"{Path(options.model).name}, {options.threads} threads, ExecuTorch {metadata.version('executorch')}"
    )
    print(f"The median (and range) of {options.rounds} rounds\n")
    print("| Measure | lapilli | ExecuTorch | Ratio of speeds |")
    print("|---|---|---|---|")
    for result in results:
        cells = [
            f"{result['measure']}, {result['unit']}",
            spread(result["lapilli"]),
            spread(result["executorch"]),
        ]
        print(f"| {' | '.join(cells)} | {result['ratio']:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=os.path.abspath, help="a portable or XNNPACK export")
    add_options(parser, prefill=64, decode=64)
    options = parser.parse_args()
    if min(options.rounds, options.repeats, options.threads, max(options.prefill, options.decode)) < 1:
        parser.error("there is nothing to measure")
    try:
        results = compare_all(options)
    except (RunError, OSError, ImportError, RuntimeError) as error:
        sys.exit(f"compare_executorch.py: {error}")
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        print_table(options, results)


if __name__ == "__main__":
    main()
