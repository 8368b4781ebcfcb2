"""Runs the programs under test."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

build = Path("build")
REPL = "repl/kiln-repl"


def program(name: str) -> str:
    return str(build / "examples" / name)


def run(name: str, *arguments: str | Path, stdin: bytes = b"", **variables: str) -> tuple[int, str, str]:
    """Returns the exit status, the output and the diagnostics."""
    command = [program(name), *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, env=os.environ | variables, timeout=250)
    return done.returncode, done.stdout.decode(), done.stderr.decode(errors="replace")


class ProgramTest(unittest.TestCase):
    maxDiff = None

    def folder(self) -> Path:
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        return Path(temporary.name)

    def replies(self, *lines: str | bytes) -> list[dict[str, Any]]:
        """One session's JSON replies."""
        script = b"".join((line if isinstance(line, bytes) else line.encode()) + b"\n" for line in lines)
        status, output, diagnostics = run(REPL, "--json", stdin=script)
        self.assertEqual(status, 0, diagnostics)
        replies = [json.loads(reply) for reply in output.removesuffix("\n").split("\n")]
        self.assertEqual(len(replies), len(lines))
        return replies

    def values(self, *lines: str) -> list[Any]:
        """The values of lines that must all succeed."""
        replies = self.replies(*lines)
        for line, reply in zip(lines, replies, strict=True):
            self.assertNotIn("error", reply, line)
        return [reply["value"] for reply in replies]

    def expect(self, cases: dict[str, Any], setup: str = "") -> None:
        """Runs the lines in order, in one session."""
        for (line, expected), value in zip(cases.items(), self.values(setup, *cases)[1:], strict=True):
            with self.subTest(line):
                # As text, so that 1, 1.0 and True differ.
                self.assertEqual(json.dumps(value), json.dumps(expected))

    def expect_errors(self, kind: str, cases: dict[str, str], setup: str = "") -> None:
        """Each line must be refused, with a message that holds the given words."""
        for (line, words), reply in zip(cases.items(), self.replies(setup, *cases)[1:], strict=True):
            with self.subTest(line[:80]):
                self.assertEqual(reply.get("kind"), kind, reply)
                self.assertIn(words, reply["error"])
