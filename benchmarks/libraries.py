"""Compiling one source against kiln or against libtorch."""

import os
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
PUBLIC_HEADERS = SOURCES.parent / "src/include"


@dataclass
class Library:
    name: str
    flags: list[str]
    # What a program must be rebuilt after, besides the benchmark's own sources.
    inputs: list[Path]
    output: Path

    def command(self, program: str) -> list[str]:
        compiler = shlex.split(os.environ.get("CXX", "c++"))
        files = [str(SOURCES / f"{program}.cpp"), "-o", str(self.output / program)]
        return [*compiler, "-std=c++20", "-O2", "-pthread", f"-I{SOURCES}", *files, *self.flags]

    def compile(self, program: str) -> float:
        """Compiles and links, and returns the seconds taken."""
        print(f"compiling {program} for {self.name}", file=sys.stderr)
        self.output.mkdir(parents=True, exist_ok=True)
        start = time.perf_counter()
        subprocess.run(self.command(program), check=True, env=os.environ | {"CCACHE_DISABLE": "1"})
        seconds = time.perf_counter() - start
        (self.output / f"{program}.command").write_text(shlex.join(self.command(program)))
        return seconds

    def program(self, program: str) -> Path:
        """The executable, compiled if it is out of date."""
        stamp = self.output / f"{program}.command"
        headers = SOURCES.rglob("*.h") if program == "worker" else [SOURCES / "library.h"]
        newest = max(path.stat().st_mtime for path in [SOURCES / f"{program}.cpp", *headers, *self.inputs])
        is_current = stamp.exists() and stamp.stat().st_mtime > newest
        if not is_current or stamp.read_text() != shlex.join(self.command(program)):
            self.compile(program)
        return self.output / program


def find_kiln(build: Path) -> Library:
    flags = [f"-I{PUBLIC_HEADERS}", f"-L{build}", f"-Wl,-rpath,{build}", "-lkiln"]
    return Library("kiln", flags, list(PUBLIC_HEADERS.rglob("*.h")), build / "compare/kiln")


def find_libtorch(prefix: Path, build: Path) -> Library:
    """`prefix` is an unpacked libtorch, or a conda or virtual environment that has torch."""
    for root in [*prefix.glob("lib/python*/site-packages/torch"), prefix]:
        api = root / "include/torch/csrc/api/include"
        main_library = root / "lib/libtorch_cpu.so"
        if not (api.is_dir() and main_library.exists()):
            continue
        folder = main_library.resolve().parent
        flags = ["-DBENCHMARK_LIBTORCH", "-isystem", str(root / "include"), "-isystem", str(api)]
        flags += [f"-L{folder}", f"-Wl,-rpath,{folder}", "-ltorch_cpu", "-lc10"]
        # conda's libraries need conda's newer libstdc++, which the run path supplies.
        flags += ["-Wl,--allow-shlib-undefined"]
        return Library("libtorch", flags, [main_library], build / "compare/libtorch")
    sys.exit(
        f"benchmark: {prefix} holds no libtorch; give an unpacked libtorch or an environment that has torch"
    )
