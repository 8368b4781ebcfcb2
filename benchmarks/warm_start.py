"""Times a whole process of many kernels: with nothing cached, from the disk cache, and from a bundle."""

import os
import statistics
import subprocess
import sys
import tempfile
import time


def run(program: str, **settings: str) -> tuple[float, list[str]]:
    """The seconds from start to exit, and the program's result and counts."""
    env = {name: value for name, value in os.environ.items() if name not in ("KILN_BUNDLE", "KILN_COMPILE")}
    start = time.perf_counter()
    output = subprocess.run(
        [program], env={**env, **settings}, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    return time.perf_counter() - start, output.split()


def main(program: str, kiln_cache: str, target: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        cache, manifest, bundle = (os.path.join(folder, name) for name in ("cache", "manifest", "bundle"))
        cold = run(program, KILN_CACHE_DIR=cache)
        disk = [run(program, KILN_CACHE_DIR=cache) for _ in range(9)]
        run(program, KILN_CACHE_DIR=cache, KILN_RECORD=manifest)
        subprocess.run([kiln_cache, "build", manifest, "--target", target, "-o", bundle], check=True)
        deployed = {
            "KILN_BUNDLE": bundle,
            "KILN_COMPILE": "never",
            "KILN_CACHE_DIR": os.path.join(folder, "none"),
        }
        bundled = [run(program, **deployed) for _ in range(9)]

    print(f"{'kernels from':<14}{'kernels':>8}{'ms':>10}{'speed-up':>10}")
    for column, (name, runs) in enumerate(
        [("the compiler", [cold]), ("the disk", disk), ("a bundle", bundled)], 1
    ):
        if any(words[0] != cold[1][0] or words[column] != cold[1][1] for _, words in runs):
            sys.exit(f"the runs from {name} gave another result, or took kernels from elsewhere")
        seconds = statistics.median(seconds for seconds, _ in runs)
        print(f"{name:<14}{cold[1][1]:>8}{1000 * seconds:>10.1f}{cold[0] / seconds:>9.0f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
