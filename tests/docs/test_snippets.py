"""test_snippets.py COMPILER...: compiles the C++ of README.md and of every page under docs/."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from snippets import translation_units

ROOT = Path(__file__).resolve().parents[2]
COMPILER = sys.argv[1:] or ["c++"]
# All but the first are for the pages about kiln's own sources.
FOLDERS = ["src/include", ".", "src", "tests", "examples"]


def errors_in(pages: list[Path]) -> str:
    command = [*COMPILER, "-std=c++20", "-fsyntax-only", "-x", "c++", "-"]
    command += [f"-I{ROOT / folder}" for folder in FOLDERS]
    results = [
        subprocess.run(command, input=unit, capture_output=True, text=True)
        for unit in translation_units(pages)
    ]
    return "".join(f"status {result.returncode}\n{result.stderr}" for result in results if result.returncode)


class Snippets(unittest.TestCase):
    def test_the_documentation_compiles(self) -> None:
        if errors := errors_in([ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]):
            self.fail(errors)

    def test_a_broken_snippet_is_reported_at_its_line(self) -> None:
        lines = [
            "```sh",
            "this is not C++",
            "```",
            "<!-- given: kiln::Tensor x; -->",
            "```cpp",
            "auto y = x.relu();",
            "```",
            "- In a list:",
            "  ```c++",
            "  auto x = y.no_such_method();",
            "  ```",
            "```cpp",
            "int main() { return undeclared; }",
            "```",
            "<!-- within: struct Holder { SNIPPET }; -->",
            "```cpp",
            "NoSuchType member;",
            "```",
        ]
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder) / "new page.md"
            page.write_text("\n".join(lines))
            errors = [line for line in errors_in([page]).splitlines() if " error: " in line]
        self.assertEqual({int(line.split("new page.md:")[1].split(":")[0]) for line in errors}, {10, 13, 17})


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
