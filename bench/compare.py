#!/usr/bin/env python3
"""Runs `lapilli bench` and llama-bench in alternation on one GGUF file, and prints their speeds and ratios.

llama.cpp gets its best settings for each measure: they are found first, and then held for every round.
"""

import argparse
import itertools
import json
import os
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rounds import Measure, RunError, add_options, alternate, log, run, spread, token_measures

MIB = 1 << 20
COOPMAT_SWITCHES = ("GGML_VK_DISABLE_COOPMAT", "GGML_VK_DISABLE_COOPMAT2")


@dataclass(frozen=True)
class Settings:
    """One way to run llama.cpp."""

    flash_attention: bool
    switches: tuple[str, ...]

    def __str__(self) -> str:
        flash = f"flash attention {'on' if self.flash_attention else 'off'}"
        return ", ".join([flash, *(f"{switch}=1" for switch in self.switches)])


@dataclass(frozen=True)
class Sample:
    speed: float
    peak_rss: int
    device: str

    def __float__(self) -> float:
        return self.speed


def shared_options(options: argparse.Namespace, measure: Measure) -> list[str]:
    """The two programs spell these alike."""
    values = {
        "-p": measure.prefill,
        "-n": measure.decode,
        "-d": options.depth,
        "-r": options.repeats,
        "--threads": options.threads,
    }
    return [str(word) for pair in values.items() for word in pair]


def run_lapilli(options: argparse.Namespace, measure: Measure) -> Sample:
    command = [options.lapilli, "bench", options.model, "--json", "--strict", "--device", options.device]
    result, peak_rss = run(command + shared_options(options, measure), dict(os.environ))
    return Sample(result[f"{measure.name}_tps"], peak_rss, result["device_name"])


def run_llama(options: argparse.Namespace, measure: Measure, settings: Settings) -> Sample:
    environment = {name: value for name, value in os.environ.items() if name not in COOPMAT_SWITCHES}
    environment |= dict.fromkeys(settings.switches, "1")
    kind, _, index = options.device.partition(":")
    if index:
        environment["GGML_VK_VISIBLE_DEVICES"] = index
    # Naming the device makes llama.cpp fail where it would quietly use the CPU.
    placement = ["-dev", "none", "-ngl", "0"] if kind == "cpu" else ["-dev", "Vulkan0", "-ngl", "999"]
    command = [options.llama_bench, "-m", options.model, "-o", "json", *placement]
    command += ["-fa", str(int(settings.flash_attention)), *shared_options(options, measure)]
    (result,), peak_rss = run(command, environment)
    device = result["cpu_info" if kind == "cpu" else "gpu_info"]
    return Sample(result["avg_ts"], peak_rss, f"{device} (build {result['build_number']})")


def best_settings(options: argparse.Namespace, measure: Measure) -> Settings:
    switches = () if options.device == "cpu" else COOPMAT_SWITCHES
    subsets = [subset for n in range(len(switches) + 1) for subset in itertools.combinations(switches, n)]
    speeds = {}
    for settings in itertools.starmap(Settings, itertools.product([False, True], subsets)):
        try:
            speeds[settings] = run_llama(options, measure, settings).speed
            log(f"{measure}: llama.cpp with {settings}: {speeds[settings]:.2f}")
        except RunError as error:
            log(f"{measure}: llama.cpp cannot run with {settings}: {error}")
    if not speeds:
        raise RunError("llama-bench failed with every setting")
    return max(speeds, key=speeds.__getitem__)


def summary(samples: list[Sample]) -> dict[str, Any]:
    speeds = [sample.speed for sample in samples]
    return {
        "tps": statistics.median(speeds),
        "rounds": speeds,
        "peak_rss_bytes": max(sample.peak_rss for sample in samples),
        "device": samples[0].device,
    }


def compare(options: argparse.Namespace, measure: Measure) -> dict[str, Any]:
    settings = best_settings(options, measure)
    ours, theirs = alternate(
        str(measure),
        options.rounds,
        {
            "lapilli": lambda: run_lapilli(options, measure),
            "llama.cpp": lambda: run_llama(options, measure, settings),
        },
    )
    lapilli, llama = summary(ours), summary(theirs)
    return {
        "measure": str(measure),
        "ratio": lapilli["tps"] / llama["tps"],
        "lapilli": lapilli,
        "llama.cpp": {**llama, "settings": str(settings)},
    }


def print_table(options: argparse.Namespace, results: list[dict[str, Any]]) -> None:
    names = ["lapilli", "llama.cpp"]
    print(f"{Path(options.model).name}, depth {options.depth}, {options.threads} threads")
    for name in names:
        print(f"{name} on {results[0][name]['device']}")
    print(f"Tokens a second: the median (and range) of {options.rounds} rounds\n")
    print("| Measure | lapilli | llama.cpp | Ratio | Peak RSS, MiB | llama.cpp's best settings |")
    print("|---|---|---|---|---|---|")
    for result in results:
        sides = [result[name] for name in names]
        speeds = [spread(side["rounds"]) for side in sides]
        memory = " against ".join(f"{side['peak_rss_bytes'] / MIB:.0f}" for side in sides)
        cells = [result["measure"], *speeds, f"{result['ratio']:.2f}", memory, sides[1]["settings"]]
        print(f"| {' | '.join(cells)} |")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=os.path.abspath, help="a GGUF file")
    parser.add_argument("--llama-bench", required=True, help="the llama-bench program")
    parser.add_argument("--device", default="cpu", help="cpu (the default), vulkan or vulkan:N")
    parser.add_argument("-d", "--depth", type=int, default=0, help="tokens in the context before each")
    add_options(parser, prefill=512, decode=128)
    options = parser.parse_args()
    if options.device.partition(":")[0] not in ("cpu", "vulkan"):
        parser.error("--device takes cpu, vulkan or vulkan:N")
    if options.rounds < 1 or max(options.prefill, options.decode) < 1:
        parser.error("there is nothing to measure")
    return options


def main() -> None:
    options = parse_options()
    try:
        results = [compare(options, measure) for measure in token_measures(options)]
    except (RunError, OSError) as error:
        sys.exit(f"compare.py: {error}")
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        print_table(options, results)


if __name__ == "__main__":
    main()
