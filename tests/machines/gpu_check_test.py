"""Packs gpu-check, unpacks it elsewhere and runs it there.

Usage: gpu_check_test.py BUILD_FOLDER, with the simulated driver on LD_LIBRARY_PATH.
"""

import os
import subprocess
import sys
import tempfile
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

    def check(self, *options: str, **settings: str) -> tuple[int, str]:
        """The exit status and the report."""
        # Meson adds the build's own libraries to the path, where they would hide a gap in the pack.
        simulator = str(Path(sys.argv[1], "tests", "simulator"))
        environment = os.environ | {"LD_LIBRARY_PATH": simulator} | settings
        report = self.folder / "gpu-report.md"
        report.unlink(missing_ok=True)
        command = [str(self.folder / "kiln-gpu-check" / "gpu-check"), "--quick", *options]
        return subprocess.run(command, cwd=self.folder, env=environment).returncode, report.read_text()

    def test_it_reports_the_machine_the_tests_and_the_benchmarks(self) -> None:
        status, report = self.check()
        self.assertEqual(status, 0, report)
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

    def test_it_carries_on_past_a_failure(self) -> None:
        status, report = self.check(KILN_SIM_DEVICES="0")
        self.assertEqual(status, 1, report)
        self.assertRegex(report, r"(?s)benchmarks \| FAILED.*a few tests \| FAILED.*finds no GPU")

    def test_it_stops_a_check_that_overruns(self) -> None:
        status, report = self.check("--minutes", "0")
        self.assertEqual(status, 1, report)
        self.assertRegex(report, r"a few tests \| FAILED .* stopped after")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
