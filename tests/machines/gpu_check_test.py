"""Packs gpu-check, unpacks it elsewhere and runs it there.

Usage: gpu_check_test.py BUILD_FOLDER, with the simulated driver on LD_LIBRARY_PATH.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

MAIN = Path(__file__).resolve().parents[2] / "scripts" / "lib" / "gpu_check" / "main.py"


class Packed(unittest.TestCase):
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        scratch = tempfile.TemporaryDirectory(prefix="gpu check ")
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        archive = cls.folder / "pack.tar.gz"
        subprocess.run([sys.executable, "-B", MAIN, "--build", sys.argv[1], "--pack", archive], check=True)
        subprocess.run(["tar", "-xzf", archive, "-C", cls.folder], check=True)

    def setUp(self) -> None:
        self.output = Path(tempfile.mkdtemp(dir=self.folder))

    def start(self, *options: str, **settings: str) -> "subprocess.Popen[bytes]":
        # Meson adds the build's own libraries to the path, where they would hide a gap in the pack.
        simulator = str(Path(sys.argv[1], "tests", "simulator").resolve())
        environment = os.environ | {"LD_LIBRARY_PATH": simulator} | settings
        command = [str(self.folder / "kiln-gpu-check" / "gpu-check"), "--quick", "--output", str(self.output)]
        return subprocess.Popen([*command, *options], cwd=self.folder, env=environment)

    def check(self, *options: str, **settings: str) -> tuple[int, str]:
        """The exit status and the report."""
        return self.start(*options, **settings).wait(), (self.output / "report.md").read_text()

    def log(self) -> str:
        file = self.output / "log.txt"
        return file.read_text() if file.exists() else ""

    def jobs_started(self) -> list[str]:
        return re.findall(r"(?m)^\[(.*)\] started$", self.log())

    def test_it_reports_the_machine_the_tests_and_the_benchmarks(self) -> None:
        status, report = self.check()
        self.assertEqual(status, 0, report)
        started = self.jobs_started()
        self.assertEqual((started[0], started[-1]), ("a first kernel", "benchmarks"))
        self.assertEqual(
            {file.name for file in self.output.iterdir()}, {"report.md", "log.txt", "results.json"}
        )
        for expected in [
            "ran on the simulated driver",
            r"GPU 1: cuda:1 \(Simulated GPU, sm_90\)",
            r"NVRTC: 1\d\.\d",
            r"\| a few tests \| passed \| \d+ \| \d+ cases passed",
            r"\| compute-sanitizer memcheck \| skipped",
            r"\| cuDNN's plans \| (passed|skipped \| 0 \| tests/cudnn/\S+ was not built)",
            r"\| ResNet-50 training \| skipped \| 0 \| --quick",
            r"\| transposed add \| .* of the copy's rate",
            r"\| 16-element add \| .* launches",
        ]:
            self.assertRegex(report, expected)

    def test_it_stops_when_the_first_kernel_fails(self) -> None:
        status, report = self.check(KILN_SIM_DEVICES="0")
        self.assertEqual(status, 1, report)
        self.assertRegex(report, r"(?s)a first kernel \| FAILED.*a few tests \| unfinished.*finds no GPU")
        self.assertEqual(self.jobs_started(), ["a first kernel"])

    def test_a_library_that_is_installed_and_serves_nothing_is_a_failure_which_can_be_retried(self) -> None:
        status, report = self.check("--only", "serve", KILN_CUDNN_LIBRARY="none")
        if "cuDNN: 9" not in report:
            self.skipTest("needs cuDNN")
        self.assertEqual(status, 1, report)
        self.assertIn("cuDNN is installed, but did not serve", report)
        self.assertIn("| cuDNN | 0 | 12 |", report)
        self.assertEqual(self.check("--only", "serve")[0], 1)
        status, report = self.check("--only", "serve", "--retry")
        self.assertEqual(status, 0, report)
        self.assertIn("| cuDNN | 12 | 0 |", report)

    def test_a_second_run_continues_one_that_was_cut_short(self) -> None:
        self.assertEqual(self.check("--minutes", "0")[0], 3)
        worker = self.folder / "kiln-gpu-check" / "build" / "tests" / "machines" / "gpu-worker"
        real_worker = worker.rename(worker.with_name("real-worker"))
        try:
            worker.write_text("#!/bin/sh\necho last words >&2\nexec sleep 600\n")
            worker.chmod(0o755)
            process = self.start("--minutes", "3")
            while "[benchmarks] last words" not in self.log() and process.poll() is None:
                time.sleep(0.05)
            self.assertIsNone(process.poll(), "the log is not written as the run goes")
            process.terminate()
            self.assertEqual(process.wait(), 3)
        finally:
            real_worker.replace(worker)
        report = (self.output / "report.md").read_text()
        self.assertRegex(report, r"(?s)a few tests \| passed.*benchmarks \| unfinished")
        before = self.jobs_started()
        status, report = self.check()
        self.assertEqual(status, 0, report)
        self.assertEqual(self.jobs_started(), [*before, "a first kernel", "benchmarks"])
        self.assertRegex(report, r"(?s)a few tests \| passed.*benchmarks \| passed")

    def test_results_of_another_gpu_are_not_carried_over(self) -> None:
        self.check("--only", "a few tests")
        status, report = self.check("--only", "first kernel", KILN_SIM_DEVICES="1")
        self.assertEqual(status, 0, report)
        self.assertIn("a few tests | unfinished", report)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
