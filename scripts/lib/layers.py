"""layers.py FILE...: checks that includes run one way. Paths are relative to the project's root."""

import os
import re
import sys
from pathlib import Path

PUBLIC = "src/include"
# A file may include its own layer and earlier ones. The public headers stand after jit/, so that nothing
# up to there knows a Tensor. "src" is whatever else is in it.
LAYERS = [
    "cache",
    "templates",
    "jit",
    PUBLIC,
    "src/backends",
    "src/core",
    "src/launch",
    "src/autograd",
    "src/ops",
    "src",
]
# These use the library as any application does.
APPLICATIONS = ["examples", "benchmarks"]
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')


def layer_of(path: Path) -> str:
    return next((layer for layer in LAYERS if path.is_relative_to(layer)), path.parts[0])


def may_include(user: str, used: str) -> bool:
    if user == used or user == "tests":
        return True
    if user in APPLICATIONS:
        return used == PUBLIC or used in APPLICATIONS
    if user in (PUBLIC, "templates"):
        return False
    return user in LAYERS and used in LAYERS and LAYERS.index(used) < LAYERS.index(user)


def resolve(source: Path, name: str, quoted: bool) -> Path | None:
    """The project's file that an include names; None for a system or generated header."""
    for folder in [*([source.parent] if quoted else []), Path(PUBLIC), Path("."), Path("src")]:
        if (folder / name).is_file():
            return Path(os.path.normpath(folder / name))
    return None


def violations(source: Path) -> list[str]:
    found = []
    for number, line in enumerate(source.read_text().splitlines(), 1):
        include = INCLUDE.match(line)
        header = resolve(source, include[2], include[1] == '"') if include else None
        if header and not may_include(layer_of(source), layer_of(header)):
            found.append(f"{source}:{number}: {layer_of(source)}/ may not include {header}")
    return found


if __name__ == "__main__":
    problems = [problem for name in sys.argv[1:] for problem in violations(Path(name))]
    sys.exit("\n".join(problems) or 0)
