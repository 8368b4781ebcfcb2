"""Other machines: other GPUs, and ones that lack a part of CUDA.

Usage: machines_test.py GPU_PROBE KILN_TESTS, with the simulated driver on LD_LIBRARY_PATH.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROBE, TESTS = sys.argv[1:3]


def run(*command: str, **settings: str) -> tuple[int, str]:
    result = subprocess.run(
        command, env=os.environ | settings, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    return result.returncode, result.stdout


def library_file(name: str) -> Path | None:
    found = re.search(rf"(?m)^{name}: (?:[\d.]+|no version) \((.*)\)$", run(PROBE)[1])
    return Path(found[1]) if found else None


def link_nvrtc(folder: str) -> str:
    """Puts the NVRTC that kiln finds, and nothing else, in a folder. Returns its file's name."""
    nvrtc = library_file("NVRTC")
    assert nvrtc
    for file in [nvrtc, *nvrtc.parent.glob("libnvrtc-builtins.so.*")]:
        Path(folder, file.name).symlink_to(file)
    return nvrtc.name


class MissingParts(unittest.TestCase):
    def expect_advice(self, advice: str, **settings: str) -> None:
        """Asking for the GPU is an error that gives the advice; `auto` gives it too, and uses the CPU."""
        with tempfile.TemporaryDirectory() as cache:
            status, output = run(PROBE, KILN_DEVICE="cuda", KILN_CACHE_DIR=cache, **settings)
        self.assertEqual(status, 1, output)
        self.assertRegex(output, f"(?m)^error: .*{advice}")
        status, output = run(PROBE, KILN_DEVICE="auto", **settings)
        self.assertEqual(status, 0, output)
        self.assertRegex(output, f"no GPU because: .*{advice}")
        self.assertIn("10 on cpu", output)

    def test_no_driver(self) -> None:
        # A file that is no library hides any real driver behind it.
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "libcuda.so.1").touch()
            self.expect_advice("install the driver", LD_LIBRARY_PATH=folder)

    def test_a_driver_without_a_gpu(self) -> None:
        self.expect_advice("CUDA_VISIBLE_DEVICES", KILN_SIM_DEVICES="0")

    def test_an_old_driver(self) -> None:
        self.expect_advice("CUDA 11.8; install one for CUDA 12", KILN_SIM_DRIVER="11080")

    def test_a_driver_without_nvrtc(self) -> None:
        with tempfile.TemporaryDirectory() as empty:
            self.expect_advice("libnvrtc.*install", KILN_CUDA_LIBRARY_PATH=empty)

    def test_a_driver_that_is_older_than_nvrtc(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            if link_nvrtc(folder) != "libnvrtc.so.13":
                self.skipTest("needs NVRTC 13")
            self.expect_advice(
                "[Uu]pdate the driver, or use an older NVRTC",
                KILN_SIM_DRIVER="12080",
                KILN_CUDA_LIBRARY_PATH=folder,
            )


class OtherGpus(unittest.TestCase):
    def expect_every_template_to_work(self, **settings: str) -> None:
        status, output = run(TESTS, "--test-case=every template serves*", **settings)
        self.assertEqual(status, 0, output)
        self.assertRegex(output, r"test cases: *[1-9]")

    def test_the_oldest_and_the_newest_architecture(self) -> None:
        for architecture in ("75", "120"):
            with self.subTest(architecture):
                self.expect_every_template_to_work(KILN_SIM_ARCH=architecture)

    def test_as_many_multiprocessors_as_an_h100(self) -> None:
        self.expect_every_template_to_work(KILN_SIM_SMS="132")

    def test_gpus_that_cannot_be_peers(self) -> None:
        status, output = run(TESTS, "--test-case=a copy between GPUs*", KILN_SIM_PEERS="0")
        self.assertEqual(status, 0, output)
        self.assertRegex(output, r"\| *2 passed")

    def test_a_gpu_newer_than_nvrtc_gets_ptx(self) -> None:
        status, output = run(PROBE, KILN_SIM_ARCH="200")
        self.assertEqual(status, 0, output)
        self.assertIn("10 on cuda:0", output)


class MissingLibraries(unittest.TestCase):
    def test_products_and_convolutions_without_their_libraries(self) -> None:
        for device, variable, files in (
            ("cuda", "KILN_CUBLASLT_LIBRARY", "*/matmul/*,*/cublaslt_test*"),
            ("cuda", "KILN_CUDNN_LIBRARY", "*/nn/convolution_test*"),
        ):
            with self.subTest(variable):
                status, output = run(
                    TESTS, f"--source-file={files}", KILN_DEVICE=device, **{variable: "none"}
                )
                self.assertEqual(status, 0, output)
                self.assertRegex(output, r"\| *[1-9]\d* passed")

    def test_a_library_that_is_named_must_exist(self) -> None:
        status, output = run(
            TESTS, "--test-case=conv2d adds a bias*", KILN_DEVICE="cuda", KILN_CUDNN_LIBRARY="/no/such.so"
        )
        self.assertNotEqual(status, 0, output)
        self.assertIn("KILN_CUDNN_LIBRARY must be a shared library or 'none', got '/no/such.so'", output)


class Vendors(unittest.TestCase):
    def setUp(self) -> None:
        cudnn = library_file("cuDNN")
        if not cudnn or not cudnn.with_name("libcuda.so.1").exists():
            self.skipTest("needs the simulated cuDNN")
        self.simulator = cudnn.parent

    def test_the_log_counts_what_was_served_and_says_why_a_call_was_refused(self) -> None:
        status, output = run(PROBE, "--vendors", KILN_LOG="vendor")
        self.assertEqual(status, 0, output)
        self.assertIn("kiln: cuDNN served the weight's gradient in bfloat16 of [2, 32, 2, 2]", output)
        self.assertIn("kiln: cuBLASLt: 4 calls served, 0 refused", output)
        self.assertIn("kiln: cuDNN: 12 calls served, 0 refused", output)

        status, output = run(TESTS, "--test-case=*template serves* cu*", KILN_LOG="jit,vendor")
        self.assertEqual(status, 0, output)
        self.assertRegex(output, r"cuBLASLt refused .*\[2, 113\].*: its heuristics offer no algorithm")
        self.assertRegex(output, r"cuDNN refused .*\[1, 113, 1, 1\].*: none of the 0 engines")
        self.assertRegex(output, r"cuDNN: \d+ calls served, 2 refused")

    def test_a_cudnn_that_would_abort_for_lack_of_a_file_is_declined(self) -> None:
        for missing in ["libcudnn_engines_precompiled.so.9", "libcublasLt.so"]:
            with self.subTest(missing), tempfile.TemporaryDirectory() as folder:
                link_nvrtc(folder)
                for file in [
                    *self.simulator.glob("libcudnn*.so.9"),
                    *self.simulator.glob("libcublasLt.so.??"),
                ]:
                    if not file.name.startswith(missing):
                        shutil.copy(file, folder)
                status, output = run(PROBE, "--vendors", KILN_LOG="vendor", KILN_CUDA_LIBRARY_PATH=folder)
                self.assertEqual(status, 0, output)
                self.assertRegex(output, f"KILN_CUDNN_LIBRARY.*{missing}")
                self.assertIn("kiln: cuDNN: 0 calls served, 12 refused", output)

                named = {"KILN_CUDNN_LIBRARY": f"{folder}/libcudnn.so.9", "KILN_CUDA_LIBRARY_PATH": folder}
                status, output = run(PROBE, "--vendors", **named)
                self.assertEqual(status, 1, output)
                self.assertRegex(output, f"error: .*{missing}")


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
