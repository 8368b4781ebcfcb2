"""tidy.py BUILD FILE...: runs clang-tidy, with clang's own errors and warnings, on C++ sources.

Most of clang-tidy's time goes into standard headers, so files with the same flags are joined and checked as
one. Joining can cause errors of its own, such as two private functions with one name. A file is therefore
blamed only for what it shows when checked alone.
"""

import bisect
import json
import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

BATCH_SIZE = 48
CONFIG = Path(__file__).resolve().parents[2] / ".clang-tidy"
# The build may be g++'s, whose other flags clang need not know.
PORTABLE_FLAG = re.compile(r"-(I|D|U|isystem|std=|W(?!l,)|m|pthread|fopenmp)")
DIAGNOSTIC = re.compile(r"^(?:(.+?):(\d+):\d+: )?(?:error|warning): (.*)$", re.MULTILINE)
ENTRY_POINT = re.compile(r'^((?:extern "C" )?int (?:main|LLVMFuzzerTestOneInput))\(', re.MULTILINE)

Flags = tuple[str, ...]


@dataclass
class Batch:
    files: list[Path]
    flags: Flags
    # False for a file that the build leaves out, such as one that needs an optional library.
    is_built: bool = True


def portable_flags(command: str) -> Flags:
    words = shlex.split(command.replace("-isystem ", "-isystem"))
    # Each target's own ".p" folder would keep files with otherwise equal flags apart.
    return tuple(word for word in words if PORTABLE_FLAG.match(word) and not word.endswith(".p"))


def read_flags(build: Path) -> dict[Path, Flags]:
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path = (build / entry["file"]).resolve()
        members = [path]
        if re.search(r"-unity\d+\.cpp$", path.name):
            members = [(build / name).resolve() for name in re.findall(r"<(.*)>", path.read_text())]
        flags.update(dict.fromkeys(members, portable_flags(entry["command"])))
    return flags


def plan(files: list[Path], known: dict[Path, Flags]) -> list[Batch]:
    batches = []
    groups: dict[Flags, list[Path]] = defaultdict(list)
    for file in sorted(files):
        if file in known:
            groups[known[file]].append(file)
        else:
            neighbour = max((len(os.path.commonpath([file, other])), other) for other in known)[1]
            batches.append(Batch([file], known[neighbour], is_built=False))
    for flags, group in groups.items():
        size = math.ceil(len(group) / math.ceil(len(group) / BATCH_SIZE))
        batches += [Batch(group[i : i + size], flags) for i in range(0, len(group), size)]
    # The longest first, so that no core is left with one at the end.
    return sorted(batches, key=lambda batch: -len(batch.files))


def clang_tidy(build: Path, source: Path, flags: Flags) -> str:
    """Returns the complaints; empty if there are none."""
    command = ["clang-tidy", "--quiet", f"--config-file={CONFIG}", "--checks=clang-diagnostic-*", str(source)]
    command += ["--", *flags, "-Wno-unknown-warning-option", "-Wno-error", "-ferror-limit=0"]
    done = subprocess.run(command, cwd=build, capture_output=True, text=True, errors="replace")
    if done.returncode == 0:
        return ""
    return done.stdout or f"{source}: clang-tidy ended with status {done.returncode}\n{done.stderr}"


def relocatable_text(file: Path) -> str:
    """The file's text, with full paths for the headers that it finds beside itself."""

    def with_full_path(include: re.Match[str]) -> str:
        header = file.parent / include[1]
        return f'#include "{header}"' if header.is_file() else include[0]

    return re.sub(r'#include "(.*?)"', with_full_path, file.read_text()) + "\n"


def suspects_in(build: Path, batch: Batch) -> list[Path]:
    """Checks the files as one, and returns those that have not been shown to be clean."""
    # Each program's entry point gets a name of its own.
    texts = [ENTRY_POINT.sub(rf"\g<1>{i}(", relocatable_text(file)) for i, file in enumerate(batch.files)]
    first_lines = [1]
    for text in texts[:-1]:
        first_lines.append(first_lines[-1] + text.count("\n"))
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        joined.write("".join(texts))
        joined.flush()
        complaints = clang_tidy(build, Path(joined.name), batch.flags)
    diagnostics = DIAGNOSTIC.findall(complaints)
    # A missing header ends the compile, and a complaint in a header could come from any of the files.
    if any(path != joined.name or "file not found" in message for path, _, message in diagnostics):
        return batch.files
    suspects = {batch.files[bisect.bisect(first_lines, int(line)) - 1] for _, line, _ in diagnostics}
    return sorted(suspects) or (batch.files if complaints else [])


def check(build: Path, batch: Batch) -> list[str]:
    if len(batch.files) == 1:
        complaints = clang_tidy(build, batch.files[0], batch.flags)
        missing = re.search(r"'[^']*' file not found", complaints)
        if missing and not batch.is_built:
            print(f"{batch.files[0]}: not in this build, and cannot be checked: {missing[0]}")
            return []
        return [complaints] if complaints else []
    suspects = suspects_in(build, batch)
    half = len(suspects) // 2
    parts = [suspects[:half], suspects[half:]] if suspects == batch.files else [suspects]
    return [found for part in parts if part for found in check(build, Batch(part, batch.flags))]


def main(build_name: str, *names: str) -> int:
    build = Path(build_name).resolve()
    batches = plan([Path(name).resolve() for name in names], read_flags(build))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        complaints = [found for result in pool.map(lambda b: check(build, b), batches) for found in result]
    # Every file that includes a faulty header repeats its complaint.
    print(*dict.fromkeys(complaints), sep="", end="")
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
