#!/usr/bin/env python3
"""Runs vision networks in Lapilli, LiteRT with XNNPACK, onnxruntime and ncnn, in alternation.

The first run writes each network in every runtime's format, in float and int8, with the same random weights.
Lapilli runs both the .tflite and the .onnx file. A ratio above 1 means that it is faster than every peer.
On a GPU the peers are LiteRT's accelerator and ncnn's Vulkan.
"""

import argparse
import hashlib
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rounds import PROGRAM, RunError, alternate, log, run
from vision import ncnn_file, onnx_file, peers, tflite_file
from vision.networks import NETWORKS, Array

PEERS: dict[str, tuple[str, Callable[[Path, int, Array], peers.Run]]] = {
    "LiteRT": (".tflite", peers.open_litert),
    "onnxruntime": (".onnx", peers.open_onnxruntime),
    "ncnn": (".param", peers.open_ncnn),
}
GPU_PEERS: dict[str, tuple[str, Callable[[Path, bool, Array], peers.Run]]] = {
    "LiteRT": (".tflite", peers.open_litert_gpu),
    "ncnn": (".param", peers.open_ncnn_vulkan),
}
OURS = [".tflite", ".onnx"]
# How far any runtime's first output may be from onnxruntime's in float, over the length of that.
TOLERANCES = {"float": 1e-3, "int8": 0.3}
F16_TOLERANCE = 3e-2


def write_files(name: str, folder: Path) -> None:
    log(f"writing {name} to {folder}")
    net = NETWORKS[name]()
    image = net.random.standard_normal(net.input.shape, np.float32)
    results = peers.open_onnxruntime(onnx_file.encode(net, False, net.layers), 1, image)()
    for layer, result in zip(net.layers, results):
        layer.extent = float(result.min()), float(result.max())
    folder.mkdir(parents=True, exist_ok=True)
    for kind in TOLERANCES:
        int8 = kind == "int8"
        files = [
            onnx_file.encode(net, int8, net.outputs),
            tflite_file.encode(net, int8),
            *ncnn_file.encode(net, int8),
        ]
        for suffix, data in zip([".onnx", ".tflite", ".param", ".bin"], files):
            (folder / kind).with_suffix(suffix).write_bytes(data)
    np.save(folder / "expected.npy", results[net.layers.index(net.outputs[0])])
    np.save(folder / "image.npy", image)


def folder_of(options: argparse.Namespace, name: str) -> Path:
    sources = sorted(Path(__file__).with_name("vision").glob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    folder = Path(options.cache, f"{name}-{digest[:12]}")
    if not (folder / "image.npy").exists():
        write_files(name, folder)
    return folder


def check(options: argparse.Namespace, runtime: str, path: Path, output: Array) -> None:
    expected = np.load(path.with_name("expected.npy"))
    if path.suffix == ".tflite" and output.ndim == 4:
        output = output.transpose(0, 3, 1, 2)
    error = np.linalg.norm(output.ravel() - expected.ravel()) / np.linalg.norm(expected)
    if not error < max(TOLERANCES[path.stem], F16_TOLERANCE if options.precision == "f16" else 0):
        raise RunError(f"{runtime} is off by {error:.2g} on {path}")


def lapilli(options: argparse.Namespace, *arguments: object) -> Any:
    command = [
        options.lapilli,
        *arguments,
        "--json",
        "--device",
        options.device,
        "--threads",
        options.threads,
    ]
    command += ["--precision", options.precision]
    command += ["--kernels", options.kernels] if options.kernels else []
    return run(list(map(str, command)), dict(os.environ)).result


def check_lapilli(options: argparse.Namespace, path: Path, image: Array) -> None:
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/image.npy", (image if path.suffix == ".tflite" else peers.planes(image))[None])
        lapilli(options, "exec", path, "-i", f"{folder}/image.npy", "-o", f"{folder}/out")
        check(options, "Lapilli", path, np.load(min(Path(folder, "out").iterdir())))


def time_lapilli(options: argparse.Namespace, path: Path) -> float:
    result = lapilli(options, "bench", path, "-r", options.repeats)
    return float(result["latency_ms_fastest" if options.fastest else "latency_ms"])


def time_peer(options: argparse.Namespace, peer: str, path: Path, image: Array) -> float:
    """The peer is closed afterwards, so that none of its threads spins during another's turn."""
    if options.device == "cpu":
        work = PEERS[peer][1](path, options.threads, image)
    else:
        work = GPU_PEERS[peer][1](path, options.precision == "f16", image)
    check(options, peer, path, work()[0])
    work()
    times = []
    for _ in range(options.repeats):
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start))
    return min(times) if options.fastest else statistics.mean(times)


def compare(options: argparse.Namespace, name: str, kind: str) -> dict[str, Any]:
    folder = folder_of(options, name)
    image = np.load(folder / "image.npy")
    sides: dict[str, Callable[[], float]] = {}
    for suffix in OURS:
        check_lapilli(options, folder / f"{kind}{suffix}", image)
        sides[f"Lapilli, {suffix}"] = partial(time_lapilli, options, folder / f"{kind}{suffix}")
    for peer in options.peers:
        sides[peer] = partial(time_peer, options, peer, folder / f"{kind}{PEERS[peer][0]}", image)
    rounds = alternate(f"{name} {kind}", options.rounds, sides)
    times = {
        side: min(each) if options.fastest else statistics.median(each) for side, each in zip(sides, rounds)
    }
    ratios = {
        suffix: min(times[peer] for peer in options.peers) / times[f"Lapilli, {suffix}"] for suffix in OURS
    }
    return {"network": name, "type": kind, "ms": times, "ratios": ratios}


def print_table(options: argparse.Namespace, results: list[dict[str, Any]]) -> None:
    figure = "fastest run" if options.fastest else "median"
    where = f"{options.threads} threads" if options.device == "cpu" else options.device
    print(f"Milliseconds a run on {where}: the {figure} of {options.rounds} rounds\n")
    headings = ["Network", "Type", *results[0]["ms"], *(f"Ratio, {suffix}" for suffix in OURS)]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for result in results:
        figures = (f"{figure:.2f}" for figure in [*result["ms"].values(), *result["ratios"].values()])
        print(f"| {' | '.join([result['network'], result['type'], *figures])} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--types", nargs="+", choices=TOLERANCES, default=list(TOLERANCES))
    parser.add_argument("--lapilli", default=str(PROGRAM), help="the lapilli program")
    parser.add_argument("--device", default="cpu", help="Lapilli's; with a GPU, the peers use theirs")
    parser.add_argument("--peers", nargs="+", choices=PEERS, help="by default all that have such a device")
    parser.add_argument("--precision", choices=["f32", "f16"], default="f32", help="of Lapilli and GPU peers")
    parser.add_argument("--kernels", help="Lapilli's kernel set")
    parser.add_argument(
        "--cache", default=Path.home() / ".cache/lapilli-dev/vision", help="where the files are kept"
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="turns of each runtime")
    parser.add_argument("-r", "--repeats", type=int, default=30, help="timed runs within a turn")
    parser.add_argument(
        "--fastest", action="store_true", help="take the fastest run, for a machine that is busy"
    )
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    options = parser.parse_args()
    if min(options.rounds, options.repeats, options.threads) < 1:
        parser.error("there is nothing to measure")
    able = list(PEERS if options.device == "cpu" else GPU_PEERS)
    options.peers = options.peers or able
    if not set(options.peers) <= set(able):
        parser.error(f"only {' and '.join(able)} run on a GPU")
    try:
        results = [compare(options, name, kind) for name in options.networks for kind in options.types]
    except (RunError, OSError, RuntimeError) as error:
        sys.exit(f"compare_vision.py: {error}")
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        print_table(options, results)


if __name__ == "__main__":
    main()
