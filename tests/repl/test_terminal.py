"""The REPL on a pseudo-terminal."""

import contextlib
import os
import pty
import select
import signal
import termios
import time
from collections.abc import Callable
from pathlib import Path

from harness import REPL, ProgramTest, program

CTRL_C, CTRL_D, UP, LEFT = "\x03", "\x04", "\x1b[A", "\x1b[D"
PATIENCE_SECONDS = 60


class Terminal:
    def __init__(self, home: Path) -> None:
        variables = os.environ | {"HOME": str(home), "XDG_STATE_HOME": "", "TERM": "xterm"}
        # libedit never frees its copy of the name and help of a function that was added to it.
        (home / "leaks").write_text("leak:wcsdup\n")
        variables["LSAN_OPTIONS"] = f"suppressions='{home}/leaks'"
        self.pid, self.descriptor = pty.fork()
        if self.pid == 0:
            os.execve(program(REPL), [program(REPL)], variables)
        self.unread = ""
        self.prompt()

    def until(self, text: str) -> str:
        """Reads up to and including `text`."""
        while text not in self.unread:
            ready = select.select([self.descriptor], [], [], PATIENCE_SECONDS)[0]
            assert ready, f"expected {text!r}, got {self.unread!r}"
            self.unread += os.read(self.descriptor, 4096).decode().replace("\r", "")
        seen, _, self.unread = self.unread.partition(text)
        return seen + text

    def is_editing(self) -> bool:
        return not termios.tcgetattr(self.descriptor)[3] & termios.ICANON

    def is_asleep(self) -> bool:
        return ") S " in Path(f"/proc/{self.pid}/stat").read_text()

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.002)

    def prompt(self, text: str = ">>> ") -> str:
        seen = self.until(text)
        self.wait_until(self.is_editing)
        return seen

    def press(self, keys: str) -> None:
        os.write(self.descriptor, keys.encode())

    def enter(self, keys: str) -> str:
        """Returns what the line printed."""
        self.press(keys + "\n")
        self.until("\n")
        return self.prompt().removesuffix(">>> ")

    def close(self) -> None:
        with contextlib.suppress(ChildProcessError):
            if os.waitpid(self.pid, os.WNOHANG)[0] == 0:
                os.kill(self.pid, signal.SIGKILL)
                os.waitpid(self.pid, 0)
        os.close(self.descriptor)


class Interactive(ProgramTest):
    def start(self, home: Path | None = None) -> Terminal:
        terminal = Terminal(home or self.folder())
        self.addCleanup(terminal.close)
        return terminal

    def test_ctrl_c_drops_the_line_and_keeps_the_variables(self) -> None:
        terminal = self.start()
        terminal.enter("x = 41")
        terminal.press("x = (0,\n")
        terminal.prompt("... ")
        terminal.press("1234")
        terminal.until("1234")
        terminal.wait_until(terminal.is_asleep)
        terminal.press(CTRL_C)
        terminal.prompt()
        self.assertEqual(terminal.enter("x + 1"), "42\n")

    def test_ctrl_c_stops_a_running_line(self) -> None:
        terminal = self.start()
        terminal.enter("f = lambda n: 1 if n == 0 else f(n - 1) + f(n - 1)")
        # A Ctrl-C that came before the line had started would drop it instead.
        started = self.folder() / "started.npy"
        terminal.press(f"kiln.save(torch.tensor(0), '{started}'), f(80)\n")
        terminal.until("\n")
        terminal.wait_until(started.exists)
        terminal.press(CTRL_C)
        self.assertIn("interrupted", terminal.prompt())
        self.assertEqual(terminal.enter("f(3)"), "8\n")

    def test_ctrl_c_stops_a_loop_and_leaves_its_with(self) -> None:
        terminal = self.start()
        for loop in ("while True: pass", "for i in range(10 ** 15): pass", "sum(range(10 ** 15))"):
            terminal.press(f"with torch.no_grad(): x = 42; print('-' * 9); {loop}\n")
            terminal.until("-" * 9)
            terminal.press(CTRL_C)
            self.assertIn("interrupted", terminal.prompt())
            self.assertEqual(terminal.enter("x, torch.is_grad_enabled()"), "(42, True)\n")

    def test_a_typed_block_runs_at_an_empty_line(self) -> None:
        terminal = self.start()
        for line in (
            "for i in range(3):",
            "\tif i == 1:",
            "\t\tcontinue",
            "\tprint(i * 111)",
            "else:",
            "\t-i",
        ):
            terminal.press(line + "\n")
            terminal.until("\n")
            self.assertEqual(terminal.prompt("... "), "... ")
        self.assertEqual(terminal.enter(""), "0\n222\n-2\n")
        self.assertIn("was not run", terminal.enter("\ti = 9"))
        self.assertEqual(terminal.enter("for j in range(2): i + j"), "2\n3\n")

    def test_a_pasted_block_may_hold_empty_lines_and_end_without_one(self) -> None:
        terminal = self.start()
        terminal.press(
            "n = 0\nfor i in range(3):\n    n += 1\n\n    n += 10\nprint('n is', n, end='|' * 2)\n"
        )
        self.assertIn("n is 33", terminal.until("||"))

    def test_tab_completes_variables_attributes_and_commands(self) -> None:
        terminal = self.start()
        terminal.enter("weights = torch.empty(2, 3)")
        self.assertEqual(terminal.enter("wei\t.sha\t"), "torch.Size([2, 3])\n")
        self.assertEqual(terminal.enter("tor\t.bfl\t"), "torch.bfloat16\n")
        self.assertEqual(terminal.enter("weights.t().ndi\t"), "2\n")
        self.assertIn("launches", terminal.enter(":sta\t"))
        terminal.press("torch.logical_\t")
        self.assertRegex(terminal.until("logical_xor"), r"logical_and\s")

    def test_lines_can_be_edited_and_recalled_in_a_later_session(self) -> None:
        home = self.folder()
        first = self.start(home)
        self.assertEqual(first.enter(f"6 7{LEFT}* "), "42\n")
        first.press(CTRL_D)
        self.assertEqual(os.waitpid(first.pid, 0)[1], 0)
        self.assertEqual(self.start(home).enter(UP), "42\n")
