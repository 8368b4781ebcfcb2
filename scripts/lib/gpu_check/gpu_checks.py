"""What gpu-check runs. A check goes in `correctness` or `speed`, and its needs in PROGRAMS or FILES."""

import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from gpu_jobs import Job
from gpu_machine import PROBE, Machine

TESTS = "tests/kiln-tests"
BENCHMARK = "tests/machines/gpu-worker"
CUDNN_TESTS = "tests/cudnn/cudnn-plan-tests"
NCCL_TESTS = "tests/distributed/kiln-distributed-tests"
RESNET50 = "examples/resnet50/kiln-resnet50"
RESNET50_WORKER = "benchmarks/resnet50_worker"
DDP_WORKER = "benchmarks/resnet50_ddp_worker"
GENERATE_WORKER = "benchmarks/generate_worker"
SCHEDULES_WORKER = "benchmarks/schedules_worker"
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
    GENERATE_WORKER,
    SCHEDULES_WORKER,
    KILN_CACHE,
]
# Packed as they are, as is the tests' data. Patterns relative to the repository.
FILES = [
    "scripts/lib/gpu_check/*.py",
    "benchmarks/*.py",
    "benchmarks/gpu/*.py",
    "scripts/lib/local-mpi.env",
    "src/include/kiln/**/*.h",
]

# Every template, at the sizes where their planning changes.
TEMPLATE_TESTS = "--test-case=every template serves*"
# The layers of a network, on kiln's kernels alone.
LAYER_TESTS = (
    "--source-file=*/nn/convolution_*,*/nn/batch_norm_*,*/nn/pooling_*,*/nn/optimizer_*,"
    "*/nn/attention_*,*/nn/row_lengths_*,*/indexing/large_*"
)
MODEL_FILES = "*tests/model/*"
# Many more than cores, so that all cores end together, and a kernel's fault spoils few other cases.
TEST_SHARDS = 48
SOME_CASE_PASSED = {r"test cases: *\d+ \| *[1-9]": "no test ran"}
QUICK = "--quick leaves it out"


@dataclass
class Check:
    """A row of the report."""

    name: str
    jobs: list[Job]
    # Why it cannot run on this machine.
    skipped: str = ""
    # What it has to leave out on this machine.
    caveat: str = ""
    # Its output is Markdown for the report, where a row that ends in MISSED counts as a missed target.
    is_report: bool = False


def lacking(machine: Machine, programs: list[str], library: str = "") -> str:
    """Why a check that needs these cannot run; empty if it can."""
    for program in programs:
        if not os.path.exists(machine.program(program)):
            return f"{program} was not built"
    return "" if not library or machine.has_library(library) else f"{library} is not installed"


def first_kernel(machine: Machine) -> Check:
    job = Job("a first kernel", [[machine.program(PROBE)]], {"KILN_LOG": "jit"}, limit=60)
    return Check(job.name, [job])


def vendors(machine: Machine) -> Check:
    """A refusal only makes kiln slower, so no test of results would show that a library never serves."""
    expected = {
        rf"{name}: [1-9]\d* calls served, 0 refused": f"{name} is installed, but did not serve every call"
        for name in ("cuBLASLt", "cuDNN")
        if machine.has_library(name)
    }
    job = Job("cuBLASLt and cuDNN serve", [[machine.program(PROBE), "--vendors"]], expected=expected)
    return Check(job.name, [job], skipped="" if expected else "neither is installed")


def tests(machine: Machine, quick: bool) -> Check:
    program = [machine.program(TESTS), "--duration"]
    if quick:
        selections = [[*program, f"--source-file=*cuda/{name}_test*"] for name in ("streams", "devices")]
        jobs = [
            Job(f"a few tests {i}", [each], expected=SOME_CASE_PASSED) for i, each in enumerate(selections, 1)
        ]
        return Check("a few tests", jobs)
    shards = [f"{index + 1}/{TEST_SHARDS}" for index in range(TEST_SHARDS)]
    program.append(f"--source-file-exclude={MODEL_FILES}")
    return Check(
        "tests",
        [Job(f"tests {each}", [[*program, f"--shard={each}"]], expected=SOME_CASE_PASSED) for each in shards],
    )


def models(machine: Machine, quick: bool) -> Check:
    command = [machine.program(TESTS), "--duration", f"--source-file={MODEL_FILES}"]
    return Check("models", [Job("models", [command], expected=SOME_CASE_PASSED)], QUICK if quick else "")


def zoo(machine: Machine, quick: bool, folder: Path) -> Check:
    """`folder/check` exports models with PyTorch, and compares what `folder/run.cpp` makes of them."""
    skipped = QUICK if quick else ""
    if not (folder / "check").exists():
        skipped = skipped or "there is no checker; see --zoo"
    elif not machine.has_peer or not shutil.which("c++"):
        skipped = skipped or "it needs a C++ compiler, and PyTorch with torchvision and safetensors"
    jobs = []
    for number, letters in enumerate(["a-d", "e-l", "m-q", "r-s", "^a-s"], 1):
        driver = str(machine.scratch / f"zoo-driver-{number}")
        build = ["c++", "-std=c++20", "-O1", str(folder / "run.cpp"), "-o", driver, *machine.flags_for_kiln()]
        check = [machine.python, "-B", str(folder / "check"), "--device", "cuda", "--only", f"^[{letters}]"]
        commands = [build, [*check, "--driver", shlex.quote(driver)]]
        jobs.append(
            Job(f"exported models [{letters}]", commands, limit=400, skipped_if="0 passed, 0 failed$")
        )
    return Check("exported models", jobs, skipped)


def sanitized(machine: Machine, tool: str) -> Check:
    skipped = ""
    if machine.is_simulated:
        skipped = "it needs a real GPU"
    elif not machine.sanitizer:
        skipped = "compute-sanitizer is neither here nor in the pack; it comes with the CUDA toolkit"
    name = f"compute-sanitizer {tool}"
    command = [str(machine.sanitizer), "--tool", tool, "--error-exitcode", "1", machine.program(TESTS)]
    # Poison would count as a write. The libraries' own kernels are not kiln's to answer for.
    settings = {"KILN_LINEINFO": "1", "KILN_POISON": "0", "KILN_LOG": ""}
    settings |= {"KILN_CUDNN_LIBRARY": "none", "KILN_CUBLASLT_LIBRARY": "none"}
    jobs = [
        Job(
            f"{name}, {part}",
            [[*command, "--duration", selection]],
            settings,
            180,
            SOME_CASE_PASSED,
            "Device not supported",
        )
        for part, selection in (("templates", TEMPLATE_TESTS), ("layers", LAYER_TESTS))
    ]
    return Check(name, jobs, skipped)


def cudnn(machine: Machine) -> Check:
    """Its report has the description of this GPU, which cudnn-plan-tests can plan for on any machine."""
    job = Job(
        "cuDNN's plans",
        [[machine.program(CUDNN_TESTS), "--simulated" if machine.is_simulated else "--this-gpu"]],
    )
    return Check(
        job.name, [job], lacking(machine, [CUDNN_TESTS], "cuDNN"), is_report=not machine.is_simulated
    )


def nccl(machine: Machine, quick: bool) -> Check:
    job = Job("NCCL", [[machine.program(NCCL_TESTS), "--nccl-ranks=all"]], expected=SOME_CASE_PASSED)
    skipped = QUICK if quick else lacking(machine, [NCCL_TESTS], "NCCL")
    caveat = "one rank, so nothing is exchanged" if machine.gpu_count == 1 else f"{machine.gpu_count} ranks"
    return Check(job.name, [job], skipped, caveat)


def resnet50_step(machine: Machine, quick: bool) -> Check:
    """The timed runs keep no log of the libraries' calls, so this one shows which they serve."""
    command = [machine.program(RESNET50), "speed", "--batch", "2", "--iterations", "1", "--warmups", "0"]
    job = Job("a step of ResNet-50", [command + (["--size", "33"] if machine.is_simulated else [])])
    return Check(job.name, [job], QUICK if quick else lacking(machine, [RESNET50]))


def correctness(machine: Machine, quick: bool, zoo_folder: Path) -> list[Check]:
    """Their jobs share all cores. The long ones come first, so that the short ones fill the gaps."""
    checks = [
        vendors(machine),
        models(machine, quick),
        zoo(machine, quick, zoo_folder),
        cudnn(machine),
        nccl(machine, quick),
        resnet50_step(machine, quick),
        *(sanitized(machine, tool) for tool in ("memcheck", "racecheck", "initcheck", "synccheck")),
        tests(machine, quick),
    ]
    for job in (job for check in checks for job in check.jobs):
        job.environment = {"KILN_LOG": "vendor", "OMP_WAIT_POLICY": "passive"} | job.environment
    return checks


def benchmarks(machine: Machine) -> Check:
    command = [sys.executable, "-B", machine.file("benchmarks/compare_gpu.py"), machine.program(BENCHMARK)]
    if machine.python:
        command += ["--python", machine.python]
    if machine.is_simulated:
        command.append("--simulated")
    caveat = "" if machine.python else "not compared: there is no PyTorch for this GPU"
    return Check("benchmarks", [Job("benchmarks", [command])], caveat=caveat, is_report=True)


def exported_there(machine: Machine, quick: bool, name: str, script: str, worker: str) -> Check:
    """A script that makes its own model in PyTorch, and compares a worker of kiln's with that."""
    command = [machine.python, "-B", machine.file(f"benchmarks/{script}"), machine.program(worker)]
    job = Job(name, [command + (["--simulated"] if machine.is_simulated else [])], limit=300)
    skipped = QUICK if quick else lacking(machine, [worker])
    if not machine.has_peer:
        skipped = skipped or "it needs PyTorch for this GPU, with torchvision and safetensors"
    return Check(job.name, [job], skipped, is_report=True)


def speed(machine: Machine, quick: bool) -> list[Check]:
    """Each has the machine to itself. The short ones come first."""

    def resnet50(name: str, script: str, programs: list[str], options: list[str]) -> Check:
        command = [
            sys.executable,
            "-B",
            machine.file(f"benchmarks/{script}"),
            *map(machine.program, programs),
        ]
        command += [*options, *(["--simulated"] if machine.is_simulated else [])]
        skipped = QUICK if quick else lacking(machine, programs)
        if "--python" in options and not machine.has_peer:
            skipped = skipped or "it needs PyTorch for this GPU, with torchvision and safetensors"
        caveat = "" if machine.has_library("cuDNN") else "without cuDNN"
        job = Job(f"ResNet-50 {name}", [command], limit=500)
        return Check(job.name, [job], skipped, caveat, is_report=True)

    beside = ["--device", "cuda", "--python", machine.python]
    inference = [*beside, "--inference", "--dtype", "float16", "--iterations", "500"]
    tiny = ["--size", "33", "--iterations", "1", "--warmups", "1"] if machine.is_simulated else []
    batches = ["--batch", "2"] if machine.is_simulated else []
    # A step at this batch is long enough for twenty to give a steady mean.
    mixed = [*beside, "--autocast", "bfloat16", "--batch", "256", "--iterations", "20", "--warmups", "3"]
    parallel = resnet50("on two GPUs", "resnet50_ddp.py", [DDP_WORKER], beside + tiny + batches)
    if machine.gpu_count < 2 or not machine.has_library("NCCL") or not shutil.which("mpirun"):
        parallel.skipped = parallel.skipped or "it needs two GPUs, NCCL and mpirun"
    return [
        benchmarks(machine),
        resnet50("inference", "resnet50_compare.py", [RESNET50_WORKER], inference + tiny),
        resnet50("first request", "resnet50_first_request.py", [RESNET50, KILN_CACHE], []),
        exported_there(machine, quick, "decoding", "generate_gpu.py", GENERATE_WORKER),
        exported_there(machine, quick, "MiniLM and a GPT's step", "schedules_gpu.py", SCHEDULES_WORKER),
        resnet50("with autocast", "resnet50_compare.py", [RESNET50_WORKER], mixed + tiny + batches),
        resnet50("training", "resnet50_compare.py", [RESNET50_WORKER], beside + tiny + batches),
        parallel,
    ]
