"""PyTorch's side of the GPU benchmarks. Usage: worker.py SIDE DEVICE GROUP|NAME..., in kiln's order."""

import math
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

SIDE, DEVICE, NAMES = int(sys.argv[1]), sys.argv[2], sys.argv[3:]
WIDTH = SIDE // 8
Work = Callable[[], Any]


def numbers(*shape: int, period: int = 1021) -> Any:
    values = torch.arange(math.prod(shape), device=DEVICE).remainder(period).float()
    return values.mul_(4.0 / (period - 1)).sub_(2).view(shape)


def matrix(period: int = 1021) -> Any:
    return numbers(SIDE, SIDE, period=period)


def rows(dtype: Any = torch.float32) -> Any:
    return numbers(8 * SIDE, WIDTH).to(dtype)


def weight(dtype: Any = torch.float32) -> Any:
    return numbers(WIDTH, period=251).to(dtype)


def places(count: int, limit: int) -> Any:
    return torch.arange(count, device=DEVICE).mul(37).remainder(limit)


def layer_norm(x: Any, scale: Any, shift: Any) -> Any:
    return F.layer_norm(x, [WIDTH], scale, shift)


def backward_of(forward: Callable[..., Any], *inputs: Any) -> Work:
    result = forward(*(each.requires_grad_() for each in inputs))
    grad = numbers(*result.shape, period=509).to(result.dtype)
    return lambda: torch.autograd.grad(result, inputs, grad, retain_graph=True)[0]


def top_values() -> Work:
    x = numbers(8, 18 * SIDE, period=100003)
    return lambda: x.topk(50).values


def product_of_heads() -> Work:
    heads = numbers(8, SIDE // 16, 12, 64).transpose(1, 2)
    return lambda: heads @ heads.transpose(2, 3)


HALF = torch.bfloat16
SEQUENCES = max(SIDE // 2048, 1)
HEADS = SEQUENCES * SEQUENCES


def heads_of(tokens: int, count: int, width: int, period: int) -> Any:
    return numbers(SEQUENCES, tokens, count, width, period=period).to(HALF).transpose(1, 2)


def attention(width: int, is_causal: bool, is_backward: bool = False) -> Work:
    def forward(value: Any, key: Any, query: Any) -> Any:
        return F.scaled_dot_product_attention(query, key, value, is_causal=is_causal)

    inputs = [heads_of(SIDE // 2, HEADS, width, period) for period in (241, 509, 1021)]
    return backward_of(forward, *inputs) if is_backward else partial(forward, *inputs)


def decoding() -> Work:
    cache = [heads_of(SIDE, HEADS, 128, period) for period in (509, 241)]
    return partial(F.scaled_dot_product_attention, heads_of(1, 4 * HEADS, 128, 1021), *cache, enable_gqa=True)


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
    "rows|softmax": lambda: partial(rows().softmax, 1),
    "rows|bfloat16 softmax": lambda: partial(rows(HALF).softmax, 1),
    "rows|log softmax": lambda: partial(rows().log_softmax, 1),
    "rows|layer norm": lambda: partial(layer_norm, rows(), weight(), weight()),
    "rows|bfloat16 layer norm": lambda: partial(layer_norm, rows(HALF), weight(HALF), weight(HALF)),
    "rows|RMS norm": lambda: partial(F.rms_norm, rows(), [WIDTH], weight()),
    "rows|cross entropy": lambda: partial(
        F.cross_entropy, numbers(SIDE // 4, 4 * SIDE), places(SIDE // 4, 4 * SIDE)
    ),
    "rows|softmax backward": lambda: backward_of(lambda x: x.softmax(1), rows()),
    "rows|layer norm backward": lambda: backward_of(layer_norm, rows(), weight(), weight()),
    "rows|RMS norm backward": lambda: backward_of(lambda x, w: F.rms_norm(x, [WIDTH], w), rows(), weight()),
    "rows|cross entropy backward": lambda: backward_of(
        lambda x: F.cross_entropy(x, places(SIDE // 4, 4 * SIDE)), numbers(SIDE // 4, 4 * SIDE)
    ),
    "layers|softmax of one long row": lambda: partial(numbers(1, 18 * SIDE).softmax, 1),
    "layers|top 50 of long rows": top_values,
    "layers|cat of 32": lambda: partial(torch.cat, rows().chunk(32), 1),
    "layers|bfloat16 index_add_": lambda: partial(
        rows(HALF).index_add_, 0, places(WIDTH, 8 * SIDE), numbers(WIDTH, WIDTH).to(HALF)
    ),
    "layers|bfloat16 embedding backward": lambda: backward_of(
        partial(F.embedding, places(WIDTH, 8 * SIDE)), rows(HALF)
    ),
    "layers|product of transposed heads": product_of_heads,
    "flash attention|heads of 64": lambda: attention(64, is_causal=False),
    "flash attention|causal, heads of 64": lambda: attention(64, is_causal=True),
    "flash attention|causal, heads of 128": lambda: attention(128, is_causal=True),
    "flash attention|causal backward, heads of 64": lambda: attention(64, is_causal=True, is_backward=True),
    "flash attention|causal backward, heads of 128": lambda: attention(128, is_causal=True, is_backward=True),
    "flash attention|decoding, grouped heads of 128": decoding,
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
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        main()
