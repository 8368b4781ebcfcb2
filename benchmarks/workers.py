"""Timing cases in two worker processes that take turns."""

import math
import signal
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SAMPLE_SECONDS = 0.03
# Long enough that waking a stopped process is lost in it.
TURN_SECONDS = 0.3


@dataclass
class Case:
    index: int
    group: str
    name: str
    bytes_moved: float
    flops: float


class Worker:
    """A running worker.cpp. It is stopped between turns, or its idle threads would spin in the other's."""

    def __init__(self, program: Path, arguments: list[str]) -> None:
        self.process = subprocess.Popen(
            [program, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.description = self.read_answer()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def read_answer(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            sys.exit(f"benchmark: a worker ended with status {self.process.wait()}")
        self.process.send_signal(signal.SIGSTOP)
        return line.strip()

    def ask(self, command: str) -> str:
        self.process.send_signal(signal.SIGCONT)
        print(command, file=self.process.stdin, flush=True)
        return self.read_answer()

    def cases(self) -> list[Case]:
        rows = [item.split("|") for item in self.ask("list").split("\t")]
        return [Case(index, row[0], row[1], float(row[2]), float(row[3])) for index, row in enumerate(rows)]

    def seconds_each(self, repetitions: int) -> float:
        return float(self.ask(f"time {repetitions}")) / repetitions

    def repetitions_for_a_sample(self) -> int:
        repetitions = 1
        while (each := self.seconds_each(repetitions)) * repetitions < SAMPLE_SECONDS / 10:
            repetitions *= 10
        return math.ceil(SAMPLE_SECONDS / each)


def prepare(case: Case, workers: list[Worker]) -> None:
    """Makes the inputs, and ends the run if the workers' results differ."""
    answers = [[float(word) for word in worker.ask(f"prepare {case.index}").split()] for worker in workers]
    count, norm, _ = answers[0]
    # There each library rounds its weights to bfloat16, relative to a running maximum of its own.
    tolerance = 3e-2 if case.group == "flash attention" else 1e-3
    for answer in answers[1:]:
        if answer[0] != count or not all(
            abs(a - b) <= tolerance * norm for a, b in zip(answer, answers[0], strict=True)
        ):
            sys.exit(f"benchmark: the libraries disagree on {case.group}, {case.name}: {answers}")


def median_seconds(case: Case, workers: list[Worker], samples: int) -> list[float]:
    """Each worker's time for one repetition."""
    prepare(case, workers)
    repetitions = [worker.repetitions_for_a_sample() for worker in workers]
    rounds = [
        [worker.seconds_each(count) for worker, count in zip(workers, repetitions, strict=True)]
        for _ in range(samples)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def in_turns(timers: list[Callable[[int], float]], samples: int) -> list[float]:
    """Each timer gives the seconds of one repetition, out of as many as it is asked for."""
    counts = [math.ceil(TURN_SECONDS / min(timer(1), timer(1))) for timer in timers]
    rounds = [[timer(count) for timer, count in zip(timers, counts, strict=True)] for _ in range(samples)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]
