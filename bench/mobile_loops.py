#!/usr/bin/env python3
"""Counts what the hot loops of Llama 3.2 1B's linear layers cost on Mesa's mobile drivers.

The counts come from the machine code, since these drivers execute nothing here. Loads include those from
shared memory. scripts/arm64.sh fetches the drivers.
"""

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests/python/support"))
mobile, hollow_models = map(importlib.import_module, ["mobile", "hollow_models"])

MULTIPLY = re.compile(r"fmul|mad\.f|mul\.f|FMA\.")
LOAD = re.compile(r"tmuau?\b|isam|\bld(ib|l|g)\b|LD_PKA|LOAD\.")
STORE = re.compile(r"tmud\b")  # V3D's also give an address
STEPS = {"matmul": 1024, "matmul_light": 512}  # a thread's multiply-adds in a step, where no tiling tells

Kernel = dict[str, Any]


def listing(code: str) -> list[str]:
    """A line for each instruction, no-ops included, as the drivers count them."""
    lines = []
    for line in code.splitlines():
        if not re.match(r"\s*($|[;@]|Native code|l\d+:)", line):
            repeats, waits = (sum(map(int, re.findall(rf"\({flag}(\d)\)", line))) for flag in ["rpt", "nop"])
            lines += [line] * (1 + repeats) + ["nop"] * waits
        elif re.match(r"l\d+:", line):
            lines.append(line)
    return lines


def loops(lines: list[str]) -> list[range]:
    found = []
    for at, line in enumerate(lines):
        if v3d := re.search(r"\bbu?\.?\w* +(-\d+)", line):  # in bytes, from past three delay slots
            found.append(range(at + 4 + int(v3d[1]) // 8, at + 4))
        elif mali := re.search(r"BRANCH.*offset:(-\d+)", line):
            found.append(range(at + 1 + int(mali[1]), at + 1))
        elif (adreno := re.search(r"#(l\d+)", line)) and f"{adreno[1]}:" in lines[:at]:
            found.append(range(lines.index(f"{adreno[1]}:"), at + 1))
    return found


def count(lines: list[str], loop: range) -> tuple[int, int]:
    """Instructions and loads."""
    instructions = loads = 0
    storing = False
    for line in lines[loop.start : loop.stop]:
        instructions += not line.endswith(":")
        storing |= bool(STORE.search(line))
        if LOAD.search(line):
            loads += not storing
            storing = False
    return instructions, loads


def cost(kernel: Kernel) -> tuple[float, ...]:
    """Instructions and loads for each multiply-add, in the loop with the most multiplications."""
    lines = listing(kernel["code"])

    def products(loop: range) -> int:
        return sum(1 + ("v2f16" in lines[at]) for at in loop if MULTIPLY.search(lines[at]))

    found = loops(lines)
    outer = max(found, key=lambda loop: (products(loop), len(loop)))
    nested = [loop for loop in found if loop != outer and loop.start in outer]
    tiling = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", kernel["variant"])}
    if kernel["name"].startswith("matvec"):
        if nested:
            sys.exit(
                f"mobile_loops.py: the driver left loops in {kernel['variant']}, whose trips are unknown"
            )
        return tuple(n / (tiling["rows"] * tiling["ahead"] * 8) for n in count(lines, outer))
    work = (
        STEPS.get(kernel["name"]) or tiling["rows"] * tiling["tokens"] * tiling["step"] // tiling["threads"]
    )
    inner = min(filter(products, nested), key=len, default=range(0))  # empty if the driver unrolled it
    again = work // products(inner) - 1 if inner else 0
    return tuple((a + b * again) / work for a, b in zip(count(lines, outer), count(lines, inner)))


def occupancy(kernel: Kernel) -> str:
    name, value = next(item for item in kernel["statistics"].items() if re.search("Thread|Waves", item[0]))
    return f"{value} {'wave' if 'Waves' in name else 'thread'}{'s' * (value != 1)}"


def compiled(program: Path, device: str, model: Path) -> list[Kernel]:
    words, environment = mobile.emulator(device)
    command = [*words, program, "kernels", model, "--json", "--asm"]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment | {"LAPILLI_CACHE": ""}
    )
    if done.returncode != 0:
        sys.exit(f"mobile_loops.py: {program} ended with status {done.returncode}:\n{done.stderr[-1000:]}")
    return list(json.loads(done.stdout)["kernels"])


def cells(kernels: list[Kernel], family: str) -> list[str]:
    """For the gate and up projections, which hold most of the weights."""
    members = [kernel for kernel in kernels if kernel["name"].startswith(family)]
    kernel = next((kernel for kernel in members if "gated" in kernel["variant"]), members[0])
    instructions, loads = cost(kernel)
    return [f"{instructions:.2f}", f"{loads:.3f}", occupancy(kernel)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="an arm64 build of lapilli")
    parser.add_argument("--devices", nargs="+", choices=mobile.DEVICES, default=list(mobile.DEVICES))
    parser.add_argument("--types", nargs="+", default=["Q4_0", "Q4_K", "Q6_K"])
    options = parser.parse_args()
    figures = [
        f"{step}, {what}" for step in ["Decode", "Prefill"] for what in ["instructions", "loads", "occupancy"]
    ]
    print(f"For each weight and token\n\n| Device | Type | {' | '.join(figures)} |\n{'|---' * 8}|")
    with tempfile.TemporaryDirectory() as folder:
        shape = hollow_models.LLAMA_1B | {"layers": 2}
        for device in options.devices:
            for kind in options.types:
                kernels = compiled(
                    options.program, device, hollow_models.write_hollow(Path(folder) / kind, shape, kind)
                )
                row = [device, kind, *cells(kernels, "matvec"), *cells(kernels, "matmul")]
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
