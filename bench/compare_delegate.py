#!/usr/bin/env python3
"""Runs a language model through ExecuTorch's LLM runner with Lapilli as its delegate, and through llama_main.

The two take turns, each in a new process and after a warm-up. At a ratio of 1, the delegate is free.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy
from rounds import log, spread

ROOT = Path(__file__).resolve().parents[1]
SENTENCE = "Once upon a time, there was a little robot who counted the stones on the beach. "
OBSERVER = "PyTorchObserver "


def generate(options: argparse.Namespace) -> None:
    """In ExecuTorch's runner, which prints the line that llama_main does."""
    sys.path.append(str(ROOT / "python"))
    delegate = importlib.import_module("lapilli.executorch")
    delegate.load(device=options.device, threads=options.threads, kv_cache=options.kv_cache)
    llm = importlib.import_module("executorch.extension.llm.runner")
    runner = llm.TextLLMRunner(options.model, options.tokenizer)
    for warming in [True, False]:
        runner.reset()
        config = llm.GenerationConfig(temperature=0, max_new_tokens=options.decode, warming=warming)
        runner.generate(options.prompt, config)


def watch(process: subprocess.Popen[bytes]) -> list[tuple[float, float]]:
    """The time of day in milliseconds and the process's CPU seconds, from now to its end."""
    samples = []
    while process.poll() is None:
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        samples.append((time.time() * 1000, (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")))
        time.sleep(0.01)
    return samples


def measure(command: list[str], cpu_time: bool) -> tuple[str, dict[str, float]]:
    """The text, and each phase's tokens a second."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        samples = watch(subprocess.Popen(command, stdout=output, stderr=errors))
        output.seek(0)
        errors.seek(0)
        text, found, line = output.read().rpartition(OBSERVER)
        if not found:
            sys.exit(f"{command[0]} failed:\n{errors.read()[-1000:]}")
    stats = json.loads(line.splitlines()[0])
    marks = [stats[f"{name}_ms"] for name in ["inference_start", "prompt_eval_end", "inference_end"]]
    start, middle, end = (
        numpy.interp(marks, *numpy.transpose(samples)) if cpu_time else numpy.divide(marks, 1000)
    )
    prefill, decode = stats["prompt_tokens"] / (middle - start), stats["generated_tokens"] / (end - middle)
    return text.strip(), {"prefill": prefill, "decode": decode}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a .pte file for VulkanBackend or LapilliBackend")
    parser.add_argument("--tokenizer", help="by default tokenizer.json beside the model")
    parser.add_argument("--llama-main", default=str(ROOT / "build/bin/llama_main"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--kv-cache", help="the delegate's; llama_main's is f16")
    parser.add_argument("--prompt", default=(SENTENCE * 4).strip())
    parser.add_argument("-n", "--decode", type=int, default=64, help="tokens to generate")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5, help="runs of each program")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU seconds, for a busy machine")
    parser.add_argument("--generate", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.tokenizer = options.tokenizer or str(Path(options.model).with_name("tokenizer.json"))
    return options


def main() -> None:
    options = parse()
    if options.generate:
        return generate(options)
    flags = {"model_path": options.model, "tokenizer_path": options.tokenizer, "prompt": options.prompt}
    flags |= {"device": options.device, "cpu_threads": options.threads, "max_new_tokens": options.decode}
    own = [options.llama_main, "--temperature=0", "--warmup", *(f"--{k}={v}" for k, v in flags.items())]
    rounds = []
    for number in range(1, options.rounds + 1):
        text, hosted = measure([sys.executable, *sys.argv, "--generate"], options.cpu_time)
        own_text, alone = measure(own, options.cpu_time)
        same = text.startswith(own_text)  # ExecuTorch's runner also prints the stop token
        log(f"round {number}: {'the same text' if same else 'the texts differ'}")
        rounds.append((hosted, alone))
    for phase in ["prefill", "decode"]:
        pairs = [[side[phase] for side in sides] for sides in rounds]
        ratio = statistics.median(ours / theirs for ours, theirs in pairs)
        delegate, llama_main = (spread(list(side)) for side in zip(*pairs))
        print(f"{phase}: delegate {delegate}, llama_main {llama_main} tokens/s, ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
