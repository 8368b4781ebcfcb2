"""Turns the C++ blocks of Markdown pages into translation units; docs/architecture.md has the rules."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

CPP = {"cpp", "c++", "cc", "cxx"}
PRELUDE = "#include <kiln/kiln.h>\n#include <iostream>\n"
# Every fence is matched, so that the end of another language's block is not taken for a start.
BLOCK = re.compile(
    r"(?:<!-- (?P<directive>given|within):(?P<context>(?:(?!-->).)*)-->\s*?)?"
    r"^[ \t]*(?P<fence>```+|~~~+) *(?P<language>[^\s`]*)[^\n]*\n(?P<code>.*?)(?:^[ \t]*(?P=fence)|\Z)",
    re.MULTILINE | re.DOTALL,
)
INCLUDE = re.compile(r"^[ \t]*#include .*", re.MULTILINE)


@dataclass
class Snippet:
    """Its texts start with #line, so that the compiler names the page."""

    code: str
    given: str = ""
    within: str = ""


def read_snippets(page: Path) -> list[Snippet]:
    text = page.read_text()

    def located(block: re.Match[str], part: str) -> str:
        line = text.count("\n", 0, block.start(part)) + 1
        return f"\n#line {line} {json.dumps(str(page), ensure_ascii=False)}\n{block[part]}\n"

    return [
        Snippet(
            located(block, "code"),
            **({block["directive"]: located(block, "context")} if block["directive"] else {}),
        )
        for block in BLOCK.finditer(text)
        if block["language"].lower() in CPP
    ]


def is_program(snippet: Snippet) -> bool:
    return re.search(r"^\s*int main\(", snippet.code, re.MULTILINE) is not None


def page_source(snippets: list[Snippet], function: str) -> str:
    """Each block opens a scope inside the one before, so it sees earlier names and may declare them again."""
    outside = "".join(s.within.replace("SNIPPET", s.code) for s in snippets if s.within)
    statements = [f"{{{s.given}{{{s.code}" for s in snippets if not s.within]
    return f"{outside}void {function}() {{{''.join(statements)}{'}}' * len(statements)}}}\n"


def translation_units(pages: list[Path]) -> list[str]:
    """One for each whole program, and one for all the rest, because the headers take most of the time."""
    programs = []
    shared = ""
    for number, page in enumerate(pages):
        snippets = read_snippets(page)
        for snippet in snippets:
            if snippet.within and "SNIPPET" not in snippet.within:
                raise ValueError(f"{page}: a 'within' comment needs the word SNIPPET")
        programs += [snippet.given + snippet.code for snippet in snippets if is_program(snippet)]
        shared += page_source([snippet for snippet in snippets if not is_program(snippet)], f"page_{number}")
    includes = "".join(f"{line}\n" for line in INCLUDE.findall(shared))
    return [*programs, PRELUDE + includes + INCLUDE.sub("", shared)]
