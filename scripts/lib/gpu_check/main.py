"""Qualifies this machine's GPU for kiln: one kernel, then correctness on all cores, then speed."""

import argparse
import json
import math
import os
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpu_checks import PROGRAMS, Check, correctness, first_kernel, speed
from gpu_evidence import Evidence
from gpu_jobs import FAILED, PASSED, UNFINISHED, Job, run_job
from gpu_machine import ROOT, Machine
from gpu_pack import pack

EXIT_UNFINISHED = 3


class Run:
    def __init__(self, machine: Machine, evidence: Evidence, deadline: float) -> None:
        self.machine, self.evidence, self.deadline = machine, evidence, deadline
        self.interrupted = threading.Event()
        # The jobs have sessions of their own, so a signal reaches them only through us.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: self.interrupted.set())

    def is_time_up(self) -> bool:
        return self.interrupted.is_set() or time.monotonic() >= self.deadline

    def do(self, job: Job) -> None:
        if self.is_time_up():
            return
        if self.machine.is_simulated:
            job.limit = math.inf
        self.evidence.log(job.name, "started")
        result = run_job(
            job, self.machine.environment, self.is_time_up, lambda line: self.evidence.log(job.name, line)
        )
        self.evidence.log(job.name, f"{result.status} {result.note}")
        self.evidence.add(job.name, result)
        print(f"{job.name}: {result.status} {result.note}\n", end="", flush=True)

    def do_what_is_left(self, checks: list[Check], at_once: int, statuses: list[str]) -> None:
        jobs = [
            job
            for check in checks
            for job in check.jobs
            if not check.skipped and self.evidence.results_of(check)[job.name].status in statuses
        ]
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(self.do, jobs))


def qualify(arguments: argparse.Namespace, scratch: Path) -> int:
    deadline = time.monotonic() + 60 * arguments.minutes
    machine = Machine(arguments.build, arguments.python, arguments.simulate, scratch)
    print(*machine.facts, sep="\n", flush=True)
    first = first_kernel(machine)
    stages = [correctness(machine, arguments.quick, arguments.zoo), speed(machine, arguments.quick)]
    others = [check for stage in stages for check in stage]
    if not any(arguments.only in check.name for check in [first, *others]):
        sys.exit(f"gpu-check: no check's name has '{arguments.only}': {', '.join(c.name for c in others)}")
    chosen = [[check for check in stage if arguments.only in check.name] for stage in stages]

    evidence = Evidence(arguments.output, arguments.report, machine, [first, *others])
    run = Run(machine, evidence, deadline)
    run.do(first.jobs[0])
    if evidence.status_of(first) == PASSED:
        statuses = [UNFINISHED, FAILED] if arguments.retry else [UNFINISHED]
        run.do_what_is_left(chosen[0], len(os.sched_getaffinity(0)), statuses)
        run.do_what_is_left(chosen[1], 1, statuses)
    elif evidence.status_of(first) == FAILED:
        print("nothing else was run, since it would fail in the same way")

    print(f"the report is in {evidence.report_file}")
    outcomes = {evidence.status_of(check) for check in [first, *chosen[0], *chosen[1]]}
    if FAILED in outcomes:
        return 1
    if UNFINISHED in outcomes:
        print("the time ran out; the same command continues from here")
        return EXIT_UNFINISHED
    return 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument(
        "--build", type=lambda text: Path(text).resolve(), required=True, help=argparse.SUPPRESS
    )
    parser.add_argument("--targets", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--pack", nargs="?", const="", help=argparse.SUPPRESS)
    parser.add_argument("--simulate", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--output", type=Path, default=Path("gpu-report"), help="the folder for the evidence")
    parser.add_argument("--report", type=Path, help="another place for the report")
    parser.add_argument("--retry", action="store_true", help="also run again what failed last time")
    parser.add_argument(
        "--zoo", type=Path, default=ROOT.parent / "shared" / "models", help="a checker of exported models"
    )
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has PyTorch")
    parser.add_argument("--only", default="", metavar="NAME", help="run the checks whose names contain this")
    parser.add_argument("--quick", action="store_true", help="only a few tests, and no model")
    parser.add_argument("--minutes", type=float, default=9, help="the time for everything")
    return parser.parse_args()


def buildable(build: Path) -> list[str]:
    """The programs that this build has a rule for. Some need a header of NVIDIA's."""
    targets = json.loads((build / "meson-info" / "intro-targets.json").read_text())
    known = {Path(file).resolve() for target in targets for file in target["filename"]}
    return [name for name in PROGRAMS if build / name in known]


def main() -> int:
    arguments = parse_arguments()
    if arguments.targets:
        print(*buildable(arguments.build), *(["simulator"] if arguments.simulate else []), sep="\n")
    elif arguments.pack is not None:
        pack(arguments.build, Path(arguments.pack or arguments.build / "kiln-gpu-check.tar.gz"))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            return qualify(arguments, Path(scratch))
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as failure:
        sys.exit(f"gpu-check: {failure}")
