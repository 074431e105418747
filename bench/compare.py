#!/usr/bin/env python3
"""Runs `lapilli bench` and llama-bench in alternation on one GGUF file, and prints their speeds and ratios.

llama.cpp gets its best settings for each measure: they are found first, and then held for every round.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MIB = 1 << 20
COOPMAT_SWITCHES = ("GGML_VK_DISABLE_COOPMAT", "GGML_VK_DISABLE_COOPMAT2")


@dataclass(frozen=True)
class Measure:
    name: str
    prefill: int
    decode: int

    def __str__(self) -> str:
        return f"{self.name} {self.prefill + self.decode}"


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


class RunError(Exception):
    pass


def log(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run(command: list[str], environment: dict[str, str]) -> tuple[Any, int]:
    """Gives a program's JSON output, and its peak resident bytes as the kernel counted them."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            reason = "\n".join(errors.read().decode(errors="replace").splitlines()[-3:])
            raise RunError(f"{' '.join(command)} ended with status {process.returncode}:\n{reason}")
        try:
            return json.load(output), usage.ru_maxrss * 1024
        except ValueError as error:
            raise RunError(f"{command[0]} printed something other than JSON") from error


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
    ours, theirs = [], []
    for number in range(1, options.rounds + 1):
        ours.append(run_lapilli(options, measure))
        theirs.append(run_llama(options, measure, settings))
        log(f"{measure}: round {number}: lapilli {ours[-1].speed:.2f}, llama.cpp {theirs[-1].speed:.2f}")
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
        speeds = [f"{s['tps']:.1f} ({min(s['rounds']):.1f} to {max(s['rounds']):.1f})" for s in sides]
        memory = " against ".join(f"{side['peak_rss_bytes'] / MIB:.0f}" for side in sides)
        cells = [result["measure"], *speeds, f"{result['ratio']:.2f}", memory, sides[1]["settings"]]
        print(f"| {' | '.join(cells)} |")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    built = Path(__file__).resolve().parents[1] / "build/bin/lapilli"
    parser.add_argument("model", type=os.path.abspath, help="a GGUF file")
    parser.add_argument("--llama-bench", required=True, help="the llama-bench program")
    parser.add_argument("--lapilli", default=str(built), help="the lapilli program")
    parser.add_argument("--device", default="cpu", help="cpu (the default), vulkan or vulkan:N")
    parser.add_argument("-p", "--prefill", type=int, default=512, help="tokens to prefill; 0 skips it")
    parser.add_argument("-n", "--decode", type=int, default=128, help="tokens to decode; 0 skips it")
    parser.add_argument("-d", "--depth", type=int, default=0, help="tokens in the context before each")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="runs of each program for each measure")
    parser.add_argument("-r", "--repeats", type=int, default=3, help="timed repeats within a run")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    options = parser.parse_args()
    if options.device.partition(":")[0] not in ("cpu", "vulkan"):
        parser.error("--device takes cpu, vulkan or vulkan:N")
    if options.rounds < 1 or max(options.prefill, options.decode) < 1:
        parser.error("there is nothing to measure")
    return options


def main() -> None:
    options = parse_options()
    measures = [Measure("prefill", options.prefill, 0), Measure("decode", 0, options.decode)]
    try:
        results = [compare(options, measure) for measure in measures if measure.prefill or measure.decode]
    except (RunError, OSError) as error:
        sys.exit(f"compare.py: {error}")
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        print_table(options, results)


if __name__ == "__main__":
    main()
