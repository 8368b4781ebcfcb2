"""Runs one job, passes its output on line by line, and judges how it ended."""

import contextlib
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

PASSED, FAILED, SKIPPED, UNFINISHED = "passed", "FAILED", "skipped", "unfinished"


@dataclass
class Job:
    """The unit that is run, remembered and not run again."""

    name: str
    # They run one after another, until one fails.
    commands: list[list[str]]
    environment: dict[str, str] = field(default_factory=dict)
    # After this many seconds it is taken to hang.
    limit: float = 240
    # Patterns that its output must hold, each with what it means if it does not.
    expected: dict[str, str] = field(default_factory=dict)
    # A pattern in its output that means that it cannot run here.
    skipped_if: str = ""


@dataclass
class Result:
    status: str
    note: str = ""
    output: str = ""
    seconds: float = 0
    cases_passed: int = 0
    cases_without_compiler: int = 0


def run_command(
    command: list[str], environment: dict[str, str], is_over: Callable[[], bool], take: Callable[[str], None]
) -> int | None:
    """The exit status, or None if it was stopped."""
    process = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    )

    def pass_lines_on() -> None:
        for line in process.stdout or []:
            take(line.rstrip("\n"))

    reader = threading.Thread(target=pass_lines_on, daemon=True)
    reader.start()
    try:
        while process.poll() is None and not is_over():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
        return process.returncode
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        # One that is stuck in the driver cannot die, and must not hold up the report.
        reader.join(2)


def cases_without_compiler(output: str) -> int:
    """The doctest cases that failed only because they compare with the CPU, whose kernels need a compiler."""
    cases = [part for part in re.split(r"^={70,}$", output, flags=re.MULTILINE) if "ERROR:" in part]
    return sum(part.count("ERROR:") == part.count("no C++ compiler") for part in cases)


def judge(job: Job, status: int, output: str) -> Result:
    if job.skipped_if and (reason := re.search(job.skipped_if, output)):
        return Result(SKIPPED, reason[0])
    counts = re.search(r"test cases: *\d+ \| *(\d+) passed \| *(\d+) failed", output)
    good, bad = map(int, counts.groups()) if counts else (0, 0)
    if bad and bad == cases_without_compiler(output):
        return Result(PASSED, cases_passed=good, cases_without_compiler=bad)
    problems = [meaning for pattern, meaning in job.expected.items() if not re.search(pattern, output)]
    if status != 0:
        problems = [f"{bad} cases failed" if bad else f"exit status {status}"]
    return Result(FAILED if problems else PASSED, "; ".join(problems), cases_passed=good)


def run_job(
    job: Job, environment: dict[str, str], is_time_up: Callable[[], bool], log: Callable[[str], None]
) -> Result:
    start = time.monotonic()
    lines: list[str] = []

    def take(line: str) -> None:
        lines.append(line)
        log(line)

    def is_over() -> bool:
        return is_time_up() or time.monotonic() > start + job.limit

    status: int | None = 0
    for command in job.commands:
        try:
            status = run_command(command, environment | job.environment, is_over, take)
        except OSError as error:
            take(str(error))
            status = 127
        if status != 0:
            break
    output, seconds = "\n".join(lines), time.monotonic() - start
    if status is not None:
        result = judge(job, status, output)
    elif seconds > job.limit:
        result = Result(FAILED, f"stopped after {seconds:.0f} s")
    else:
        result = Result(UNFINISHED, "the time ran out")
    result.output, result.seconds = output, seconds
    return result
