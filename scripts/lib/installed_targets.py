"""installed_targets.py BUILD: prints Ninja's names for the targets that `meson install` copies."""

import json
import sys
from pathlib import Path


def main(build: Path) -> None:
    for target in json.loads((build / "meson-info/intro-targets.json").read_text()):
        if target["installed"]:
            for file in target["filename"]:
                print(Path(file).resolve().relative_to(build.resolve()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
