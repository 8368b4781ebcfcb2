"""Scripts, standard input and the JSON protocol."""

import subprocess

from harness import REPL, ProgramTest, program, run

SCRIPT = """import kiln as k
# A comment, and a blank line.

rows = [[1, 2],  # Inside a bracket.
        [3, 4]]
print('rows:', len(rows))
k.tensor(rows)
"""
OUTPUT = "rows: 2\ntensor([[1, 2],\n        [3, 4]])\n"


class Input(ProgramTest):
    def test_a_script_runs_the_same_however_it_was_saved_or_pasted(self) -> None:
        lines = SCRIPT.splitlines()
        forms = {
            "clean": SCRIPT,
            "CRLF": SCRIPT.replace("\n", "\r\n"),
            "CR": SCRIPT.replace("\n", "\r"),
            "byte order mark": "\ufeff" + SCRIPT,
            "no-break spaces": SCRIPT.replace(" ", "\u00a0"),
            "no last newline": SCRIPT.rstrip(),
            "indented": "".join(f"\t  {line}  \n" for line in lines),
            "prompts": "".join(f"{'...' if line.startswith(' ') else '>>>'} {line}\n" for line in lines),
        }
        path = self.folder() / "a script.py"
        for name, text in forms.items():
            with self.subTest(name):
                path.write_bytes(text.encode())
                self.assertEqual(run(REPL, path)[:2], (0, OUTPUT))
                self.assertEqual(run(REPL, stdin=text.encode())[:2], (0, OUTPUT))

    def test_a_file_stops_at_its_first_error_and_standard_input_carries_on(self) -> None:
        path = self.folder() / "script.py"
        path.write_text("1\n1 / 0\n2\n")
        status, output, diagnostics = run(REPL, path)
        self.assertEqual((status, output), (1, "1\n"))
        self.assertIn(f"{path}:2: error: division by zero", diagnostics)
        self.assertEqual(run(REPL, stdin=path.read_bytes())[:2], (1, "1\n2\n"))

    def test_a_caret_is_under_a_syntax_error(self) -> None:
        self.assertIn("  x = 'é' + * 2\n            ^\n", run(REPL, stdin="x = 'é' + * 2".encode())[2])
        self.assertIn("  :time 1 +\n           ^\n", run(REPL, stdin=b":time 1 +")[2])

    def test_a_bracket_open_at_the_end_of_input_is_an_error(self) -> None:
        status, _, diagnostics = run(REPL, stdin=b"1\nx = (1,\n2\n")
        self.assertEqual(status, 1)
        self.assertIn("<stdin>:2: syntax error: '(' was never closed\n  x = (1,\n      ^\n", diagnostics)

    def test_json_has_the_documented_forms(self) -> None:
        script = b"x = 1\n\n# note\nprint('a')\ntorch.tensor([1.5, torch.nan])\n3, True\n-torch.inf\n"
        status, output, diagnostics = run(REPL, "--json", stdin=script)
        tensor = '{"value": {"dtype": "float32", "shape": [2], "data": [1.5, "nan"]}}\n'
        self.assertEqual(status, 0)
        self.assertEqual(
            output, '{"value": null}\n' * 4 + tensor + '{"value": [3, true]}\n{"value": "-inf"}\n'
        )
        self.assertTrue(diagnostics.endswith("\na\n"), diagnostics)

    def test_json_answers_every_line_whatever_its_bytes(self) -> None:
        lines = [b"x = (1,", b"\xff\xfe", b"\0", b"1 \\", b"'\\", b"'\\x", b"1e+", b":", b"'\xff\"'", b"2"]
        replies = self.replies(*lines)
        self.assertEqual([reply.get("kind") for reply in replies[:-2]], ["syntax"] * 7 + ["name"])
        self.assertEqual(replies[-2:], [{"value": '\ufffd"'}, {"value": 2}])

    def test_json_answers_before_the_input_ends(self) -> None:
        pipe = subprocess.PIPE
        with subprocess.Popen([program(REPL), "--json"], stdin=pipe, stdout=pipe, stderr=pipe) as child:
            assert child.stdin and child.stdout
            child.stdin.write(b"6 * 7\n")
            child.stdin.flush()
            self.assertEqual(child.stdout.readline(), b'{"value": 42}\n')

    def test_the_device_is_named_with_the_reason_for_a_fallback(self) -> None:
        self.assertRegex(run(REPL, "--device", "cpu", KILN_DEVICE="auto")[2], r"^device: cpu \([^;]*\)\n$")
        self.assertRegex(run(REPL, KILN_DEVICE="auto")[2], r"^device: (cuda:0|cpu .*; no GPU is used: \w)")

    def test_bad_arguments_are_named(self) -> None:
        folder = str(self.folder())
        for arguments in (["--device", "abacus"], ["--abacus"], [f"{folder}/abacus.py"], [folder]):
            status, output, diagnostics = run(REPL, *arguments)
            self.assertEqual((status, output), (2, ""))
            self.assertIn(arguments[-1], diagnostics)
        self.assertIn("KILN_DEVICE", run(REPL, KILN_DEVICE="abacus")[2])
