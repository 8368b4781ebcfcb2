"""Compares the REPL with the Python that runs the tests."""

import contextlib
import io
import math
import warnings
from typing import Any

from harness import ProgramTest


def printed_by_python(script: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(script, {"__name__": "__main__"})
    return output.getvalue()


class PythonTest(ProgramTest):
    def expect_as_python(self, expressions: list[str]) -> None:
        replies = self.replies("import math", *(f"repr(({text}))" for text in expressions))
        for text, reply in zip(expressions, replies[1:], strict=True):
            expected: dict[str, Any]
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    expected = {"value": repr(eval(text, {"math": math}))}
            except SyntaxError:
                expected = {"kind": "syntax"}
            except (ArithmeticError, LookupError, StopIteration, TypeError, ValueError):
                expected = {"kind": "value"}
            reply.pop("error", None)
            self.assertEqual(reply, expected, text)
