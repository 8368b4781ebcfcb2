"""Measures text generation against llama.cpp's llama-bench, in tokens per second."""

import argparse
import json
import os
import statistics
import subprocess
from contextlib import closing
from pathlib import Path

from compare import print_heading, print_row
from workers import Worker

# kiln's name for each kind of weights, and that of llama.cpp's file.
WEIGHTS = {"float32": "f32", "bfloat16": "bf16", "int8": "q8_0"}
PROMPT = 128
DEPTHS = (128, 1024)
STEPS = 16


def llama_rate(arguments: argparse.Namespace, weights: str, prompt: int, steps: int, depth: int) -> float:
    """Every setting but the threads is llama-bench's default, and it warms up by itself."""
    model = arguments.llama / f"{WEIGHTS[weights]}.gguf"
    options = {
        "m": model,
        "t": arguments.threads,
        "p": prompt,
        "n": steps,
        "d": depth,
        "r": arguments.samples,
    }
    command = [arguments.llama / "build/bin/llama-bench", "-o", "json"]
    command += [word for key, value in options.items() for word in (f"-{key}", str(value))]
    (result,) = json.loads(subprocess.check_output(command))
    return float(statistics.median(result["samples_ts"]))


def kiln_rate(worker: Worker, command: str, tokens: int, samples: int) -> float:
    worker.ask(command)
    return tokens / statistics.median(float(worker.ask(command)) for _ in range(samples))


def compare(arguments: argparse.Namespace, weights: str) -> None:
    def row(work: str, ours: float, theirs: float, share: str = "") -> None:
        print_row(f"{weights}, {work}", f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}x", share)

    options = [str(arguments.model), "cpu", str(arguments.threads), weights]
    with closing(Worker(arguments.worker, options)) as worker:
        ours = kiln_rate(worker, f"prompt {PROMPT}", PROMPT, arguments.samples)
        row(f"a prompt of {PROMPT}", ours, llama_rate(arguments, weights, PROMPT, 0, 0))
        for depth in DEPTHS:
            ours = kiln_rate(worker, f"decode {depth} {STEPS}", STEPS, arguments.samples)
            bandwidth = max(float(worker.ask("bandwidth")) for _ in range(5))
            share = ours * float(worker.ask(f"bytes {depth + STEPS // 2}")) / bandwidth
            theirs = llama_rate(arguments, weights, 0, STEPS, depth)
            row(f"decoding at depth {depth}", ours, theirs, f"{share:.0%} of {bandwidth / 1e9:.1f} GB/s")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark generate", description=__doc__)
    parser.add_argument("worker", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("model", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("llama", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=WEIGHTS, help="one kind of weights")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--samples", type=int, default=5)
    arguments = parser.parse_args()
    print(f"SmolLM2-135M on {arguments.threads} threads. Medians of {arguments.samples} samples.")
    print_heading("tokens per second", "kiln", "llama.cpp", "ratio", "kiln's share of read bandwidth")
    for weights in [arguments.only] if arguments.only else WEIGHTS:
        compare(arguments, weights)


if __name__ == "__main__":
    main()
