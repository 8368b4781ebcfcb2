"""programs.py BUILD [NAME]: prints the path of a program in a build folder, or the names of all."""

import json
import sys
from pathlib import Path


def programs(build: Path) -> dict[str, Path]:
    """Maps each short name to its path in the build folder. Tests are not programs."""
    found = {}
    for target in json.loads((build / "meson-info/intro-targets.json").read_text()):
        path = Path(target["filename"][0]).resolve().relative_to(build.resolve())
        if target["type"] == "executable" and path.parts[0] != "tests":
            found[short_name(target["name"])] = path
    return found


def short_name(name: str) -> str:
    return name.removeprefix("kiln-").replace("-", "_")


def main(build: str, name: str | None = None) -> None:
    known = programs(Path(build))
    if name is None:
        print("\n".join(sorted(known)))
    elif short_name(name) in known:
        print(known[short_name(name)])
    else:
        sys.exit(f"kiln: no program '{name}'; there are: {', '.join(sorted(known))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
