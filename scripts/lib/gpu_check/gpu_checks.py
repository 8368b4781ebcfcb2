"""What gpu-check runs. A new check goes in `all_checks`, and what it needs in PROGRAMS or FILES."""

import os
import sys
from dataclasses import dataclass, field

from gpu_machine import PROBE, Machine

TESTS = "tests/kiln-tests"
BENCHMARK = "tests/machines/gpu-worker"

# Built and packed with the libraries that they link. Relative to the build folder.
PROGRAMS = [PROBE, TESTS, BENCHMARK]
# Packed as they are. Patterns relative to the repository.
FILES = ["scripts/lib/gpu_check/*.py", "benchmarks/*.py", "benchmarks/gpu/*.py"]

# Every template, at the sizes where their planning changes.
TEMPLATE_TESTS = "--test-case=every template serves*"


@dataclass
class Check:
    name: str
    # They run side by side, and the check passes if all exit with 0.
    commands: list[list[str]]
    # Its part of the time that is left, against the checks still to come.
    weight: int = 1
    environment: dict[str, str] = field(default_factory=dict)
    # Why it cannot run on this machine.
    skipped: str = ""
    # What it has to leave out on this machine.
    caveat: str = ""
    # Its output is Markdown for the report, where a row that ends in MISSED counts as a missed target.
    is_report: bool = False


def tests(machine: Machine, quick: bool) -> Check:
    program = machine.program(TESTS)
    if quick:
        return Check("a few tests", [[program, "--source-file=*cuda/streams_test*,*cuda/devices_test*"]])
    # Compiling kernels takes most of the time, so the cores set the pace and not the GPU.
    shards = min(len(os.sched_getaffinity(0)), 8)
    return Check("tests", [[program, f"--shard={i + 1}/{shards}"] for i in range(shards)], weight=6)


def sanitized(machine: Machine, tool: str) -> Check:
    skipped = ""
    if machine.is_simulated:
        skipped = "it needs a real GPU"
    elif not machine.sanitizer:
        skipped = "compute-sanitizer is neither here nor in the pack; it comes with the CUDA toolkit"
    command = [str(machine.sanitizer), "--tool", tool, "--error-exitcode", "1"]
    return Check(
        f"compute-sanitizer {tool}",
        [[*command, machine.program(TESTS), TEMPLATE_TESTS]],
        environment={"KILN_LINEINFO": "1"},
        skipped=skipped,
    )


def benchmarks(machine: Machine) -> Check:
    command = [sys.executable, "-B", machine.file("benchmarks/compare_gpu.py"), machine.program(BENCHMARK)]
    if machine.python:
        command += ["--python", machine.python]
    if machine.is_simulated:
        command.append("--simulated")
    caveat = "" if machine.python else "not compared: there is no PyTorch for this GPU"
    return Check("benchmarks", [command], weight=2, caveat=caveat, is_report=True)


def all_checks(machine: Machine, quick: bool) -> list[Check]:
    return [
        benchmarks(machine),
        *(sanitized(machine, tool) for tool in ("memcheck", "racecheck", "synccheck")),
        tests(machine, quick),
    ]
