"""Checks that the documentation's relative links lead somewhere, and that the README lists every page."""

import re
import tempfile
import unittest
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

from snippets import BLOCK

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = sorted(ROOT.glob("docs/**/*.md"))


def prose(page: Path) -> str:
    return BLOCK.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub names them: in lower case, without punctuation, and numbered when a heading repeats."""
    headings = re.findall(r"^#+ +(.*?) *$", prose(page), re.MULTILINE)
    names = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{i}" if i else name for name, count in names.items() for i in range(count)}


def links(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each relative link."""
    targets = map(urlsplit, re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`]*`", "", prose(page))))
    return [
        ((page.parent / unquote(target.path) if target.path else page).resolve(), target.fragment)
        for target in targets
        if not target.scheme
    ]


def broken_links(page: Path) -> list[str]:
    return [
        f"{page.name}: {file.name}#{anchor}".removesuffix("#")
        for file, anchor in links(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file))
    ]


class Links(unittest.TestCase):
    maxDiff = None

    def test_every_link_leads_somewhere(self) -> None:
        self.assertEqual([link for page in [README, *PAGES] for link in broken_links(page)], [])

    def test_the_readme_lists_every_page(self) -> None:
        listed = {file for file, _ in links(README)}
        self.assertEqual([page.name for page in PAGES if page not in listed], [])

    def test_missing_files_and_anchors_are_found_outside_code(self) -> None:
        lines = [
            "## A tensor's `shape`",
            "[good](#a-tensors-shape), [`bad`](#comment), [gone](gone.md) and [far](https://example.invalid)",
            "`[&](auto)`",
            "```sh",
            "# comment",
            "[code](code.md)",
            "```",
        ]
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder) / "page.md"
            page.write_text("\n".join(lines))
            self.assertEqual(broken_links(page), ["page.md: page.md#comment", "page.md: gone.md"])


if __name__ == "__main__":
    unittest.main()
