"""Checks and times decoding on a GPU, beside PyTorch eager, and prints a Markdown table for gpu-check."""

import argparse
import copy
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
from compare import print_heading, print_row
from generate_decoder import Decoder, Shape
from safetensors.torch import load_file
from workers import Worker

# How far each kind of weights may take the logits from PyTorch's float32, relative to their norm.
TOLERANCES = {"float32": 2e-3, "bfloat16": 5e-2, "int8": 5e-2}
TINY = Shape(layers=1, heads=2, key_heads=1, head_width=16, hidden=32, vocabulary=256, cache=32)


def read(decoder: Any, first: int, count: int) -> Any:
    """The tokens are those of generate_worker.cpp, and so is the copy of the logits to the host."""
    positions = torch.arange(first, first + count, device=decoder.frequencies.device)
    return decoder(positions[None] * 37 % 251, positions, positions[-1:] - first)[0, 0].cpu()


def peer_seconds(decoder: Any, depth: int, steps: int) -> float:
    start = time.perf_counter()
    for position in range(depth, depth + steps):
        read(decoder, position, 1)
    return time.perf_counter() - start


def compare(program: Path, folder: Path, is_simulated: bool) -> None:
    depths, steps, samples = ((4,), 1, 1) if is_simulated else ((128, 1024), 32, 3)
    device = "cpu" if is_simulated else "cuda"
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    decoder = Decoder(TINY if is_simulated else Shape()).eval()
    model, saved = folder / "decoder.pt2", folder / "logits.safetensors"
    torch.export.save(decoder.export(), model)
    expected = read(decoder.to(device), 0, depths[0] + 3)

    print("SmolLM2-135M's shape with random weights. A step of kiln's is one CUDA graph launch.")
    print_heading("tokens per second", "kiln", "PyTorch eager", "ratio", "kiln reads", "error of the logits")
    for weights, tolerance in TOLERANCES.items():
        peer = copy.deepcopy(decoder).to(torch.float32 if weights == "float32" else torch.bfloat16)
        with closing(Worker(program, [str(model), "cuda", "1", weights])) as worker:
            worker.ask(f"logits {depths[0]} {saved}")
            error = float((load_file(saved)["logits"] - expected).norm() / expected.norm())
            if not error <= tolerance:
                sys.exit(f"benchmark: with {weights} weights the logits differ from PyTorch's by {error:.1e}")
            for depth in depths:
                rounds = [
                    (float(worker.ask(f"decode {depth} {steps}")), peer_seconds(peer, depth, steps))
                    for _ in range(samples)
                ]
                ours, theirs = (steps / statistics.median(each) for each in zip(*rounds, strict=True))
                rate = ours * float(worker.ask(f"bytes {depth}"))
                beside = ["", ""] if weights == "int8" else [f"{theirs:.0f}", f"{ours / theirs:.2f}x"]
                title = f"{weights}, decoding at depth {depth}"
                print_row(title, f"{ours:.0f}", *beside, f"{rate / 1e9:.3g} GB/s", f"{error:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worker", type=Path, help="the program built from generate_worker.cpp")
    parser.add_argument("--simulated", action="store_true", help="a tiny decoder, with PyTorch on the CPU")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare(arguments.worker, Path(folder), arguments.simulated)


if __name__ == "__main__":
    main()
