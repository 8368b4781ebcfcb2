"""Loops, branches and `with`, in scripts and as JSON."""

from as_python import PythonTest, printed_by_python
from harness import REPL, run

SCRIPT = """total = 0
for i, (a, b) in enumerate([(1, 2), (3, 4), (5, 6), (7, 8)]):  # A comment: with a colon:
    if i == 0:
        continue

# A comment at the margin.
    elif a > 6: break
    else:
        n = 0
        while n < 2:
            n += 1; total += (a +
  b)
        else:
            print('inner', n, end='|')
    print(f'{i}: {total:>4}', 'x', sep='-')
else:
    print('not after a break')
if total < 0: print('no')
elif total < 1: print('no')

elif total: print('yes')
elif total: print('no')
else: print('no')
for i in (): pass
else: print('else')
while True: break
else: print('no')
items = [1, 2, 3, 4]
for item in items:
    print(items.pop(0), item)
for i in range(10 ** 15):
    for j in range(3):
        if j: break
    else:
        continue
    if i == 2: break
assert i == 2, 'unseen'
if __name__ == '__main__':
    print(len('''a
b''' 'c'), i, j)
"""


def reindented(script: str, unit: str) -> str:
    lines = [(len(line) - len(line.lstrip(" ")), line.lstrip(" ")) for line in script.splitlines()]
    return "".join(f"{unit * (count // 4)}{text}\n" for count, text in lines)


def with_prompts(script: str) -> str:
    continues = (" ", "el", "#", "b'")
    return "".join(
        f"{'...' if line.startswith(continues) or not line else '>>>'} {line}\n"
        for line in script.splitlines()
    )


class Blocks(PythonTest):
    def piped(self, script: str) -> tuple[str, list[str]]:
        """The output, and the first line of each error."""
        _, output, diagnostics = run(REPL, stdin=script.encode())
        return output, [
            line.removeprefix("<stdin>:") for line in diagnostics.split("\n") if "<stdin>" in line
        ]

    def test_blocks_run_as_in_python_however_they_were_saved_or_pasted(self) -> None:
        forms = {
            "clean": SCRIPT,
            "CRLF and a byte order mark": "\ufeff" + SCRIPT.replace("\n", "\r\n"),
            "tabs": reindented(SCRIPT, "\t"),
            "no-break spaces": reindented(SCRIPT, "\u00a0 "),
            "prompts": with_prompts(SCRIPT),
            "indented prompts": "".join(f"  {line}\n" for line in with_prompts(SCRIPT).splitlines()),
            "indented": "".join(f"   {line}\n" for line in SCRIPT.splitlines()).replace("   b'''", "b'''"),
            "no last newline": SCRIPT.rstrip(),
        }
        path = self.folder() / "script.py"
        for name, text in forms.items():
            with self.subTest(name):
                path.write_bytes(text.encode())
                self.assertEqual(run(REPL, path)[:2], (0, printed_by_python(SCRIPT)))
        self.assertEqual(self.piped(SCRIPT), (printed_by_python(SCRIPT), []))

    def test_values_show_outside_loops_and_a_files_docstring_does_not(self) -> None:
        path = self.folder() / "script.py"
        path.write_text(
            '"""About\nthis."""\nfor i in range(2):\n  if 1: i\nif 1:\n  7\nwith torch.no_grad(): 8\n'
        )
        self.assertEqual(run(REPL, path)[:2], (0, "7\n8\n"))

    def test_an_error_names_its_own_line(self) -> None:
        script = "for i in [1, 0]:\n\n  print(i)\n  if 0: pass\n  elif 1 / i:\n    pass\n"
        script += (
            "if 1:\n  print('not run')\n  1 +\nif 1:\n    1\n  2\nif 1:\n\t1\n        2\nif 1:\nassert 0, i\n"
        )
        script += "else: 1\n2\nelse: 1\n"
        expected = [
            "5: error: division by zero",
            "9: syntax error: expected an expression",
            "12: syntax error: the indentation matches that of no open block",
            "15: syntax error: the block is indented with both tabs and spaces",
            "16: syntax error: expected an indented block",
            "17: error: the assertion failed: 0",
            "20: syntax error: 'else' follows no 'if'",
        ]
        self.assertEqual(self.piped(script), ("1\n0\n2\n", expected))

    def test_the_body_of_what_is_refused_does_not_run(self) -> None:
        body = "\n    '''Text\nprint(1) \\x'''\n\n    print(2,\n3)\n"
        headers = [
            "def f(\n  x) -> int:",
            "class A(B):",
            "for i in range(3)",
            "match x:",
            "with f(]:",
            ":time if 1:",
        ]
        for header in [*headers, f"try:{body}except E:{body}else:", f"if 1 +:{body}else:"]:
            output, errors = self.piped(f"{header}{body}print('after')\n")
            self.assertEqual((output, len(errors)), ("after\n", 1), header)

    def test_blocks_nest_to_their_limit(self) -> None:
        def nested(depth: int) -> str:
            return "".join(f"{' ' * i}for i in 'a':\n" for i in range(depth)) + " " * depth + "print(i)\n"

        self.assertEqual(self.piped(nested(100)), ("a\n", []))
        self.assertIn("the limit is 100", self.piped(nested(2000))[1][0])

    def test_exit_leaves_from_a_block(self) -> None:
        self.assertEqual(run(REPL, stdin=b"for i in range(9):\n  print(i)\n  exit()\n5\n")[:2], (0, "0\n"))

    def test_with_sets_the_grad_mode_and_restores_it_however_it_ends(self) -> None:
        cases = {
            "with torch.no_grad(): (x * x).requires_grad": False,
            "with torch.inference_mode(): on()": False,
            "with torch.no_grad(), torch.enable_grad() as nothing: on(), nothing": [True, None],
            "with (torch.enable_grad(), torch.set_grad_enabled(False)): on()": False,
            "for i in 'ab': with torch.no_grad(): break": None,
            "on()": True,
            "torch.set_grad_enabled(False)": None,
            "with torch.set_grad_enabled(True): on()": True,
            "not on()": True,
        }
        self.expect(cases, setup="x = torch.tensor(2., requires_grad=True); on = torch.is_grad_enabled")
        for line in ("with torch.no_grad(): 1 / 0", "with torch.set_grad_enabled(False), 3: pass"):
            failed, after = self.replies(line, "torch.is_grad_enabled()")
            self.assertEqual((failed["kind"], after), ("value", {"value": True}))

    def test_a_loop_trains(self) -> None:
        script = """w = torch.tensor(0., requires_grad=True)
for step in range(3):
    loss = (w - 8) * (w - 8)
    loss.backward()
    with torch.no_grad():
        w -= 0.25 * w.grad
        w.grad.zero_()
    print(f'{loss:.1f}')
w
"""
        self.assertEqual(self.piped(script), ("64.0\n16.0\n4.0\ntensor(7., requires_grad=True)\n", []))

    def test_json_answers_each_line_of_a_block(self) -> None:
        done, pending = {"value": None}, {"value": None, "pending": True}
        exchange = [
            ("n = 0; for i in range(4): n += i", done),
            ("if n == 6:", pending),
            ("  [n,", pending),
            ("1]", pending),
            ("", {"value": [6, 1]}),
            ("  n = 0", "syntax"),
            ("while n < 9:", pending),
            ("  n += 1", pending),
            ("n", {"value": 9}),
            ("def f():", "syntax"),
            ("  n = 0", "syntax"),
            ("if n:", pending),
            ("  1 / 0", pending),
            ("n += 1", "value"),
            ("if n:", pending),
            ("  (", pending),
            ("", "syntax"),
            ("n", {"value": 10}),
        ]
        replies = self.replies(*(line for line, _ in exchange))
        self.assertEqual([reply.get("kind", reply) for reply in replies], [reply for _, reply in exchange])
