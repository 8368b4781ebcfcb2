"""Sets ResNet-50's first request after `preload` against its median one: float16, batch 1, on a GPU."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from compare import print_heading, print_row

MOST_TIMES_THE_MEDIAN = 2


def output_of(*command: str | Path, **settings: str) -> str:
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"benchmark: {command[0]} exited with {result.returncode}:\n{result.stderr}")
    return result.stdout


def find(pattern: str, text: str) -> str:
    found = re.search(pattern, text)
    if not found:
        sys.exit(f"benchmark: expected '{pattern}' in:\n{text}")
    return found[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="kiln-resnet50")
    parser.add_argument("kiln_cache", type=Path)
    parser.add_argument("--simulated", action="store_true", help="a tiny image, once, and judge nothing")
    arguments = parser.parse_args()
    speed = [arguments.program, "speed", "--device", "cuda", "--inference", "--dtype", "float16"]
    once = ["--iterations", "1", "--warmups", "0"]
    if arguments.simulated:
        speed += ["--size", "8"]
    processes, length = (1, once) if arguments.simulated else (5, ["--iterations", "200"])

    with tempfile.TemporaryDirectory() as folder:
        manifest, bundle = os.path.join(folder, "manifest"), os.path.join(folder, "bundle")
        output_of(*speed, *once, KILN_RECORD=manifest)
        target = find(r"cuda:0 \(.*(sm_\d+)\)", output_of(arguments.kiln_cache, "info"))
        output_of(arguments.kiln_cache, "build", "--quiet", manifest, "--target", target, "-o", bundle)
        print(f"From a bundle for {target}, with compiling off. Medians of {processes} processes.")
        print_heading("mode", "first request", "median request", "ratio", f"at most {MOST_TIMES_THE_MEDIAN}x")
        for mode, flags in (("eager", []), ("graph", ["--graph"])):
            lines = [
                output_of(*speed, *length, *flags, KILN_BUNDLE=bundle, KILN_COMPILE="never")
                for _ in range(processes)
            ]
            first, median = (
                statistics.median(float(find(rf"{name} ([\d.]+)ms", line)) for line in lines)
                for name in ("first", "median")
            )
            verdict = "met" if first <= MOST_TIMES_THE_MEDIAN * median else "MISSED"
            times = [f"{first:.3f} ms", f"{median:.3f} ms", f"{first / median:.2f}x"]
            print_row(mode, *times, "" if arguments.simulated else verdict)


if __name__ == "__main__":
    main()
