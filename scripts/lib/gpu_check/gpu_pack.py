"""The archive that carries gpu-check to a machine without network or build tools."""

import io
import re
import subprocess
import sys
import tarfile
from pathlib import Path

from gpu_checks import FILES, PROGRAMS
from gpu_machine import ROOT, find_sanitizer, output_of

TOP = Path("kiln-gpu-check")
MOST_BYTES = 60_000_000
# Whatever else lies under tests/ is their data.
SOURCE_SUFFIXES = {".build", ".cpp", ".h", ".map", ".py", ".pyc"}
# These belong to the other machine's own C library and driver.
NEVER_PACKED = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|util|resolv|cuda))\.so")

LAUNCHER = """#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
exec python3 -B "$here/scripts/lib/gpu_check/main.py" --build "$here/build" "$@"
"""


def contents(build: Path) -> dict[Path, Path]:
    """Each file of the archive, and where it comes from."""
    files = {Path("build", name): build / name for name in PROGRAMS if (build / name).exists()}
    listing = subprocess.check_output(["ldd", *files.values()], text=True)
    for name, found in re.findall(r"^\s*(\S+) => (/.*) \(0x", listing, re.MULTILINE):
        folder = Path(found).parent.resolve()
        if folder.is_relative_to(build):
            # The programs find these by paths relative to themselves.
            files["build" / folder.relative_to(build) / name] = Path(found)
        elif not NEVER_PACKED.match(name):
            files[Path("spare", name)] = Path(found)
    files |= {path.relative_to(ROOT): path for pattern in FILES for path in ROOT.glob(pattern)}
    data = [path for path in ROOT.glob("tests/**/*") if path.is_file() and path.suffix not in SOURCE_SUFFIXES]
    files |= {path.relative_to(ROOT): path for path in data}

    sanitizer = find_sanitizer()
    if sanitizer and sanitizer.parent.name == "compute-sanitizer":
        parts = [path for path in sanitizer.parent.iterdir() if path.is_file()]
        files |= {Path("compute-sanitizer", path.name): path for path in parts}
    else:
        print("gpu-check: no compute-sanitizer to pack; the other machine needs its own", file=sys.stderr)
    return files


def add_text(archive: tarfile.TarFile, name: str, text: str, mode: int) -> None:
    entry = tarfile.TarInfo(str(TOP / name))
    entry.size, entry.mode = len(text.encode()), mode
    archive.addfile(entry, io.BytesIO(text.encode()))


def pack(build: Path, destination: Path) -> None:
    known, commit = output_of(["git", "-C", str(ROOT), "describe", "--always", "--dirty"])
    partial = destination.with_name(destination.name + ".partial")
    try:
        with tarfile.open(partial, "w:gz", compresslevel=4, dereference=True) as archive:
            for name, source in sorted(contents(build).items()):
                archive.add(source, str(TOP / name))
            add_text(archive, "gpu-check", LAUNCHER, 0o755)
            add_text(archive, "VERSION", f"commit {commit if known else 'unknown'}\n", 0o644)
        size = partial.stat().st_size
        if size > MOST_BYTES:
            sys.exit(
                f"gpu-check: the pack would have {size / 1e6:.0f} MB; the limit is {MOST_BYTES / 1e6:.0f}"
            )
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)
    print(f"wrote {destination} ({size / 1e6:.1f} MB); unpack it there and run {TOP}/gpu-check")
