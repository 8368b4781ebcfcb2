"""Bundles that are built from an exported model alone."""

import os
import struct
import unittest
from pathlib import Path

from sandbox import COMPILER, NO_COMPILERS, ON_GPU, SIMULATOR, Run, Sandbox, finish

KILN_MODEL = str(Path(os.environ["TEST_KILN_MODEL"]).resolve())
DATA = Path(__file__).resolve().parents[1] / "model/data"
# Gives an empty library, so that a bundle's kernels can be listed without the cost of compiling them.
IDLE_COMPILER = 'while [ $# -gt 1 ]; do [ "$1" = -o ] && cp "${0%/*}/empty.so" "$2"; shift; done; true'


def model(name: str) -> str:
    return str(DATA / f"{name}.pt2")


class ModelBundles(Sandbox):
    def setUp(self) -> None:
        super().setUp()
        # The other tests have compiled many of these kernels.
        self.env.update(KILN_CACHE_DIR=os.environ.get("KILN_CACHE_DIR", str(self.cache)), KILN_DEVICE="cpu")

    def array(self, name: str, code: str, shape: tuple[int, ...], values: list[float]) -> str:
        kind = {"f": "<f4", "q": "<i8"}[code]
        header = f"{{'descr': '{kind}', 'fortran_order': False, 'shape': {shape}, }}".ljust(117) + "\n"
        data = struct.pack(f"<H118s{len(values)}{code}", 118, header.encode(), *values)
        (self.root / f"{name}.npy").write_bytes(b"\x93NUMPY\1\0" + data)
        return f"{name}={name}.npy"

    def run_model(self, *words: str, **env: str) -> Run:
        return self.passed(finish(self.start(KILN_MODEL, "run", *words, **env)))

    def kernels(self, *inputs: str) -> set[str]:
        self.passed(finish(self.start(COMPILER, "-shared", "-nostdlib", "-xc", os.devnull, "-o", "empty.so")))
        idle = {
            "KILN_CXX": self.script("idle", IDLE_COMPILER),
            "KILN_CACHE_DIR": str(self.root / "idle-cache"),
        }
        self.passed(self.tool("build", *inputs, "-o", "idle.bundle", **idle))
        return set(self.passed(self.tool("list", "idle.bundle")).out.splitlines())

    def expect_full_service(self, target: str, **device: str) -> None:
        words = [model("text"), "--weights", "int8"]
        self.passed(self.tool("build", *words, "--target", target, "-o", "text.bundle", KILN_LINEINFO="1"))
        deployed = {**NO_COMPILERS, "KILN_BUNDLE": "text.bundle", "KILN_COMPILE": "never"}
        for shape in ((1, 1), (1, 9), (4, 3)):
            count = shape[0] * shape[1]
            ids = self.array("ids", "q", shape, [i % 11 for i in range(count)])
            call = [*words, ids, self.array("mask", "q", shape, [1] * count)]
            free = self.run_model(*call, KILN_LOG="schedule", KILN_LINEINFO="1", **device)
            served = self.run_model(*call, KILN_LOG="schedule", KILN_CACHE_DIR="none", **deployed, **device)
            self.assertIn("int8 matmul", free.err)
            self.assertEqual((served.out, served.err), (free.out, free.err))

    def test_a_bundle_gives_the_cpu_the_schedule_that_a_compiler_would(self) -> None:
        self.expect_full_service("host")

    @unittest.skipUnless(SIMULATOR, "needs the simulator")
    def test_a_bundle_gives_a_gpu_its_own_schedule(self) -> None:
        self.expect_full_service("sm_90", **ON_GPU)

    def test_a_bundle_holds_both_branches_a_loop_and_what_follows_a_mask(self) -> None:
        for name, shape, values in (("flow", (2, 3), [1, -1]), ("loop", (2,), [1])):
            for value in values:
                x = self.array("x", "f", shape, [value] * (6 if name == "flow" else 2))
                self.run_model(model(name), x, KILN_RECORD=f"{name}.manifest", KILN_SCHEDULE="0")
            needed = {line for line in self.kernels(f"{name}.manifest") if line.endswith("[general]")}
            self.assertGreater(len(needed), 5)
            self.assertEqual(needed - self.kernels(model(name)), set())

    def test_sizes_that_a_model_reads_need_not_be_guessed_right(self) -> None:
        self.assertIn("sin(float32) -> float32 [general]", "\n".join(self.kernels(model("routes"))))

    def test_a_recording_on_the_cpu_names_the_joined_kernels_of_a_gpu(self) -> None:
        ids, mask = (self.array(name, "q", (2, 3), [1] * 6) for name in ("ids", "mask"))
        self.run_model(model("text"), ids, mask, KILN_RECORD="app.manifest")
        lines = (self.root / "app.manifest").read_text().splitlines()
        self.assertTrue(any(line.startswith("schedule.rows") and line.endswith("@ cuda") for line in lines))

    def test_what_cannot_be_built_is_refused(self) -> None:
        (self.root / "app.manifest").write_text("neg(int8) -> int8\n")
        for words, complaint in (
            ([model("lacking"), "-o", "a"], "linalg_inv"),
            ([model("insists"), "-o", "a"], "record a run"),
            (["absent.pt2", "-o", "a"], "absent.pt2"),
            (["app.manifest", "--weights", "int8", "-o", "a"], "no input is one"),
            ([model("halves"), "-o", "b.pt2"], "a model's name"),
        ):
            self.failed(self.tool("build", *words), complaint, status=1)


if __name__ == "__main__":
    unittest.main()
