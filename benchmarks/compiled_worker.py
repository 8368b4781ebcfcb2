"""Answers as worker.cpp does, for its fusion case alone, with torch.compile. The peer's Python runs this."""

import ctypes
import sys
import time
from pathlib import Path

import torch
from torch._inductor import config, cpu_vec_isa

SIDE = 4096


def formula(x: torch.Tensor) -> torch.Tensor:
    return 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def noise(count: int) -> torch.Tensor:
    """worker.cpp's sequence: after n steps its state is the increment times 1 + a + ... + a^(n-1)."""
    powers = torch.full((count,), 6364136223846793005)
    powers[0] = 1
    states = powers.cumprod(0).cumsum(0) * 1442695040888963407
    return ((states >> 40) & 0xFFFFFF).float() / 2**24


def enable_vector_code() -> None:
    """conda's PyTorch keeps Sleef apart, so Inductor's probe cannot load and it falls back on scalar code."""
    sleef = Path(sys.prefix, "lib/libsleef.so")
    if sleef.exists():
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
        config.cpp.vec_isa_ok = True
    if not cpu_vec_isa.pick_vec_isa():
        sys.exit("torch.compile found no vector instructions here, so the comparison would be unfair")


def main() -> None:
    enable_vector_code()
    torch.set_num_threads(int(sys.argv[1]))
    compiled = torch.compile(formula)
    values, weights = noise(2 * SIDE * SIDE).view(2, SIDE, SIDE)
    matrix = 4 * values - 2
    print(f"torch.compile {torch.__version__}", flush=True)
    for line in sys.stdin:
        command, number = line.split()
        result = compiled(matrix)
        if command == "prepare":
            exact = result.double()
            print(result.numel(), exact.norm().item(), (exact * (2 * weights - 1)).sum().item(), flush=True)
            continue
        start = time.perf_counter()
        for _ in range(int(number)):
            compiled(matrix)
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
