#!/usr/bin/env python3
"""Measures resuming a prompt from a saved state against computing it, each up to the first token.

It runs the Python package on the CPU, and needs no tokenizer. Both sides start from a new context, whose
weights are loaded before the clock starts. The state comes from the page cache.
"""

import argparse
import json
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from rounds import alternate, spread

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "python"))
os.environ.setdefault("LAPILLI_LIBRARY_DIR", str(ROOT / "build/lib"))

import lapilli  # noqa: E402


def measure(options: argparse.Namespace, state: Path) -> dict[str, list[float]]:
    clock = time.process_time if options.cpu_time else time.perf_counter
    prompt = random.Random(0).choices(range(256), k=options.tokens)
    saving: list[float] = []
    answers = set()

    def answer(resumes: bool) -> float:
        length = options.tokens + 1
        with lapilli.Model(
            options.model, device="cpu", threads=options.threads, context_length=length
        ) as model:
            start = clock()
            if resumes:
                model.load_state(state)
            stream = model.generate(prompt, max_tokens=1, temperature=0, ignore_stop_tokens=True)
            stream.read()
            end = clock()
            answers.add(stream.tokens[0])
            if resumes:
                print(f"{stream.reused_tokens} tokens were reused", file=sys.stderr)
            else:
                model.save_state(state)
                saving.append(clock() - end)
            return end - start

    sides = {"compute": lambda: answer(False), "resume": lambda: answer(True)}
    computing, resuming = alternate("seconds", options.rounds, sides)
    if len(answers) > 1:
        print(f"the first tokens differ: {sorted(answers)}", file=sys.stderr)
    return {"compute_s": computing, "resume_s": resuming, "save_s": saving}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("-p", "--tokens", type=int, default=2000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="count CPU time, for a machine that is busy")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            times = measure(options, state := Path(folder, "state"))
            size = state.stat().st_size
    except lapilli.Error as error:
        sys.exit(str(error))
    ratio = statistics.median(a / b for a, b in zip(times["compute_s"], times["resume_s"]))
    if options.json:
        print(json.dumps({**times, "state_bytes": size, "ratio": ratio}))
    else:
        print(", ".join(f"{name.removesuffix('_s')} {spread(each)} s" for name, each in times.items()))
        print(f"the file has {size / 2**20:.1f} MiB; median ratio {ratio:.1f} (target: 20)")


if __name__ == "__main__":
    main()
