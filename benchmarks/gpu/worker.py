"""PyTorch's side of the GPU benchmarks. Usage: worker.py SIDE DEVICE GROUP|NAME..., in kiln's order."""

import math
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

SIDE, DEVICE, NAMES = int(sys.argv[1]), sys.argv[2], sys.argv[3:]
Work = Callable[[], Any]


def numbers(*shape: int, period: int = 1021) -> Any:
    values = torch.arange(math.prod(shape), device=DEVICE).remainder(period).float()
    return values.mul_(4.0 / (period - 1)).sub_(2).view(shape)


def matrix(period: int = 1021) -> Any:
    return numbers(SIDE, SIDE, period=period)


CASES: dict[str, Callable[[], Work]] = {
    "large|add": lambda: partial(torch.add, matrix(), matrix(509)),
    "large|in-place add": lambda: partial(matrix().add_, matrix(509)),
    "large|broadcast add": lambda: partial(torch.add, matrix(), numbers(SIDE)),
    "large|exp": lambda: matrix().exp,
    "large|tanh": lambda: matrix().tanh,
    "large|float16 times a number": lambda: partial(matrix().half().mul, 3),
    "large|unaligned times a number": lambda: partial(matrix().view(-1)[1:].mul, 3),
    "large|transposed add": lambda: partial(torch.add, matrix(), matrix(509).t()),
    "large|transposed copy": lambda: matrix().t().contiguous,
    "large|sum over dimension 0": lambda: partial(matrix().abs().sum, 0),
    "large|sum over dimension 1": lambda: partial(matrix().abs().sum, 1),
    "large|sum of all": lambda: matrix().abs().sum,
    "large|softmax": lambda: partial(matrix().softmax, 1),
    "small|0-dim add": lambda: partial(torch.add, numbers(), numbers()),
    "small|16-element add": lambda: partial(torch.add, numbers(16), numbers(16)),
    "small|16 elements times a number": lambda: partial(numbers(16).mul, 3),
    "small|8x8 transposed add": lambda: partial(torch.add, numbers(8, 8), numbers(8, 8).t()),
    "small|8x8 row sum": lambda: partial(numbers(8, 8).sum, 1),
}


def synchronize() -> None:
    if DEVICE != "cpu":
        torch.cuda.synchronize()


def fingerprint(result: Any) -> str:
    values = result.detach().reshape(-1).double()
    weighted = values * numbers(values.numel(), period=251)
    return f"{values.numel()} {values.norm().item()} {weighted.sum().item()}"


def seconds_for(work: Work, repetitions: int, host_only: bool) -> float:
    burst = 200 if host_only else repetitions
    total = 0.0
    for done in range(0, repetitions, burst):
        synchronize()
        start = time.perf_counter()
        for _ in range(min(burst, repetitions - done)):
            work()
        if not host_only:
            synchronize()
        total += time.perf_counter() - start
    synchronize()
    return total


def main() -> None:
    print(f"PyTorch {torch.__version__} on {DEVICE}", flush=True)
    work: Work = synchronize
    name = ""
    for line in sys.stdin:
        command, _, argument = line.strip().partition(" ")
        if command == "prepare":
            name = NAMES[int(argument)]
            work = CASES[name]()
            print(fingerprint(work()), flush=True)
        else:
            work()
            print(seconds_for(work, int(argument), host_only=name.startswith("small|")), flush=True)


if __name__ == "__main__":
    main()
