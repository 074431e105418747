#!/usr/bin/env python3
"""Measures what the self-check and `verify` cost on a GPU, and how much of its time a trace accounts for."""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from rounds import Outcome, RunError, add_options, alternate, run, token_measures

# The drivers' own caches would make a first run look like a later one.
COLD = {"MESA_SHADER_CACHE_DISABLE": "true", "__GL_SHADER_DISK_CACHE": "0"}


def lapilli(options: argparse.Namespace, cache: str, command: str, *more: object) -> Outcome:
    words = [options.lapilli, command, options.model, "--device", options.device, "--strict", "--json"]
    words += ["--ctx", options.ctx, "--threads", options.threads, *more]
    return run([str(word) for word in words], os.environ | COLD | {"LAPILLI_CACHE": cache})


def bench(options: argparse.Namespace, cache: str, *more: object) -> Outcome:
    return lapilli(options, cache, "bench", "-p", options.prefill, "-n", options.decode, "-r", 1, *more)


def self_check(options: argparse.Namespace, cache: str) -> dict[str, float]:
    def first_run(*more: str) -> float:
        with tempfile.TemporaryDirectory() as empty:
            start = time.perf_counter()
            bench(options, empty, *more)
            return time.perf_counter() - start

    sides = {"checked": first_run, "unchecked": lambda: first_run("--no-self-check")}
    checked, unchecked = map(statistics.median, alternate("first run", options.rounds, sides))
    first, later = (bench(options, cache).result["self_check_s"] for _ in range(2))
    return {
        "first_run_added_s": checked - unchecked,
        "first_run_checking_s": first,
        "later_run_checking_s": later,
    }


def verify_memory(options: argparse.Namespace, cache: str) -> dict[str, float]:
    """What is in a discrete GPU's own memory is in neither figure."""
    running = bench(options, cache).peak_rss
    start = time.perf_counter()
    verifying = lapilli(options, cache, "verify", "-r", options.repeats).peak_rss
    figures = {"verify_s": time.perf_counter() - start, "run_rss_mib": running / 2**20}
    return figures | {"verify_rss_mib": verifying / 2**20, "verify_memory_ratio": verifying / running}


def traces(options: argparse.Namespace, cache: str) -> dict[str, float]:
    """The kernels' times, by the GPU's clock, over those of their submissions, by the host's."""
    figures = {}
    for measure in token_measures(options):
        path = Path(cache, "trace.json")
        lapilli(
            options,
            cache,
            "bench",
            "-p",
            measure.prefill,
            "-n",
            measure.decode,
            "-r",
            options.repeats,
            "--trace",
            path,
        )
        events = json.loads(path.read_text())["traceEvents"]
        kernels, submissions = (
            sum(event["dur"] for event in events if event.get("cat") == kind)
            for kind in ["kernel", "submission"]
        )
        figures[f"{measure.name}_trace_ratio"] = kernels / submissions
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a language model")
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--ctx", type=int, default=4096)
    add_options(parser, 512, 32)
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as cache:
            figures = self_check(options, cache) | traces(options, cache) | verify_memory(options, cache)
    except (RunError, OSError) as error:
        sys.exit(f"checks.py: {error}")
    print(
        json.dumps(figures)
        if options.json
        else "\n".join(f"{name:24}{value:.4g}" for name, value in figures.items())
    )


if __name__ == "__main__":
    main()
