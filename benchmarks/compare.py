"""Runs the same work in kiln and in libtorch on the CPU, and prints Markdown tables."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from libraries import Library, find_kiln, find_libtorch
from workers import Case, Worker, median_seconds


def duration(seconds: float) -> str:
    for unit, size in [("s", 1.0), ("ms", 1e-3), ("us", 1e-6)]:
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row("---", *["---:"] * (len(cells) - 1))


def times_and_ratio(ours: float, theirs: float) -> list[str]:
    return [duration(ours), duration(theirs), f"{theirs / ours:.2f}x"]


def compare_group(cases: list[Case], workers: list[Worker], samples: int, memcpy_rate: float) -> None:
    has_rate = any(case.bytes_moved or case.flops for case in cases)
    memory_columns = ["kiln's extra memory", "libtorch's"] if cases[0].group == "attention" else []
    print_heading(
        cases[0].group, "kiln", "libtorch", "ratio", *(["kiln's rate"] if has_rate else []), *memory_columns
    )
    ratios = []
    for case in cases:
        ours, theirs = median_seconds(case, workers, samples)
        ratios.append(theirs / ours)
        rate = []
        if case.flops:
            rate = [f"{case.flops / ours / 1e9:.0f} GFLOP/s"]
        elif case.bytes_moved:
            rate = [f"{case.bytes_moved / ours / memcpy_rate:.0%} of memcpy"]
        memory = [f"{float(worker.ask('memory')) / 1e6:.1f} MB" for worker in workers if memory_columns]
        print_row(case.name, *times_and_ratio(ours, theirs), *rate, *memory)
    print_row("geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}x")


def compare_with_limit(cases: list[Case], limit: Case, workers: list[Worker], samples: int) -> None:
    """The machine drifts, so its limit is measured again beside each case."""
    print_heading(cases[0].group, "kiln", "libtorch", "ratio", "kiln's rate", f"share of {limit.name}")
    unit = "GFLOP/s" if limit.flops else "GB/s"
    for case in cases:
        most = (limit.flops or limit.bytes_moved) / median_seconds(limit, workers[:1], samples)[0]
        ours, theirs = median_seconds(case, workers, samples)
        rate = (case.flops or case.bytes_moved) / ours
        print_row(case.name, *times_and_ratio(ours, theirs), f"{rate / 1e9:.0f} {unit}", f"{rate / most:.0%}")


def compare_with_torch_compile(case: Case, kiln: Worker, arguments: argparse.Namespace) -> None:
    python = arguments.peer / "bin/python"
    if not python.exists():
        print(f"\ntorch.compile is left out: {python} does not exist.")
        return
    script = Path(__file__).with_name("compiled_worker.py")
    with closing(Worker(python, [str(script), str(arguments.threads)])) as compiled:
        seconds = median_seconds(case, [kiln, compiled], arguments.samples)
    print_heading(case.group, "kiln", compiled.description, "ratio")
    print_row(case.name, *times_and_ratio(*seconds))


def run_once(program: Path) -> tuple[float, float]:
    """The seconds from starting the program to its first line, and its peak resident megabytes."""
    start = time.perf_counter()
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        if not process.stdout.readline():
            sys.exit(f"benchmark: {program} printed nothing")
        seconds = time.perf_counter() - start
        # The figure from wait4 would include this interpreter's memory before the exec.
        status = Path(f"/proc/{process.pid}/status").read_text()
        process.communicate()
    return seconds, int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def compare_start_up(libraries: list[Library], samples: int) -> None:
    programs = [library.program("one_line") for library in libraries]
    # The first round fills the kernel cache and the page cache.
    rounds = [[run_once(program) for program in programs] for _ in range(samples + 1)][1:]
    runs = list(zip(*rounds, strict=True))
    seconds = [statistics.median(seconds for seconds, _ in each) for each in runs]
    ours, theirs = (statistics.median(megabytes for _, megabytes in each) for each in runs)
    print_heading("start-up", "kiln", "libtorch", "ratio")
    print_row("process start to first printed result", *times_and_ratio(*seconds))
    print_row("its peak memory", f"{ours:.1f} MB", f"{theirs:.1f} MB", f"{theirs / ours:.2f}x")


def compare_compile_time(libraries: list[Library], _samples: int) -> None:
    seconds = [library.compile("one_line") for library in libraries]
    print_heading("compile", "kiln", "libtorch", "ratio")
    print_row("a one-line program, compiled and linked once", *times_and_ratio(*seconds))


def measure_cold_kernels(libraries: list[Library], _samples: int) -> None:
    program = libraries[0].program("cold_kernels")
    with tempfile.TemporaryDirectory() as cache:
        output = subprocess.check_output([program], text=True, env=os.environ | {"KILN_CACHE_DIR": cache})
    columns = zip(*([float(word) for word in line.split()] for line in output.splitlines()), strict=True)
    print_heading("cold", "median", "slowest")
    for name, seconds in zip(
        ["first call, with the host compiler", "NVRTC for sm_90"], columns, strict=False
    ):
        print_row(
            f"an elementwise kernel: {name}", duration(statistics.median(seconds)), duration(max(seconds))
        )


# The groups that measure whole processes. The others are the workers'.
PROCESS_GROUPS = {"compile": compare_compile_time, "start-up": compare_start_up, "cold": measure_cold_kernels}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="what to run; everything by default")
    parser.add_argument("--list", action="store_true", help="name the groups and stop")
    parser.add_argument("--only", default="", metavar="TEXT", help="run the cases whose names contain this")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for each library")
    parser.add_argument("--samples", type=int, default=9, help="the turns that each median is taken over")
    parser.add_argument("--inference-mode", action="store_true", help="run libtorch under c10::InferenceMode")
    parser.add_argument("--peer", type=Path, required=True, help="libtorch, or an environment that has torch")
    parser.add_argument("--build", type=Path, default=Path("build"), help="kiln's build folder")
    arguments = parser.parse_args()
    if arguments.threads < 1 or arguments.samples < 1:
        parser.error("--threads and --samples must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    os.environ |= {"KILN_DEVICE": "cpu", "OMP_NUM_THREADS": str(arguments.threads)}
    build = arguments.build.resolve()
    libraries = [find_kiln(build), find_libtorch(arguments.peer.resolve(), build)]
    worker_arguments = [str(arguments.threads), *(["--inference-mode"] if arguments.inference_mode else [])]

    with ExitStack() as stack:
        workers = [
            stack.enter_context(closing(Worker(each.program("worker"), worker_arguments)))
            for each in libraries
        ]
        memcpy, peak, reading, *cases = workers[0].cases()
        limits = {"products": peak, "one-row": reading}
        known = [*dict.fromkeys(case.group for case in cases), *PROCESS_GROUPS]
        if arguments.list:
            print(*known, sep="\n")
            return
        if unknown := set(arguments.groups) - set(known):
            sys.exit(f"benchmark: no group {', '.join(sorted(unknown))}; the groups are {', '.join(known)}")

        memcpy_rate = memcpy.bytes_moved / median_seconds(memcpy, workers[:1], arguments.samples)[0]
        print(f"{workers[0].description} against {workers[1].description}, with as many threads.")
        print(f"Medians of {arguments.samples} turns. memcpy reads plus writes {memcpy_rate / 1e9:.1f} GB/s.")
        for group in arguments.groups or known:
            chosen = [case for case in cases if case.group == group and arguments.only in case.name]
            if chosen and group in limits:
                compare_with_limit(chosen, limits[group], workers, arguments.samples)
            elif chosen:
                compare_group(chosen, workers, arguments.samples, memcpy_rate)
                if group == "fusion":
                    compare_with_torch_compile(chosen[0], workers[0], arguments)
            elif group in PROCESS_GROUPS and not arguments.only:
                PROCESS_GROUPS[group](libraries, arguments.samples)


if __name__ == "__main__":
    main()
