"""What gpu-check runs. A new check goes in `all_checks`, and what it needs in PROGRAMS or FILES."""

import os
import shutil
import sys
from dataclasses import dataclass, field

from gpu_machine import PROBE, Machine

TESTS = "tests/kiln-tests"
BENCHMARK = "tests/machines/gpu-worker"
CUDNN_TESTS = "tests/cudnn/cudnn-plan-tests"
NCCL_TESTS = "tests/distributed/kiln-distributed-tests"
RESNET50 = "examples/resnet50/kiln-resnet50"
RESNET50_WORKER = "benchmarks/resnet50_worker"
DDP_WORKER = "benchmarks/resnet50_ddp_worker"
KILN_CACHE = "src/cli/kiln-cache"

# Built and packed with the libraries that they link. Relative to the build folder, which may lack some.
PROGRAMS = [
    PROBE,
    TESTS,
    BENCHMARK,
    CUDNN_TESTS,
    NCCL_TESTS,
    RESNET50,
    RESNET50_WORKER,
    DDP_WORKER,
    KILN_CACHE,
]
# Packed as they are. Patterns relative to the repository.
FILES = ["scripts/lib/gpu_check/*.py", "benchmarks/*.py", "benchmarks/gpu/*.py", "scripts/lib/local-mpi.env"]

# Every template, at the sizes where their planning changes.
TEMPLATE_TESTS = "--test-case=every template serves*"
# The layers of a convolutional network, on kiln's kernels alone.
LAYER_TESTS = "--source-file=*/nn/convolution_*,*/nn/batch_norm_*,*/nn/pooling_*,*/nn/optimizer_*"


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
    return Check("tests", [[program, f"--shard={i + 1}/{shards}"] for i in range(shards)], weight=8)


def sanitized(machine: Machine, tool: str) -> Check:
    skipped = ""
    if machine.is_simulated:
        skipped = "it needs a real GPU"
    elif not machine.sanitizer:
        skipped = "compute-sanitizer is neither here nor in the pack; it comes with the CUDA toolkit"
    command = [str(machine.sanitizer), "--tool", tool, "--error-exitcode", "1"]
    return Check(
        f"compute-sanitizer {tool}",
        [[*command, machine.program(TESTS), selection] for selection in (TEMPLATE_TESTS, LAYER_TESTS)],
        environment={"KILN_LINEINFO": "1", "KILN_CUDNN_LIBRARY": "none"},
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


def lacking(machine: Machine, programs: list[str], library: str = "") -> str:
    """Why a check that needs these cannot run; empty if it can."""
    for program in programs:
        if not os.path.exists(machine.program(program)):
            return f"{program} was not built"
    return "" if not library or machine.has_library(library) else f"{library} is not installed"


def cudnn(machine: Machine) -> Check:
    """Its report has the description of this GPU, which cudnn-plan-tests can plan for on any machine."""
    command = [machine.program(CUDNN_TESTS), "--simulated" if machine.is_simulated else "--this-gpu"]
    skipped = lacking(machine, [CUDNN_TESTS], "cuDNN")
    return Check("cuDNN's plans", [command], skipped=skipped, is_report=not machine.is_simulated)


def nccl(machine: Machine, quick: bool) -> Check:
    command = [machine.program(NCCL_TESTS), "--nccl-ranks=all"]
    skipped = "--quick leaves it out" if quick else lacking(machine, [NCCL_TESTS], "NCCL")
    caveat = "one rank, so nothing is exchanged" if machine.gpu_count == 1 else f"{machine.gpu_count} ranks"
    return Check("NCCL", [command], weight=2, skipped=skipped, caveat=caveat)


def resnet50(machine: Machine, quick: bool) -> list[Check]:
    def benchmark(name: str, script: str, programs: list[str], options: list[str], weight: int) -> Check:
        command = [
            sys.executable,
            "-B",
            machine.file(f"benchmarks/{script}"),
            *map(machine.program, programs),
        ]
        command += [*options, *(["--simulated"] if machine.is_simulated else [])]
        skipped = "--quick leaves it out" if quick else lacking(machine, programs)
        if "--python" in options and not machine.has_peer:
            skipped = skipped or "it needs PyTorch for this GPU, with torchvision and safetensors"
        caveat = "" if machine.has_library("cuDNN") else "without cuDNN"
        return Check(f"ResNet-50 {name}", [command], weight, skipped=skipped, caveat=caveat, is_report=True)

    beside = ["--device", "cuda", "--python", machine.python]
    inference = [*beside, "--inference", "--dtype", "float16", "--iterations", "500"]
    tiny = ["--size", "33", "--iterations", "1", "--warmups", "1"] if machine.is_simulated else []
    batches = ["--batch", "2"] if machine.is_simulated else []
    parallel = benchmark("on two GPUs", "resnet50_ddp.py", [DDP_WORKER], beside + tiny + batches, 10)
    if machine.gpu_count < 2 or not machine.has_library("NCCL") or not shutil.which("mpirun"):
        parallel.skipped = parallel.skipped or "it needs two GPUs, NCCL and mpirun"
    return [
        benchmark("first request", "resnet50_first_request.py", [RESNET50, KILN_CACHE], [], 2),
        benchmark("inference", "resnet50_compare.py", [RESNET50_WORKER], inference + tiny, 3),
        benchmark("training", "resnet50_compare.py", [RESNET50_WORKER], beside + tiny + batches, 10),
        parallel,
    ]


def all_checks(machine: Machine, quick: bool) -> list[Check]:
    """The short ones come first, so that the long ones get the time that they leave."""
    return [
        cudnn(machine),
        benchmarks(machine),
        nccl(machine, quick),
        *(sanitized(machine, tool) for tool in ("memcheck", "racecheck", "synccheck")),
        *resnet50(machine, quick),
        tests(machine, quick),
    ]
