"""Measures whole steps: a small GPT's, eager and captured, and one of Jacobi's iteration."""

import argparse
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from compare import print_heading, print_row, times_and_ratio
from workers import Worker, in_turns

CHECKED_STEPS = 3


@contextmanager
def agreeing(*commands: list[str]) -> Iterator[list[Worker]]:
    """Starts the workers in order, and ends the run if their results differ after a few steps."""
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(Path(first), rest))) for first, *rest in commands]
        results = [float(worker.ask(f"check {CHECKED_STEPS}")) for worker in workers]
        if not all(math.isclose(result, results[0], rel_tol=1e-4) for result in results):
            sys.exit(f"benchmark: the workers disagree: {results}")
        yield workers


class Comparison:
    def __init__(self, folder: Path, threads: int, samples: int) -> None:
        self.folder, self.threads, self.samples = folder, str(threads), samples

    def command(self, name: str, mode: str, threads: str = "") -> list[str]:
        return [str(self.folder / f"{name}_worker"), threads or self.threads, mode]

    def seconds(self, *commands: list[str]) -> list[float]:
        with agreeing(*commands) as workers:
            return in_turns([worker.seconds_each for worker in workers], self.samples)

    def busy(self) -> None:
        with (
            agreeing(self.command("gpt", "eager"), self.command("gpt", "eager", "1")) as (team, alone),
            subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival,
        ):

            def beside_rival(count: int) -> float:
                rival.send_signal(signal.SIGCONT)
                seconds = team.seconds_each(count)
                rival.send_signal(signal.SIGSTOP)
                return seconds

            try:
                seconds = in_turns([beside_rival, alone.seconds_each], self.samples)
            finally:
                rival.kill()
        print_row("GPT, eager, beside a busy process", "one thread, idle machine", *times_and_ratio(*seconds))

    def captured(self) -> None:
        seconds = self.seconds(self.command("gpt", "captured"), self.command("gpt", "eager"))
        print_row("GPT, captured", "kiln, eager", *times_and_ratio(*seconds))

    def against_pytorch(self, our_mode: str, their_mode: str, their_name: str) -> None:
        with tempfile.NamedTemporaryFile(suffix=".safetensors") as file:
            peer = [sys.executable, "-B", str(Path(__file__).with_name("gpt_peer.py")), self.threads]
            seconds = self.seconds(
                [*self.command("gpt", our_mode), file.name], [*peer, their_mode, file.name]
            )
        print_row(f"GPT, {our_mode}", their_name, *times_and_ratio(*seconds))

    def first_step(self, jobs: dict[str, str]) -> float:
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | jobs | {"KILN_CACHE_DIR": cache}
            command = self.command("gpt", "captured")
            return float(subprocess.check_output(command, stdin=subprocess.DEVNULL, env=environment))

    def cold(self) -> None:
        rounds = [
            (self.first_step({}), self.first_step({"KILN_COMPILE_JOBS": "1"}))
            for _ in range(min(self.samples, 3))
        ]
        seconds = (statistics.median(times) for times in zip(*rounds, strict=True))
        print_row(
            "GPT, first captured step, empty cache", "one compiler at a time", *times_and_ratio(*seconds)
        )

    def jacobi(self) -> None:
        modes = ["eager", "captured"]
        *ours, loop = self.seconds(*(self.command("jacobi", mode) for mode in [*modes, "loop"]))
        for mode, seconds in zip(modes, ours, strict=True):
            print_row(f"Jacobi, 512x512, {mode}", "an OpenMP loop", *times_and_ratio(seconds / 2, loop / 2))


ROWS = {
    "busy": Comparison.busy,
    "eager": lambda comparison: comparison.against_pytorch("eager", "eager", "PyTorch, eager"),
    "captured": Comparison.captured,
    "compiled": lambda comparison: comparison.against_pytorch("captured", "compiled", "`torch.compile`"),
    "cold": Comparison.cold,
    "jacobi": Comparison.jacobi,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark gpt", description=__doc__)
    parser.add_argument("worker", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--only", action="append", choices=ROWS, help="run this row; it may be repeated")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--samples", type=int, default=9)
    arguments = parser.parse_args()
    if arguments.threads < 1 or arguments.samples < 1:
        parser.error("--threads and --samples must be at least 1")
    comparison = Comparison(arguments.worker.parent, arguments.threads, arguments.samples)
    print_heading("step", "against", "kiln", "the other", "ratio")
    for row in arguments.only or ROWS:
        ROWS[row](comparison)


if __name__ == "__main__":
    main()
