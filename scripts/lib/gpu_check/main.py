"""Qualifies this machine's GPU for kiln, and writes one report."""

import argparse
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from gpu_checks import PROGRAMS, Check, all_checks
from gpu_machine import Machine
from gpu_pack import pack


@dataclass
class Outcome:
    check: Check
    # passed, FAILED or skipped.
    status: str
    note: str = ""
    output: str = ""
    seconds: float = 0


def run_side_by_side(
    commands: list[list[str]], environment: dict[str, str], seconds: float
) -> list[tuple[int | None, str]]:
    """Each command's exit status, or None if it ran out of time, and its output."""
    deadline = time.monotonic() + seconds
    with contextlib.ExitStack() as stack:
        running = []
        for command in commands:
            log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            stack.callback(stop, process)
            running.append((process, log))
        results: list[tuple[int | None, str]] = []
        for process, log in running:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
            status = process.returncode
            stop(process)
            log.seek(0)
            results.append((status, log.read()))
        return results


def stop(process: "subprocess.Popen[bytes]") -> None:
    """Ends a process and those that it started."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        # One that is stuck in the driver cannot die, and must not hold up the report.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(2)


def cases_without_compiler(output: str) -> int:
    """The doctest cases that failed only because they compare with the CPU, whose kernels need a compiler."""
    cases = [part for part in re.split(r"^={70,}$", output, flags=re.MULTILINE) if "ERROR:" in part]
    return sum(part.count("ERROR:") == part.count("no C++ compiler") for part in cases)


def run_check(check: Check, machine: Machine, seconds: float) -> Outcome:
    if check.skipped:
        return Outcome(check, "skipped", check.skipped)
    start = time.monotonic()
    try:
        results = run_side_by_side(check.commands, machine.environment | check.environment, seconds)
    except OSError as error:
        return Outcome(check, "FAILED", str(error))
    problems = []
    passed = excused = 0
    for status, output in results:
        counts = re.search(r"test cases: *\d+ \| *(\d+) passed \| *(\d+) failed", output)
        good, bad = map(int, counts.groups()) if counts else (0, 0)
        passed += good
        if status is None:
            problems.append(f"stopped after {seconds:.0f} s")
        elif bad and bad == cases_without_compiler(output):
            excused += bad
        elif status != 0:
            problems.append(f"{bad} cases failed" if bad else f"exit status {status}")
        elif counts and not good:
            problems.append("no test ran")
    output = "\n".join(text for status, text in results if status != 0 or check.is_report)
    missed = output.count("MISSED |")
    notes = [
        *problems,
        *([check.caveat] if check.caveat else []),
        *([f"{passed} cases passed"] if passed else []),
        *([f"{excused} not run: they need a C++ compiler"] if excused else []),
        *([f"{missed} targets missed"] if missed else []),
    ]
    shown = output if problems or check.is_report else ""
    return Outcome(
        check, "FAILED" if problems else "passed", "; ".join(notes), shown, time.monotonic() - start
    )


def report(machine: Machine, outcomes: list[Outcome]) -> str:
    lines = ["# kiln GPU check", ""]
    if machine.is_simulated:
        lines += [
            "**This ran on the simulated driver. It qualifies no GPU, and its times mean nothing.**",
            "",
        ]
    lines += [f"- {fact}" for fact in machine.facts]
    lines += ["", "| check | result | seconds | notes |", "| --- | --- | ---: | --- |"]
    lines += [
        f"| {each.check.name} | {each.status} | {each.seconds:.0f} | {each.note} |" for each in outcomes
    ]
    for each in outcomes:
        if each.output:
            text = each.output.strip()
            if not each.check.is_report:
                text = (
                    "```\n"
                    + (text if len(text) < 40_000 else f"{text[:30_000]}\n...\n{text[-10_000:]}")
                    + "\n```"
                )
            lines += ["", f"## {each.check.name}", "", text]
    return "\n".join(lines) + "\n"


def qualify(arguments: argparse.Namespace, scratch: Path) -> bool:
    deadline = time.monotonic() + 60 * arguments.minutes
    machine = Machine(arguments.build, arguments.python, arguments.simulate, scratch)
    print(*machine.facts, sep="\n", flush=True)
    every_check = all_checks(machine, arguments.quick)
    checks = [check for check in every_check if arguments.only in check.name]
    if not checks:
        sys.exit(
            f"gpu-check: no check's name has '{arguments.only}': {', '.join(c.name for c in every_check)}"
        )
    outcomes = [Outcome(Check("a first kernel", []), "passed" if machine.works else "FAILED")]
    for index, check in enumerate(checks):
        # Written before each check too, so that a machine that hangs still leaves a report.
        arguments.report.write_text(report(machine, [*outcomes, Outcome(check, "FAILED", "did not end")]))
        later = sum(each.weight for each in checks[index + 1 :] if not each.skipped)
        share = check.weight / (check.weight + later)
        outcomes.append(run_check(check, machine, share * max(deadline - time.monotonic(), 0)))
        print(f"{check.name}: {outcomes[-1].status} {outcomes[-1].note}", flush=True)
    arguments.report.write_text(report(machine, outcomes))
    print(f"the report is in {arguments.report}")
    return all(each.status != "FAILED" for each in outcomes)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument(
        "--build", type=lambda text: Path(text).resolve(), required=True, help=argparse.SUPPRESS
    )
    parser.add_argument("--targets", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--pack", nargs="?", const="", help=argparse.SUPPRESS)
    parser.add_argument("--simulate", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--report", type=Path, default=Path("gpu-report.md"), help="where the report goes")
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
            return 0 if qualify(arguments, Path(scratch)) else 1
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as failure:
        sys.exit(f"gpu-check: {failure}")
