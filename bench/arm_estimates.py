#!/usr/bin/env python3
"""Estimates the speed of the Arm kernels for quantized weights, without an Arm processor.

One tile of weights is multiplied under qemu-user, which lists every instruction that runs, and llvm-mca times
that list on its model of a core. It assumes no cache misses and no mispredicted branches.
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ROWS, COLUMNS = 64, 256
BAND_TOKENS, TILE_TOKENS = 4, 128
SOURCES = ["bench/arm_tile.c", "src/backend/cpu/pack/panels.c", "src/tensor/block.c", "src/tensor/type.c"]
# The flags of each set, and a core that would use it. The Neoverse N1 is a Cortex-A76 made for servers.
SETS = {
    "neon": ("armv8-a", "cortex-a72"),
    "dotprod": ("armv8.2-a+dotprod", "neoverse-n1"),
    "i8mm": ("armv8.2-a+dotprod+i8mm", "cortex-a710"),
}


def output(*command: object, text: str | None = None, **variables: str) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(
        words, input=text, capture_output=True, text=True, env=os.environ | variables, cwd=ROOT
    )
    if done.returncode != 0:
        sys.exit(f"arm_estimates.py: {words[0]} ended with status {done.returncode}:\n{done.stderr[-1000:]}")
    return done.stdout


def build(compiler: str, name: str, program: Path) -> None:
    """With the flags of cmake/cpu.cmake."""
    flags = ["-std=c11", "-O2", "-ffp-contract=fast", f"-march={SETS[name][0]}"]
    flags += ["--target=aarch64-linux-gnu" if "clang" in compiler else "-fno-schedule-insns"]
    flags += ["-D_GNU_SOURCE", f"-DLOOPS=lap_integers_{name}", f"-DCOLUMNS={COLUMNS}", "-Isrc", "-Iinclude"]
    flags += ["-static", "-ffunction-sections", "-Wl,--gc-sections"]
    output(compiler, *flags, *SOURCES, f"src/backend/cpu/microkernels/{name}.c", "-lm", "-o", program)


def disassemble(program: Path) -> dict[int, str]:
    """By address. Calls become jumps, since llvm-mca charges a call 100 cycles."""
    listing = output("aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", program)
    listing = (
        re.sub(r"[0-9a-f]+ <.*", "start", listing).replace("\tbl\t", "\tb\t").replace("\tblr\t", "\tbr\t")
    )
    return {int(at, 16): text for at, text in re.findall(r"^ +([0-9a-f]+):\t(.*)", listing, re.MULTILINE)}


def trace(program: Path, *arguments: object) -> list[int]:
    """The addresses that run, from the first in the kernel until it returns."""
    log = program.with_suffix(".log")
    command = ["qemu-aarch64", "-cpu", "max", "-d", "exec,nochain", "-D", log, program, *arguments]
    output(*command, QEMU_SINGLESTEP="1", QEMU_ONE_INSN_PER_TB="1")
    steps = re.findall(r"\[\w+/(\w+)/.*\] ?(.*)", log.read_text())
    kernel = itertools.dropwhile(lambda step: not step[1].startswith("multiply_"), steps)
    return [int(at, 16) for at, _ in itertools.takewhile(lambda step: step[1] != "main", kernel)]


def cycles(mca: str, core: str, instructions: list[str]) -> int:
    options = ["-mtriple=aarch64", f"-mcpu={core}", "-mattr=+dotprod,+i8mm", "-iterations=1"]
    report = output(mca, *options, "-all-views=0", "-summary-view", text="\n".join(["start:", *instructions]))
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0])


def print_rows(options: argparse.Namespace, name: str, program: Path) -> None:
    build(options.compiler, name, program)
    code, core = disassemble(program), options.core or SETS[name][1]

    def cost(*arguments: object) -> tuple[int, int]:
        ran = [code[at] for at in trace(program, *arguments)]
        return len(ran), cycles(options.mca, core, ran)

    for kind, digits in itertools.product(options.types, options.digits):
        decode, one, two = (cost(kind, digits, tokens) for tokens in [1, BAND_TOKENS, 2 * BAND_TOKENS])
        # Each further band costs what the second does.
        prefill = [(a + (b - a) * (TILE_TOKENS / BAND_TOKENS - 1)) / TILE_TOKENS for a, b in zip(one, two)]
        cells = [f"`{name}`", core, kind, str(digits)]
        for instructions, time in [decode, prefill]:
            cells += [f"{instructions / (ROWS * COLUMNS):.3f}", f"{ROWS * COLUMNS / time:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--types", nargs="+", default=["Q4_0", "Q4_K", "Q6_K", "Q8_0"])
    parser.add_argument("--digits", nargs="+", type=int, choices=[1, 2], default=[2, 1])
    parser.add_argument("--core", help="llvm-mca's name for it; by default one for each set")
    parser.add_argument("--compiler", default="aarch64-linux-gnu-gcc", help="this, or a clang")
    parser.add_argument("--mca", default="llvm-mca-19", help="llvm-mca 17 or later, which knows the N1")
    options = parser.parse_args()
    figures = [f"{step}, {what}" for step in ["Decode", "Prefill"] for what in ["instructions", "speed"]]
    print("Instructions for each weight and token, and weights times tokens for each cycle\n")
    print(f"| Set | Core | Type | Digits | {' | '.join(figures)} |\n{'|---' * 8}|")
    try:
        with tempfile.TemporaryDirectory() as folder:
            for name in options.sets:
                print_rows(options, name, Path(folder) / name)
    except OSError as error:
        sys.exit(f"arm_estimates.py: {error}")


if __name__ == "__main__":
    main()
