#!/usr/bin/env python3
"""Writes the C++ file that embeds the kernel templates: embed.py OUTPUT ROOT FILE..."""

import sys
from pathlib import Path

DELIMITER = "kiln_template"


def main() -> None:
    output, root, *files = (Path(argument).resolve() for argument in sys.argv[1:])
    entries = "".join(
        f'{{"{file.relative_to(root)}", R"{DELIMITER}({file.read_text("utf-8")}){DELIMITER}"sv}},\n'
        for file in files
    )
    output.write_text(
        '#include "jit/templates.h"\n'
        # Counting the letters of plain literals would pass clang's limit on constant evaluation.
        'using std::string_view_literals::operator""sv;\n'
        "std::span<const kiln::jit::TemplateFile> kiln::jit::template_files() {\n"
        f"static constexpr TemplateFile files[] = {{\n{entries}}};\n"
        "return files;\n"
        "}\n",
        "utf-8",
    )


if __name__ == "__main__":
    main()
