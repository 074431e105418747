#!/usr/bin/env python3
"""Measures the decode speed that a collector of the Kotlin library's Flow sees, against `lapilli run`."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from rounds import RunError, add_options, alternate, run, spread

HERE = Path(__file__).resolve().parent
PROMPT = "Once upon a time"


def measure(options: argparse.Namespace, classes: str) -> list[list[float]]:
    count, threads, environment = str(options.decode), str(options.threads), dict(os.environ)
    subprocess.run(["javac", "-cp", options.jar, "-d", classes, HERE / "Decode.java"], check=True)
    in_c = [options.lapilli, "run", options.model, "-p", PROMPT, "-n", count, "--threads", threads]
    in_c += ["--device=cpu", "--temp=0", "--ignore-eos", "--json"]
    in_vm = ["java", "-cp", f"{options.jar}:{classes}", "Decode", options.model, PROMPT, count, threads]
    in_vm.append(str(options.warm_ups))
    sides = {
        "C": lambda: float(run(in_c, environment).result["decode_tps"]),
        "Kotlin": lambda: float(run(in_vm, environment).result),
    }
    return alternate("decode", options.rounds, sides)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model with a tokenizer")
    parser.add_argument("--jar", default=str(HERE.parent / "build/jvm/lapilli.jar"), help="from `make jar`")
    parser.add_argument("--warm-ups", type=int, default=3, help="answers during which the VM compiles")
    add_options(parser, prefill=0, decode=256)
    parser.set_defaults(rounds=9)
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as classes:
            in_c, in_vm = measure(options, classes)
    except (RunError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    ratio = statistics.median(b / a for a, b in zip(in_c, in_vm))
    if options.json:
        print(json.dumps({"c_tps": in_c, "kotlin_tps": in_vm, "ratio": ratio}))
    else:
        print(f"C {spread(in_c)}, Kotlin {spread(in_vm)} tokens/s; median ratio {ratio:.3f} (target: 0.97)")


if __name__ == "__main__":
    main()
