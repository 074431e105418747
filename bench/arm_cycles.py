#!/usr/bin/env python3
"""Models the cycles that Lapilli and a peer take on an Arm core, without an Arm processor.

Both arm64 programs run on one thread under qemu-user, which counts each block of instructions. llvm-mca
prices a block at its throughput bound, with no cache misses and no stalls, so the figures compare programs
and are not speeds. The peer for GGUF files is llama.cpp, which scripts/arm64_peer.sh fetches; use a small
model, such as `shaped_model.py small`. That for .tflite files is LiteRT, from scripts/arm64_litert.sh.
"""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

PEER = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "lapilli-dev/arm64-peer"
LITERT = PEER.with_name("arm64-litert")
LITERT_RUNS = """
import sys
from ai_edge_litert.interpreter import Interpreter
interpreter = Interpreter(sys.argv[1], num_threads=1)
interpreter.allocate_tensors()
for _ in range(int(sys.argv[-1])):
    interpreter.invoke()
"""
FEATURES = "-mattr=+v8.6a,+dotprod,+i8mm,+fullfp16,+fp16fml,+bf16,+sve2"
SEPARATOR = "d4400000"  # hlt #0, which no program runs
PRICED_BLOCKS = 200  # the hottest; the others cost as much for each instruction


@dataclass(frozen=True)
class Core:
    qemu: str
    llvm: str
    part: int  # as /proc/cpuinfo has it


# The Neoverse N1 derives from the Cortex-A76, and the N2 from the A710. Debian builds llama.cpp's i8mm
# kernels only beside SVE, so the phone has that too, at 128 bits.
CORES = {
    "pi4": Core("cortex-a72", "cortex-a72", 0xD08),
    "pi5": Core("cortex-a76", "neoverse-n1", 0xD0B),
    "phone": Core("max,sme=off,sve-default-vector-length=16", "neoverse-n2", 0xD47),
}


@dataclass(frozen=True)
class Block:
    function: str
    words: tuple[str, ...]


@dataclass(frozen=True)
class Cost:
    cycles: Counter[Block]
    missed_bytes: list[int]  # by the first cache, and by the second

    def total(self) -> int:
        return self.cycles.total()


def output(*command: object, text: str | None = None, folder: Path | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, input=text, capture_output=True, text=True, cwd=folder)
    if done.returncode != 0:
        sys.exit(
            f"arm_cycles.py: {' '.join(words)} ended with status {done.returncode}:\n{done.stderr[-1000:]}"
        )
    return done.stdout


def count(core: Core, plugin: str, root: Path, command: list[object]) -> tuple[Counter[Block], list[int]]:
    """How often each block runs, and the bytes that each cache misses."""
    with tempfile.NamedTemporaryFile("r") as log:
        emulator = ["qemu-aarch64", "-cpu", core.qemu, "-plugin", plugin, "-d", "plugin", "-D", log.name]
        libraries = root / "usr/lib/aarch64-linux-gnu"
        settings = [
            f"LD_LIBRARY_PATH={libraries}:{libraries}/llama",
            "PYTHONHASHSEED=0",
            "OPENBLAS_NUM_THREADS=1",
        ]
        emulator += ["-L", str(root), "-E", ",".join(settings)]
        output(*emulator, *command, folder=next(libraries.glob("ggml/backends*"), None))
        missed, *lines = map(str.split, log)
    runs: Counter[Block] = Counter()
    for times, function, *words in lines:
        runs[Block(function.partition(".")[0], tuple(words))] += int(times)
    return runs, [int(size) for size in missed]


def disassemble(blocks: list[Block]) -> list[str]:
    """Calls become jumps, since llvm-mca charges a call 100 cycles."""
    words = [word for block in blocks for word in [*block.words, SEPARATOR]]
    data = " ".join(f"0x{byte:02x}" for word in words for byte in bytes.fromhex(word)[::-1])
    text = output("llvm-mc-19", "--disassemble", "-triple=aarch64", FEATURES, text=data)
    text = text.replace("\tblr\t", "\tbr\t").replace("\tbl\t", "\tb\t").replace("\t.text\n", "")
    return text.split("\thlt\t#0\n")[:-1]


def price(core: Core, runs: Counter[Block]) -> Counter[Block]:
    instructions = Counter({block: times * len(block.words) for block, times in runs.items()})
    hot = [block for block, _ in instructions.most_common(PRICED_BLOCKS)]
    source = "".join(f"# LLVM-MCA-BEGIN\n{text}# LLVM-MCA-END\n" for text in disassemble(hot))
    options = ["-iterations=1", "-all-views=0", "-summary-view", "-skip-unsupported-instructions=any"]
    report = output("llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core.llvm}", FEATURES, *options, text=source)
    bounds = map(float, re.findall(r"Block RThroughput: ([\d.]+)", report))
    cycles = {block: bound * runs[block] for block, bound in zip(hot, bounds, strict=True)}
    mean = sum(cycles.values()) / sum(instructions[block] for block in hot)
    return Counter({block: round(cycles.get(block, mean * n)) for block, n in instructions.items()})


def cost(core: Core, plugin: str, root: Path, command: list[object]) -> Cost:
    """Of one more repeat of a benchmark, which leaves out loading and warming up."""
    (once, before), (twice, after) = (
        count(core, plugin, root, [*command, "-r", repeats]) for repeats in [1, 2]
    )
    return Cost(price(core, twice - once), [b - a for a, b in zip(before, after, strict=True)])


def peer_cycles(core: Core, plugin: str, model: Path, sizes: list[object], depth: int) -> int:
    """With flash attention or without, whichever is faster. That matters only in a long context."""
    command = [PEER / "usr/bin/llama-bench", "-m", model, "-t", 1, "--no-warmup", *sizes]
    settings = [["-fa", "0"], ["-fa", "1"]] if depth else [[]]
    return min(cost(core, plugin, PEER, [*command, *setting]).total() for setting in settings)


def print_profile(ours: Cost, listings: int) -> None:
    functions: Counter[str] = Counter()
    for block, cycles in ours.cycles.items():
        functions[block.function] += cycles
    for function, cycles in functions.most_common(12):
        print(f"{cycles / ours.total():7.1%} {function}", file=sys.stderr)
    for block, cycles in ours.cycles.most_common(listings):
        print(
            f"\n{cycles / ours.total():.1%} in {block.function}:\n{disassemble([block])[0]}", file=sys.stderr
        )


def litert_cycles(core: Core, plugin: str, model: Path) -> int:
    """Its XNNPACK delegate picks kernels by the core's name, and would crash on the host's files."""
    files = {f"sys/devices/system/cpu/{name}": "0" for name in ["possible", "present", "online"]}
    files["proc/cpuinfo"] = "processor: 0\nCPU implementer: 0x41\nCPU architecture: 8\nCPU variant: 0x0\n"
    files["proc/cpuinfo"] += f"CPU part: {core.part:#x}\nCPU revision: 0"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for name in ["lib", "usr"]:
            (root / name).symlink_to(LITERT / name)
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"{text}\n")
        return cost(
            core, plugin, root, [LITERT / "usr/bin/python3.11", "-B", "-c", LITERT_RUNS, model]
        ).total()


def print_row(options: argparse.Namespace, plugin: str, model: Path, name: str, phase: str) -> None:
    core, is_run = CORES[name], phase == "run"
    tokens = 1 if is_run else getattr(options, phase)
    prefill, decode = (tokens, 0) if phase == "prefill" else (0, tokens)
    sizes: list[object] = [] if is_run else ["-p", prefill, "-n", decode, "-d", options.depth]
    command = [options.program, "bench", model, "--device", "cpu", "--threads", 1, *sizes]
    command += ["--kernels", options.kernels] if options.kernels else []
    command += ["--precision", options.precision] if options.precision else []
    ours = cost(core, plugin + ",caches=on" * options.caches, LITERT if is_run else PEER, command)
    cells = [model.name, name, phase if is_run else f"{phase} {tokens}", f"{ours.total() / tokens:,.0f}"]
    if not options.alone:
        theirs = (
            litert_cycles(core, plugin, model)
            if is_run
            else peer_cycles(core, plugin, model, sizes, options.depth)
        )
        cells += [f"{theirs / tokens:,.0f}", f"{theirs / ours.total():.2f}"]
    cells += [f"{size / tokens:,.0f}" for size in ours.missed_bytes if options.caches]
    print(f"| {' | '.join(cells)} |", flush=True)
    if options.profile is not None:
        print_profile(ours, options.profile)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=os.path.abspath, help="an arm64 build of lapilli")
    parser.add_argument(
        "models", nargs="+", type=lambda path: Path(path).resolve(), help="GGUF files, or .tflite files"
    )
    parser.add_argument("--cores", nargs="+", choices=CORES, default=list(CORES))
    parser.add_argument("-p", "--prefill", type=int, default=32, help="tokens; 0 skips it")
    parser.add_argument("-n", "--decode", type=int, default=4, help="tokens; 0 skips it")
    parser.add_argument("-d", "--depth", type=int, default=0, help="tokens in the context before each")
    parser.add_argument("--kernels", help="lapilli's kernel set")
    parser.add_argument("--precision", help="lapilli's precision; the peer keeps its own")
    parser.add_argument("--alone", action="store_true", help="leave out the peer")
    parser.add_argument(
        "--caches", action="store_true", help="also the bytes that lapilli reads past L1 and L2"
    )
    parser.add_argument(
        "--profile", nargs="?", type=int, const=0, metavar="N", help="its costliest functions, and N blocks"
    )
    return parser.parse_args()


def main() -> None:
    options = parse()
    are_programs = all(model.suffix == ".tflite" for model in options.models)
    peer, root, script = ("LiteRT", LITERT, "litert") if are_programs else ("llama.cpp", PEER, "peer")
    if not root.exists():
        sys.exit(f"arm_cycles.py: run scripts/arm64_{script}.sh first")
    columns = ["Model", "Core", "Measure", "Lapilli", *[peer, "Ratio"] * (not options.alone)]
    columns += ["Bytes past L1", "Bytes past L2"] * options.caches
    print(f"Modelled cycles for each {'run' if are_programs else 'token'}\n")
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    phases = (
        ["run"] if are_programs else [phase for phase in ["prefill", "decode"] if getattr(options, phase)]
    )
    try:
        with tempfile.TemporaryDirectory() as folder:
            plugin = f"{folder}/arm_counts.so"
            output("cc", "-O2", "-shared", "-fPIC", "-o", plugin, Path(__file__).with_name("arm_counts.c"))
            for model, name, phase in itertools.product(options.models, options.cores, phases):
                print_row(options, plugin, model, name, phase)
    except OSError as error:
        sys.exit(f"arm_cycles.py: {error}; it needs Debian 12's qemu-user and llvm-19")


if __name__ == "__main__":
    main()
