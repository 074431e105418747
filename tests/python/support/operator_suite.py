"""ExecuTorch's operator suite (executorch.backends.test.suite), pointed at `lapilli exec --strict`.

`export` fills the cache, and goes on where it stopped. `run` runs what is cached, and needs no PyTorch.
The flow "lapilli" is our partitioner's. With --hosted, ExecuTorch's own runtime runs the cases, and calls us.
"""

import argparse
import functools
import multiprocessing
import os
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch

import hosted
import programs
from harness import BUILD, runner

FAILED, PASSED, NOT_EXPORTED = "failed", "passed", "not exported yet"


def root():
    """Has a folder FLOW/FILE/TEST.N for each case, and cases.txt, which lists them all."""
    return programs.CACHE / programs.exporter_version() / "suite"


def export(flows, wanted, jobs=1):
    import suite_export

    suite_export.export(root(), flows, wanted, jobs)


def check_hosted(folder, device):
    """In a child, so that a crash is one failure."""
    fork = multiprocessing.get_context("fork")
    reader, writer = fork.Pipe(duplex=False)

    def work():
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        try:
            writer.send(hosted.problems(folder, device=device, strict=True))
        except Exception as error:
            writer.send([f"{error} {hosted.last_error()}"])

    child = fork.Process(target=work)
    child.start()
    child.join(900)
    problems = reader.recv() if reader.poll() else [f"the runtime ended with {child.exitcode}"]
    child.kill()
    assert not problems, "\n".join([str(folder), *problems])


def judge(lapilli, folder, *options):
    """Gives a case's verdict, and what went wrong if it is FAILED. Without `lapilli`, the case is hosted."""
    if not folder.exists():
        return NOT_EXPORTED, ""
    if (folder / "apart.txt").exists():
        return (folder / "apart.txt").read_text().splitlines()[0], ""
    try:
        if lapilli:
            programs.check(lapilli, folder, "--strict", *options)
        else:
            check_hosted(folder, device=options[1])
    except (AssertionError, subprocess.TimeoutExpired) as error:
        return FAILED, " ".join(str(error).splitlines()[1:]) or str(error).rpartition("]")[2].strip(" :\n")
    return PASSED, ""


def summary(counts):
    passed, ran = counts[PASSED], counts[PASSED] + counts[FAILED]
    apart = [f"; {verdict}: {count}" for verdict, count in counts.items() if verdict not in (PASSED, FAILED)]
    return f"{passed} of {ran} pass ({passed / max(ran, 1):.1%}){''.join(sorted(apart))}"


def run(device, flows, wanted, arguments, options):
    """Prints the failures and the totals, and says whether all passed."""
    if not (root() / "cases.txt").exists():
        sys.exit("nothing is exported yet: run `operator_suite.py export`")
    names = sorted(filter(wanted, (root() / "cases.txt").read_text().split()))
    cases = [f"{flow}/{name}" for name in names for flow in flows]
    record = BUILD / f"suite-passed-{device}{'-hosted' * arguments.hosted}.txt"
    known = set(record.read_text().split()) if arguments.resume and record.exists() else set()
    layers = {} if arguments.validate else {"VK_INSTANCE_LAYERS": ""}
    lapilli = functools.partial(runner(BUILD / "bin" / "lapilli"), env=layers)
    if arguments.hosted:
        hosted.use()  # imports once, before the forks
        lapilli = None

    def verdict_of(case):
        return (PASSED, "") if case in known else judge(lapilli, root() / case, "--device", device, *options)

    counts = defaultdict(Counter)
    with (
        ThreadPoolExecutor(1 if arguments.hosted else arguments.jobs) as pool,
        record.open("a" if known else "w") as passes,
    ):
        for case, (verdict, problem) in zip(cases, pool.map(verdict_of, cases)):
            flow, file, _ = case.split("/")
            counts[f"{flow} {'models' if file == 'models' else 'operators'}"][verdict] += 1
            if verdict == PASSED and case not in known:
                print(case, file=passes)
            if verdict == FAILED:
                print(f"FAIL {device} {case}: {problem}", flush=True)
    for group in sorted(counts):
        print(f"{device}, {group}: {summary(counts[group])}")
    return not any(each[FAILED] for each in counts.values())


def parse():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `lapilli exec`.")
    add = parser.add_argument
    add("action", choices=["export", "run", "all"], help="all is export, then run")
    add("--flow", action="append", choices=[*programs.KINDS, "lapilli"], help="by default, the first three")
    add("--hosted", action="store_true", help="run in ExecuTorch's runtime, with Lapilli as its delegate")
    add("-k", action="append", metavar="PATTERN", help="only cases such as 'conv*', 'add/*' or 'models/*'")
    add("--device", action="append", help="cpu by default; may be repeated")
    add("--jobs", type=int, default=min(os.cpu_count() or 1, 4), help="processes at a time")
    add("--resume", action="store_true", help="count what passed last time as passed, without running it")
    add("--validate", action="store_true", help="run under Vulkan's validation layer")
    return parser.parse_known_args()


def main():
    arguments, options = parse()
    flows = [hosted.edition() if flow == "lapilli" else flow for flow in arguments.flow or programs.KINDS]

    def wanted(name):
        return any(fnmatch(name, pattern) for pattern in arguments.k or ["*"])

    if arguments.action != "run":
        export(flows, wanted, arguments.jobs)
    if arguments.action != "export":
        results = [run(device, flows, wanted, arguments, options) for device in arguments.device or ["cpu"]]
        sys.exit(not all(results))


if __name__ == "__main__":
    main()
