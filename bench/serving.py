#!/usr/bin/env python3
"""Measures the decode speed that a streaming client of `lapilli serve` sees, against `lapilli run`."""

import argparse
import http.client
import json
import os
import statistics
import subprocess
import sys
import time

from rounds import RunError, add_options, alternate, run, spread

PROMPT = "Once upon a time"


def served(port: int, tokens: int) -> float:
    """Like `run`, it leaves out the first token, which comes with the prompt."""
    body = {"prompt": PROMPT, "max_tokens": tokens, "temperature": 0, "ignore_eos": True, "stream": True}
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request(
        "POST", "/v1/completions", json.dumps(body | {"stream_options": {"include_usage": True}})
    )
    response = connection.getresponse()
    if response.status != 200:
        raise RunError(response.read().decode())
    events = [(time.perf_counter(), json.loads(line[6:])) for line in response if line.startswith(b"data: {")]
    connection.close()
    (start, _), (end, last) = events[0], events[-1]
    if "usage" not in last:
        raise RunError(str(last))
    return float(last["usage"]["completion_tokens"] - 1) / (end - start)


def measure(options: argparse.Namespace) -> list[list[float]]:
    shared = [options.model, "--device", options.device, "--threads", str(options.threads), "--json"]
    alone = [
        options.lapilli,
        "run",
        *shared,
        "-p",
        PROMPT,
        "-n",
        str(options.decode),
        "--temp=0",
        "--ignore-eos",
    ]
    environment = {name: value for name, value in os.environ.items() if name != "LAPILLI_API_KEY"}
    command = [options.lapilli, "serve", *shared, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as server:
        try:
            assert server.stdout
            if not (line := server.stdout.readline()):
                raise RunError("the server did not start")
            port = json.loads(line)["port"]
            sides = {
                "run": lambda: float(run(alone, environment).result["decode_tps"]),
                "serve": lambda: served(port, options.decode),
            }
            return alternate("decode", options.rounds, sides)
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model with a tokenizer")
    parser.add_argument("--device", default="cpu")
    add_options(parser, prefill=0, decode=128)
    parser.set_defaults(rounds=9)
    options = parser.parse_args()
    try:
        alone, through = measure(options)
    except RunError as error:
        sys.exit(str(error))
    ratio = statistics.median(b / a for a, b in zip(alone, through))
    if options.json:
        print(json.dumps({"run_tps": alone, "serve_tps": through, "ratio": ratio}))
    else:
        print(
            f"run {spread(alone)}, serve {spread(through)} tokens/s; median ratio {ratio:.3f} (target: 0.95)"
        )


if __name__ == "__main__":
    main()
