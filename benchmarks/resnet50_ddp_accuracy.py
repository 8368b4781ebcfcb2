"""Compares each rank's state after `resnet50_ddp.py --accuracy` with the same rank's in PyTorch."""

from pathlib import Path
from typing import Any

import numpy
from compare import print_heading, print_row
from safetensors.numpy import load_file

# Both sides compute in float64. Averaging or broadcasting wrongly changes the first digits.
LIMIT = 1e-6


def kind_of(name: str) -> str:
    ending = name.rpartition(".")[2]
    return "parameters" if ending in ("weight", "bias") else ending


def norm(arrays: list[Any]) -> float:
    return float(sum(numpy.square(array, dtype=numpy.float64).sum() for array in arrays) ** 0.5)


def judge_rehearsal(folder: Path, ranks: int) -> bool:
    """A difference is set against the change from the first weights, which would otherwise hide it."""
    start = load_file(folder / "weights-0.safetensors")
    first = load_file(folder / "kiln-0.safetensors")
    print_heading("rank", "tensors", "difference from PyTorch", "same bits as rank 0", f"at most {LIMIT}")
    passed = True
    for rank in range(ranks):
        ours, theirs = (load_file(folder / f"{side}-{rank}.safetensors") for side in ("kiln", "pytorch"))
        for kind in sorted({kind_of(name) for name in theirs}):
            names = [name for name in theirs if kind_of(name) == kind]
            change = norm([theirs[name] - start.get(name, 0) for name in names])
            difference = norm([ours[name] - theirs[name] for name in names]) / change
            same = all(numpy.array_equal(ours[name], first[name]) for name in names)
            met = difference <= LIMIT and (same or kind != "parameters")
            print_row(
                str(rank), kind, f"{difference:.1e}", "yes" if same else "no", "met" if met else "MISSED"
            )
            passed &= met
    return passed
