"""Times a new process up to MiniLM's first embedding: kiln from a bundle, and ONNX Runtime's C library."""

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import print_heading, print_row

Command = list[str | Path]

# Sixteen tokens.
REQUEST = b"101 1996 11382 19666 2001 2145 4010 2043 2016 2234 2000 2330 2009 2023 2851 102\n"


def exported_files(folder: Path) -> tuple[Path, Path]:
    model, onnx = folder / "minilm.pt2", folder / "minilm.onnx"
    if not (model.exists() and onnx.exists()):
        subjects = importlib.import_module("models_subjects")
        ids = subjects.torch.tensor([[int(word) for word in REQUEST.split()]])
        folder.mkdir(exist_ok=True)
        subjects.as_onnx("minilm", {"input_ids": ids, "attention_mask": ids.ne(0).long()}, folder)
    return model, onnx


def onnx_library() -> Path:
    package = importlib.util.find_spec("onnxruntime")
    found = (
        sorted(Path(package.origin).parent.glob("capi/libonnxruntime.so*"))
        if package and package.origin
        else []
    )
    return found[0] if found else sys.exit("benchmark: this onnxruntime has no C library; install PyPI's")


def first_result(command: Command, env: dict[str, str]) -> tuple[float, list[float]]:
    """The clock stops when the answer arrives, so neither side's exit counts."""
    with tempfile.TemporaryFile() as request:
        request.write(REQUEST)
        request.seek(0)
        start = time.perf_counter()
        with subprocess.Popen(command, env=env, stdin=request, stdout=subprocess.PIPE) as process:
            line = process.stdout.readline() if process.stdout else b""
            seconds = time.perf_counter() - start
    if process.returncode != 0 or line.startswith(b"error"):
        sys.exit(f"benchmark: {command[0]} failed: {line.decode()}")
    return seconds, [float(word) for word in line.split()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark first-result", description=__doc__)
    parser.add_argument("worker", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--samples", type=int, default=9)
    arguments = parser.parse_args()
    build, threads = arguments.worker.parents[1], str(arguments.threads)
    model, onnx = exported_files(build / "models")
    with tempfile.TemporaryDirectory() as folder:
        bundle, prepared = Path(folder, "minilm.bundle"), Path(folder, "prepared.onnx")
        subprocess.run([build / "src/cli/kiln-cache", "build", model, "--quiet", "-o", bundle], check=True)
        env = os.environ | {
            "KILN_BUNDLE": str(bundle),
            "KILN_CACHE_DIR": str(Path(folder, "none")),
            "KILN_COMPILE": "never",
            "KILN_DEVICE": "cpu",
            "OMP_NUM_THREADS": threads,
            "ORT_DISABLE_TELEMETRY": "1",
        }
        runtime: Command = [arguments.worker, onnx_library(), threads]
        _, expected = first_result([*runtime, onnx, "prepare", prepared], env)
        commands: dict[str, Command] = {
            "kiln, from a bundle": [build / "examples/serve", model],
            "ONNX Runtime": [*runtime, onnx],
            "ONNX Runtime, optimised before": [*runtime, prepared, "prepared"],
        }
        times: dict[str, list[float]] = {name: [] for name in commands}
        # The first round brings the files into the page cache.
        for _ in range(arguments.samples + 1):
            for name, command in commands.items():
                seconds, values = first_result(command, env)
                if any(abs(a - b) > 1e-4 for a, b in zip(values, expected, strict=True)):
                    sys.exit(f"benchmark: {name} gave another embedding")
                times[name].append(seconds)

    medians = [statistics.median(each[1:]) for each in times.values()]
    print_heading("to MiniLM's first result", "time", "ratio")
    for name, median in zip(times, medians, strict=True):
        print_row(name, f"{median * 1e3:.1f} ms", f"{median / medians[0]:.2f}x")


if __name__ == "__main__":
    main()
