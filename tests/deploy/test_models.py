"""Models from a bundle: shapes recorded on the CPU, and planned on a GPU before the first request."""

import os
import re
import unittest
from pathlib import Path

from sandbox import ON_GPU, SIMULATOR, Run, Sandbox, finish

MODEL = str(Path(os.environ["TEST_SERVED_MODEL"]).resolve())
# The stem's channels. The real network has 64, which takes the simulator too long for every run.
WIDTH = os.environ.get("TEST_RESNET50_WIDTH", "8")
# What `layers` recorded before manifests had shapes, and the lines that it now adds.
OLD_MANIFEST = Path(__file__).with_name("old.manifest")
SHAPES = Path(__file__).with_name("shapes.manifest")
# The simulator's folder has its cuDNN and cuBLASLt, and no NVRTC.
WITHOUT_NVRTC = {**ON_GPU, "KILN_CUDA_LIBRARY_PATH": SIMULATOR, "KILN_BUNDLE": "app.bundle"}
HAS_LIBRARIES = all(Path(SIMULATOR, name).exists() for name in ("libcudnn.so.9", "libcublasLt.so.13"))


def totals(run: Run) -> list[dict[str, int]]:
    """Before the request and after it."""
    lines = run.out.splitlines()
    return [{name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", lines[i])} for i in (0, 2)]


def answer(run: Run) -> list[float]:
    return [float(word) for word in run.out.splitlines()[1].split()]


class Models(Sandbox):
    def setUp(self) -> None:
        super().setUp()
        # The other tests have compiled most of these kernels.
        self.env.update(KILN_CACHE_DIR=os.environ.get("KILN_CACHE_DIR", str(self.cache)), KILN_LINEINFO="1")
        self.manifest = self.root / "app.manifest"

    def serve(self, *words: str, **env: str) -> Run:
        return self.passed(finish(self.start(MODEL, *words, **env)))

    def build(self, *inputs: str) -> None:
        self.passed(self.tool("build", *inputs, "--target", "sm_90", "-o", "app.bundle"))

    def expect_answer(self, run: Run, expected: Run, tolerance: float) -> None:
        self.assertGreater(len(set(answer(expected))), 4)
        for ours, theirs in zip(answer(run), answer(expected), strict=True):
            self.assertAlmostEqual(ours, theirs, delta=tolerance * max(abs(theirs), 0.1))

    def expect_nothing_prepared(self, run: Run) -> None:
        before, after = totals(run)
        self.assertEqual(after, before | {"convolutions": after["convolutions"], "fallbacks": 0})

    def test_recording_adds_shapes_to_an_old_manifest_and_keeps_its_lines(self) -> None:
        self.manifest.write_bytes(OLD_MANIFEST.read_bytes())
        self.serve("layers", KILN_RECORD="app.manifest")
        lines = self.manifest.read_text().splitlines()
        self.assertLessEqual(set(OLD_MANIFEST.read_text().splitlines()), set(lines))
        self.assertEqual(
            [lines[0], *(line for line in lines if "@ shape" in line)], SHAPES.read_text().splitlines()
        )

    @unittest.skipUnless(HAS_LIBRARIES, "built without cuDNN or cuBLASLt")
    def test_a_gpu_records_the_shapes_that_the_cpu_does(self) -> None:
        self.serve("layers", KILN_RECORD="app.manifest", **ON_GPU)
        shapes = [line for line in self.manifest.read_text().splitlines() if "@ shape" in line]
        self.assertEqual(shapes, SHAPES.read_text().splitlines()[1:])

    @unittest.skipUnless(HAS_LIBRARIES, "built without cuDNN or cuBLASLt")
    def test_preload_plans_the_sound_shapes_and_an_old_manifest_still_serves(self) -> None:
        expected = self.serve("layers")
        self.build(str(OLD_MANIFEST))
        unplanned = self.serve("layers", **WITHOUT_NVRTC)
        self.expect_answer(unplanned, expected, 1e-4)
        self.assertEqual([(each["cudnn"], each["cublaslt"]) for each in totals(unplanned)], [(0, 0), (3, 2)])

        spoilers = {
            r"batch=\d+": ["batch=0", "batch=-1", "batch=2147483647", "batch=99999999999999999999", "batch="],
            "groups=2": ["groups=0", "groups=4"],
            "kernel=3x2": ["kernel=9x2", "kernel=3"],
            "stride=2": ["stride=0"],
            r" a=0,\d+": [" a=0,1", " a=2,30"],
            r"out=0,7,63": ["out=0,7,1", "out=1,9,63"],
            "$": [" more=1"],
        }
        self.manifest.write_text(
            "\n".join(
                re.sub(pattern, wrong, line)
                for line in SHAPES.read_text().splitlines()[1:]
                for pattern, wrongs in spoilers.items()
                for wrong in wrongs
            )
        )
        self.build("app.bundle", "app.manifest", str(SHAPES))
        planned = self.serve("layers", **WITHOUT_NVRTC)
        self.expect_answer(planned, expected, 1e-4)
        self.assertEqual(planned.err, "")
        self.assertEqual([(each["cudnn"], each["cublaslt"]) for each in totals(planned)], [(3, 2), (3, 2)])

    @unittest.skipUnless(SIMULATOR, "built without CUDA")
    def test_resnet50_in_float16_recorded_on_the_cpu_runs_without_nvrtc(self) -> None:
        expected = self.serve("resnet50", WIDTH, TEST_RECORD="app.manifest")
        self.build("app.manifest")
        for library in ("", "none"):
            with self.subTest(KILN_CUDNN_LIBRARY=library):
                run = self.serve("resnet50", WIDTH, KILN_CUDNN_LIBRARY=library, **WITHOUT_NVRTC)
                self.expect_answer(run, expected, 1e-2)
                self.expect_nothing_prepared(run)
                before, after = totals(run)
                uses_cudnn = not library and Path(SIMULATOR, "libcudnn.so.9").exists()
                self.assertEqual(after["convolutions"] - before["convolutions"], 53 if uses_cudnn else 0)
