"""ExecuTorch's operator suite (executorch.backends.test.suite), pointed at `lapilli exec`.

`export` fills the cache, and goes on where it stopped. `run` runs what is cached, and needs no PyTorch.
"""

import argparse
import subprocess
import sys
from collections import Counter
from fnmatch import fnmatch

import programs
from conftest import BUILD, runner

FAILED, PASSED, NOT_EXPORTED = "failed", "passed", "not exported yet"


def root():
    """Has a folder FLOW/FILE/TEST.N for each case, and cases.txt, which lists them all."""
    return programs.CACHE / programs.exporter_version() / "suite"


def export(flows, wanted):
    import suite_export

    suite_export.export(root(), flows, wanted)


def judge(lapilli, folder, *options):
    """Gives a case's verdict, and what went wrong if it is FAILED."""
    if not folder.exists():
        return NOT_EXPORTED, ""
    if (folder / "apart.txt").exists():
        return (folder / "apart.txt").read_text().splitlines()[0], ""
    try:
        programs.check(lapilli, folder, *options)
    except (AssertionError, subprocess.TimeoutExpired) as error:
        return FAILED, " ".join(str(error).splitlines()[1:]) or str(error)
    return PASSED, ""


def summary(flow, counts):
    passed, ran = counts[PASSED], counts[PASSED] + counts[FAILED]
    apart = [f"; {verdict}: {count}" for verdict, count in counts.items() if verdict not in (PASSED, FAILED)]
    return f"{flow}: {passed} of {ran} pass ({passed / max(ran, 1):.1%}){''.join(sorted(apart))}"


def run(flows, wanted, options):
    if not (root() / "cases.txt").exists():
        sys.exit("nothing is exported yet: run `operator_suite.py export`")
    lapilli = runner(BUILD / "bin" / "lapilli")
    counts = {flow: Counter() for flow in flows}
    for name in sorted(filter(wanted, (root() / "cases.txt").read_text().split())):
        for flow in flows:
            verdict, problem = judge(lapilli, root() / flow / name, *options)
            counts[flow][verdict] += 1
            if problem:
                print(f"FAIL {flow}/{name}: {problem}", flush=True)
    for flow in flows:
        print(summary(flow, counts[flow]))
    return not any(each[FAILED] for each in counts.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `lapilli exec`.")
    parser.add_argument("action", choices=["export", "run", "all"], help="all is export, then run")
    parser.add_argument("--flow", action="append", choices=programs.KINDS, help="by default, all three")
    parser.add_argument(
        "-k", action="append", metavar="PATTERN", help="only cases such as 'conv*' or 'add/*'"
    )
    parser.add_argument("--device", default="cpu")
    arguments, options = parser.parse_known_args()
    flows = arguments.flow or programs.KINDS

    def wanted(name):
        return any(fnmatch(name, pattern) for pattern in arguments.k or ["*"])

    if arguments.action != "run":
        export(flows, wanted)
    if arguments.action != "export" and not run(flows, wanted, ["--device", arguments.device, *options]):
        sys.exit(1)


if __name__ == "__main__":
    main()
