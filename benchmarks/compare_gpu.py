"""Runs the same work in kiln and in PyTorch on a GPU, and prints Markdown tables, for gpu-check."""

import argparse
from contextlib import ExitStack, closing
from pathlib import Path

from compare import duration, print_heading, print_row
from workers import Case, Worker, median_seconds

LEAST_SHARE_OF_COPY = 0.85
MOST_TIMES_A_LAUNCH = 1.5
LEAST_SHARE_OF_FLASH = 0.8


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worker", type=Path, help="the program built from gpu/worker.cpp")
    parser.add_argument("--python", type=Path, help="an interpreter that has PyTorch")
    parser.add_argument("--simulated", action="store_true", help="tiny sizes, with PyTorch on the CPU")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    # 256 MB a matrix, several times the largest L2 cache.
    side, samples = (64, 1) if arguments.simulated else (8192, 9)
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(arguments.worker, [str(side)])))]
        copy, launch, *cases = every_case = workers[0].cases()
        if arguments.python:
            script = Path(__file__).parent / "gpu" / "worker.py"
            names = [f"{case.group}|{case.name}" for case in every_case]
            options = [str(script), str(side), "cpu" if arguments.simulated else "cuda", *names]
            workers.append(stack.enter_context(closing(Worker(arguments.python, options))))

        copy_rate = copy.bytes_moved / median_seconds(copy, workers[:1], samples)[0]
        launch_seconds = median_seconds(launch, workers[:1], samples)[0]
        print(" against ".join(worker.description for worker in workers) + f". Medians of {samples} turns.")
        print(f"The driver's copy of {side}x{side} float32 reads plus writes {copy_rate / 1e9:.3g} GB/s.")
        print(f"A bare launch takes the host {duration(launch_seconds)}.")

        def judge(case: Case, ours: float, theirs: float) -> tuple[str, bool]:
            if case.group == "flash attention":
                return "", theirs / ours >= LEAST_SHARE_OF_FLASH
            if case.group == "layers":
                # Their time goes to launches or arithmetic, which no copy measures.
                return "", ours <= theirs
            if case.bytes_moved:
                share = case.bytes_moved / ours / copy_rate
                return f"{share:.0%} of the copy's rate", share >= LEAST_SHARE_OF_COPY and ours <= theirs
            return f"{ours / launch_seconds:.2f} launches", ours <= MOST_TIMES_A_LAUNCH * launch_seconds

        for group in dict.fromkeys(case.group for case in cases):
            print_heading(group, "kiln", "PyTorch", "ratio", "kiln against the baseline", "target")
            for case in (case for case in cases if case.group == group):
                ours, *peer = median_seconds(case, workers, samples)
                comparison = [duration(peer[0]), f"{peer[0] / ours:.2f}x"] if peer else ["", ""]
                measure, met = judge(case, ours, peer[0] if peer else ours)
                verdict = "" if arguments.simulated else "met" if met else "MISSED"
                print_row(case.name, duration(ours), *comparison, measure, verdict)


if __name__ == "__main__":
    main()
