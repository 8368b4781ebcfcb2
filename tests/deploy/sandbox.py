"""Runs the subject and kiln-cache as a user would, each test in a directory and a cache of its own."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path

SUBJECT = str(Path(os.environ["TEST_SUBJECT"]).resolve())
KILN_CACHE = str(Path(os.environ["TEST_KILN_CACHE"]).resolve())
SIMULATOR = os.environ.get("TEST_SIMULATOR", "")
COMPILER = shutil.which("g++", path="/usr/bin") or shutil.which("g++") or "clang++"
KILN_ERROR = 3
TIMEOUT = 600

# Neither compiler can be found with these.
NO_COMPILERS = {"PATH": "/nowhere", "KILN_CUDA_LIBRARY_PATH": "/nowhere"}
ON_GPU = {"KILN_DEVICE": "cuda", "LD_LIBRARY_PATH": SIMULATOR}


@dataclass
class Run:
    status: int
    out: str
    err: str

    def count(self, name: str) -> int:
        """The last figure that the program printed under this name."""
        return int(re.findall(rf"\b{name}[= ](\d+)", self.out)[-1])


def finish(process: "subprocess.Popen[bytes]", stdin: bytes = b"") -> Run:
    try:
        out, err = process.communicate(stdin, timeout=TIMEOUT)
    finally:
        process.kill()
    return Run(process.returncode, out.decode(), err.decode())


class Sandbox(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="kiln-test-"))
        self.addCleanup(shutil.rmtree, self.root)
        self.cache = self.root / "cache"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("KILN_", "XDG_"))}
        self.env = {**inherited, "KILN_CACHE_DIR": str(self.cache), "HOME": str(self.root)}

    def start(self, *command: str, **env: str) -> "subprocess.Popen[bytes]":
        """An empty value removes the variable."""
        merged = {name: value for name, value in {**self.env, **env}.items() if value}
        pipe = subprocess.PIPE
        return subprocess.Popen(command, env=merged, cwd=self.root, stdin=pipe, stdout=pipe, stderr=pipe)

    def start_paused(self, *steps: str, **env: str) -> "subprocess.Popen[bytes]":
        """Returns when the subject has reached its `pause` step."""
        process = self.start(SUBJECT, *steps, **env)
        assert process.stdout is not None
        self.assertEqual(process.stdout.readline(), b"paused\n")
        return process

    def passed(self, run: Run) -> Run:
        self.assertEqual(run.status, 0, run.err)
        return run

    def failed(self, run: Run, *words: str, status: int = KILN_ERROR) -> None:
        self.assertEqual(run.status, status, run.err)
        for word in words:
            self.assertIn(word, run.err)

    def attempt(self, *steps: str, **env: str) -> Run:
        return finish(self.start(SUBJECT, *steps, **env))

    def subject(self, *steps: str, **env: str) -> Run:
        return self.passed(self.attempt(*steps, **env))

    def tool(self, *arguments: str, **env: str) -> Run:
        return finish(self.start(KILN_CACHE, *arguments, **env))

    def entries(self) -> list[Path]:
        return sorted(self.cache.glob("*/*.kiln"))

    def script(self, name: str, body: str) -> str:
        path = self.root / name
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return str(path)

    def wrapped_compiler(self, before: str = "") -> str:
        return self.script("wrapper", f'{before}\nexec {shlex.quote(COMPILER)} "$@"')

    def with_mounts(self, mounts: str, *steps: str, **env: str) -> Run:
        """Runs the subject after `mounts`, in a mount namespace that nothing else sees."""
        unshare = [shutil.which("unshare") or "unshare", "--map-root-user", "--mount", "/bin/sh", "-ec"]
        prepare = f"(PATH=/usr/sbin:/usr/bin:/sbin:/bin; {mounts})"
        if not shutil.which("unshare") or finish(self.start(*unshare, prepare)).status != 0:
            self.skipTest("this system gives its users no mount namespace")
        return self.passed(
            finish(self.start(*unshare, f'{prepare}; exec "$@"', "sh", SUBJECT, *steps, **env))
        )
