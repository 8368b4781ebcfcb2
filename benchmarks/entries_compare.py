"""Runs every entry of the table of operations in kiln and in libtorch, and names kiln's slow ones."""

import argparse
import json
import math
import os
import statistics
import sys
import tempfile
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from compare import print_heading, print_row, times_and_ratio
from entries_cases import Case, all_cases
from libraries import find_libtorch
from workers import Worker

BAR = 0.7
TURN_SECONDS = 0.001
# After each of these numbers of turns, a case whose ratio is above the second figure is done.
STAGES = [(0, 3.0), (2, 1.3 * BAR), (6, BAR), (12, 0.0)]


@dataclass
class Timing:
    label: str
    ours: float
    theirs: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def spread_threads(worker: Worker) -> None:
    """Threads that resume together may get one core, and then a barrier waits out a time slice."""
    first, *others = sorted(os.sched_getaffinity(0))
    for task in Path(f"/proc/{worker.process.pid}/task").iterdir():
        is_main = int(task.name) == worker.process.pid
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(task.name), [first] if is_main or not others else others)


def best_times(workers: list[Worker]) -> list[float]:
    """Each worker's time for one call, in its best turn."""
    for worker in workers:
        spread_threads(worker)
    best = [worker.seconds_each(1) for worker in workers]
    counts = [math.ceil(TURN_SECONDS / max(seconds, 1e-7)) for seconds in best]
    turns = 0
    for enough, settled in STAGES:
        for _ in range(turns, enough):
            best = [min(b, w.seconds_each(count)) for b, w, count in zip(best, workers, counts, strict=True)]
        turns = enough
        # One call says enough only if it is long, and few long turns say as much as many short ones.
        is_long = sum(best) > 3 * TURN_SECONDS
        if (best[1] / best[0] > settled and (turns > 0 or is_long)) or turns * sum(best) > 40 * TURN_SECONDS:
            break
    return best


def run_cases(
    cases: list[Case], workers: list[Worker], folder: Path, is_timed: bool
) -> tuple[list[Timing], dict[str, list[str]]]:
    """The timings, and the cases that could not be compared, by the reason."""
    kiln, peer = workers
    results = str(folder / "results.safetensors")
    timings = []
    problems = defaultdict(list)
    for case in cases:
        prepared = json.loads(peer.ask(f"prepare {json.dumps(asdict(case))}"))
        if "repeats" in prepared:
            continue
        label = f"{case.name}({prepared['shown']}) {case.dtype}"
        verdict = prepared.get("problem")
        if not verdict:
            file = json.dumps(results, ensure_ascii=False)
            answer = kiln.ask(f"prepare {case.entry} {file} {prepared['arguments']}")
            verdict = peer.ask(f"compare {results}") if answer == "ok" else f"kiln refuses: {answer}"
        if verdict != "ok":
            problems[verdict].append(label)
        elif is_timed:
            timings.append(Timing(label, *best_times(workers)))
    return timings, problems


def print_timings(title: str, timings: list[Timing]) -> None:
    if timings:
        print_heading(title, "kiln", "libtorch", "ratio")
    for timing in timings:
        print_row(f"`{timing.label}`", *times_and_ratio(timing.ours, timing.theirs))


def report(timings: list[Timing], lowest: int) -> None:
    ranked = sorted(timings, key=lambda timing: timing.ratio)
    below = sum(timing.ratio < BAR for timing in ranked)
    print_timings(f"below {BAR}x", ranked[:below])
    print_timings("the next lowest", ranked[below : below + lowest])
    mean = statistics.geometric_mean(timing.ratio for timing in ranked)
    print(f"\n{below} of {len(ranked)} cases are below {BAR}x. The geometric mean is {mean:.2f}x.")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark entries", description=__doc__)
    parser.add_argument("worker", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the operations; all by default")
    parser.add_argument("--part", default="1/1", metavar="I/N", help="run one of N equal parts")
    parser.add_argument("--lowest", type=int, default=10, help="how many cases above the bar to show")
    parser.add_argument(
        "--check", action="store_true", help="compare results and fill the cache, but time nothing"
    )
    parser.add_argument("--threads", type=int, default=2, help="for each library")
    arguments = parser.parse_intermixed_args()
    part, _, parts = arguments.part.partition("/")
    if not (part.isdigit() and parts.isdigit() and 1 <= int(part) <= int(parts)):
        parser.error(f"--part must be like 2/4, got {arguments.part}")
    if arguments.threads < 1:
        parser.error("--threads must be at least 1")
    arguments.part = (int(part), int(parts))
    return arguments


def chosen_cases(cases: list[Case], arguments: argparse.Namespace) -> list[Case]:
    if unknown := set(arguments.names) - {case.name for case in cases}:
        sys.exit(f"benchmark: the table has no {', '.join(sorted(unknown))}")
    part, parts = arguments.part
    named = [case for case in cases if not arguments.names or case.name in arguments.names]
    return named[len(named) * (part - 1) // parts : len(named) * part // parts]


def main() -> None:
    arguments = parse_arguments()
    threads = str(arguments.threads)
    # Otherwise glibc would give libtorch fresh pages for results, whose faults would be most of its time.
    os.environ |= {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}
    os.environ |= {"KILN_DEVICE": "cpu", "OMP_NUM_THREADS": threads}
    libtorch = find_libtorch(Path(sys.prefix), arguments.worker.resolve().parents[1])
    # NDEBUG changes the layout of RecordFunction, and libtorch is built with it.
    libtorch.flags += ["-shared", "-fPIC", "-DNDEBUG"]
    replayer = libtorch.program("entries_replay")
    script = Path(__file__).with_name("entries_peer.py")
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as folder,
        closing(Worker(arguments.worker, [threads])) as kiln,
    ):
        cases = chosen_cases(all_cases(kiln.ask("list")), arguments)
        with closing(
            Worker(Path(sys.executable), ["-B", str(script), threads, str(replayer), folder])
        ) as peer:
            print(f"{kiln.description} against {peer.description}, with as many threads.")
            timings, problems = run_cases(cases, [kiln, peer], Path(folder), not arguments.check)
    if timings:
        report(timings, arguments.lowest)
    if problems:
        print("\nNot compared:\n")
    for reason, labels in problems.items():
        print(f"- {reason}: {', '.join(f'`{label}`' for label in labels)}")


if __name__ == "__main__":
    main()
