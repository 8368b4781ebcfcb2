"""A schedule's kernels in manifests and bundles, and its parts where a bundle lacks them."""

import json
import os
import unittest
from pathlib import Path

from sandbox import NO_COMPILERS, ON_GPU, SIMULATOR, Run, Sandbox

DEPLOYED = {
    **NO_COMPILERS,
    "KILN_COMPILE": "never",
    "KILN_BUNDLE": "app.bundle",
    "KILN_CACHE_DIR": "/nowhere",
    "KILN_LOG": "schedule",
}
MUL = "mul(float32, number float32) -> float32"
SUM = "sum(float32) -> float32"
SCALED = "(float32, number float32) -> float32"
ROWS = f"({'table float32, ' * 7}number float32, number float32)"


def loop(*lines: str, signature: str = SCALED) -> str:
    return "schedule.loop " + json.dumps("\n".join(lines)) + signature


def rows(name: str, prologue: str, signature: str = ROWS) -> str:
    return "schedule.rows " + json.dumps(f"{name}\n{prologue}") + signature


SOUND_LOOP = loop("1", f"0 1||{MUL}", "2")
MALFORMED = [
    (loop("2", f"0 1||{MUL}", "2"), "expected version 1"),
    (loop("1", "2"), "1 to 32 parts"),
    (loop("1", *[f"0 1||{MUL}"] * 33, "2"), "1 to 32 parts"),
    (loop("1", MUL, "2"), "expected a part"),
    (loop("1", f"0 -1||{MUL}", "2"), "the number of a value"),
    (loop("1", f"0 1||{MUL}", "99999999999"), "the number of a value"),
    (loop("1", f"0 2||{MUL}", "2"), "there is no value 2"),
    (loop("1", f"0||{MUL}", "2"), "mul takes 2 arguments"),
    (loop("1", "0||neg(int8) -> int8", "2"), "is of another kind"),
    (loop("1", "0||frobnicate(float32) -> float32", "2"), "no operation named 'frobnicate'"),
    (loop("1", f"0 1||{SOUND_LOOP}", "2"), "cannot be joined itself"),
    (loop("1", f"0||softmax({'table float32, ' * 6}number float32)", "2"), "softmax cannot be joined"),
    (loop("1", f"0||{SUM}", f"2||{SUM}", "3"), "only one part may reduce"),
    (loop("1", f"0||{SUM}", "0"), "value 0 cannot be a result"),
    (loop("1", f"0 1||{MUL}", "2 2"), "result"),
    (rows("frobnicate", SOUND_LOOP), "expected the name of a row kernel"),
    (rows("cross_entropy", SOUND_LOOP), "expected the name of a row kernel"),
    (rows("softmax", loop("1", f"0||{SUM}", "2")), "a prologue must be a map"),
    (rows("softmax", rows("softmax", SOUND_LOOP)), "a prologue must be a map"),
    (rows("softmax", MUL), "a prologue must be a map"),
    (rows("softmax", SOUND_LOOP, ROWS.replace("table float32, ", "", 1)), "do not suit the prologue"),
]


class Schedules(Sandbox):
    def setUp(self) -> None:
        super().setUp()
        # The other tests have compiled most of these kernels.
        self.env.update(KILN_CACHE_DIR=os.environ.get("KILN_CACHE_DIR", str(self.cache)), KILN_LINEINFO="1")
        self.manifest = self.root / "app.manifest"

    def build(self, source: str = "app.manifest", target: str = "host") -> None:
        self.passed(self.tool("build", source, "--target", target, "-o", "app.bundle"))

    def deployed(self, *steps: str, **env: str) -> Run:
        run = self.subject(*steps, **DEPLOYED, **env)
        self.assertEqual((run.count("compiled"), run.count("disk")), (0, 0))
        return run

    def test_joined_kernels_go_into_a_bundle_and_without_them_the_parts_run(self) -> None:
        recorded = self.subject("layers-graph", KILN_RECORD="app.manifest")
        lines = self.manifest.read_text().splitlines()
        self.assertEqual(
            {line.split()[0] for line in lines if "schedule." in line}, {"schedule.loop", "schedule.rows"}
        )
        self.build()
        for step in ("layers-graph", "longer-layers-graph"):
            run = self.deployed(step)
            self.assertEqual(run.count("launches"), recorded.count("launches"))
            self.assertNotIn("gave up", run.err)

        self.manifest.write_text("\n".join(line for line in lines if not line.startswith("schedule.rows")))
        self.build()
        run = self.deployed("layers-graph")
        self.assertEqual(run.count("launches"), recorded.count("launches") + 1)
        self.assertIn("gave up [mul, then softmax]", run.err)

    def test_a_manifest_of_eager_operations_serves_their_graph(self) -> None:
        self.subject("layers", KILN_RECORD="app.manifest")
        self.assertNotIn("schedule.", self.manifest.read_text())
        self.build(target="host,sm_90" if SIMULATOR else "host")
        for device in [{}, ON_GPU] if SIMULATOR else [{}]:
            self.assertIn(
                "gave up [mul + add]", self.deployed("layers-graph", "longer-layers-graph", **device).err
            )

    @unittest.skipUnless(SIMULATOR, "built without CUDA")
    def test_a_joined_kernel_recorded_on_the_cpu_serves_a_gpu(self) -> None:
        self.subject("small-graph", KILN_RECORD="app.manifest")
        self.build(target="sm_90")
        self.assertEqual(self.deployed("small-graph", **ON_GPU).count("launches"), 1)

    def test_the_bundle_of_an_earlier_release_is_built_again_and_serves_a_graph(self) -> None:
        self.build(str(Path(__file__).with_name("0.2.0.bundle")))
        self.assertEqual(self.deployed("small-graph").count("launches"), 2)

    def test_a_malformed_line_is_named_with_its_fault(self) -> None:
        for line, complaint in MALFORMED:
            with self.subTest(line=line[:200]):
                self.manifest.write_text(line)
                run = self.tool("build", "app.manifest", "-o", "app.bundle")
                self.failed(run, line[:14], complaint, "remove the line", status=1)
