"""Recording, building a bundle, and running from it with no compiler."""

import shutil
import tempfile
import unittest
from pathlib import Path

from sandbox import NO_COMPILERS, ON_GPU, SIMULATOR, SUBJECT, Run, Sandbox, finish

ADD = "add(float32, float32) -> float32"
# Of the `small` step, in version 1 of the format. The first has no real code.
OLD_BUNDLES = {"0.0.1": "old.bundle", "0.1.0": "0.1.0.bundle", "0.2.0": "0.2.0.bundle"}
DEPLOYED = {
    **NO_COMPILERS,
    "KILN_COMPILE": "never",
    "KILN_BUNDLE": "app.bundle",
    "KILN_CACHE_DIR": "/nowhere",
}


class Recording(Sandbox):
    def lines(self, name: str = "app.manifest") -> list[str]:
        return (self.root / name).read_text().splitlines()

    def test_a_manifest_is_sorted_text_with_the_variants_seen(self) -> None:
        self.subject("small", "small", KILN_RECORD="app.manifest")
        mul = "mul(float32, number float32) -> float32"
        self.assertEqual(
            self.lines(), ["# kiln manifest 1", ADD, f"{ADD} @ contiguous ddd", mul, f"{mul} @ contiguous dd"]
        )

    def test_processes_add_to_one_manifest(self) -> None:
        steps = ["small", "transposed", "empty-model"]
        self.subject(*steps, KILN_RECORD="alone.manifest")
        for process in [self.start(SUBJECT, step, KILN_RECORD="app.manifest") for step in steps * 4]:
            self.passed(finish(process))
        self.assertEqual(self.lines(), self.lines("alone.manifest"))

    def test_a_killed_run_keeps_what_it_had_recorded(self) -> None:
        (self.root / "app.manifest").write_bytes(b"neg(int8) -> int8\r\n\r\nneg(int8) -> int8")
        process = self.start_paused("small", "pause", KILN_RECORD="app.manifest")
        process.kill()
        finish(process)
        self.assertIn(ADD, self.lines())
        self.assertEqual(self.lines().count("neg(int8) -> int8"), 1)

    def test_a_file_that_is_no_manifest_is_left_alone(self) -> None:
        (self.root / "main.cpp").write_text("int main() {}\n")
        self.failed(self.attempt("small", KILN_RECORD="main.cpp"), "KILN_RECORD", "main.cpp:1")
        self.assertEqual(self.lines("main.cpp"), ["int main() {}"])
        self.failed(self.attempt("small", KILN_RECORD="no/such/folder"), "KILN_RECORD", "No such file")

    def test_a_link_is_followed(self) -> None:
        (self.root / "link").symlink_to("app.manifest")
        self.subject("small", KILN_RECORD="link")
        self.assertTrue((self.root / "link").is_symlink())
        self.assertIn(ADD, self.lines())


class Bundles(Sandbox):
    """They share one cache, so that each kernel is compiled once."""

    shared_cache = ""

    @classmethod
    def setUpClass(cls) -> None:
        cls.shared_cache = tempfile.mkdtemp(prefix="kiln-test-")
        cls.addClassCleanup(shutil.rmtree, cls.shared_cache)

    def setUp(self) -> None:
        super().setUp()
        # The simulated driver reads a kernel's PTX from its line information.
        self.env.update(KILN_CACHE_DIR=self.shared_cache, KILN_LINEINFO="1")
        self.bundle = self.root / "app.bundle"

    def make(self, *steps: str, target: str = "host") -> Run:
        self.subject(*steps, KILN_RECORD="app.manifest")
        return self.passed(self.tool("build", "app.manifest", "--target", target, "-o", "app.bundle"))

    def from_bundle_alone(self, run: Run) -> Run:
        self.assertEqual((run.count("compiled"), run.count("disk"), run.err), (0, 0, ""))
        self.assertGreater(run.count("bundle"), 0)
        return run

    def serves_every_shape(self, **device: str) -> None:
        same = self.from_bundle_alone(self.subject("model", **DEPLOYED, **device))
        self.assertEqual(same.count("fallbacks"), 0)
        others = self.from_bundle_alone(self.subject("other-shapes", **DEPLOYED, **device))
        self.assertGreater(others.count("fallbacks"), 0)

    def test_one_shape_serves_all_on_the_cpu(self) -> None:
        self.make("model")
        self.serves_every_shape()

    @unittest.skipUnless(SIMULATOR, "built without CUDA")
    def test_one_shape_on_the_cpu_serves_all_on_a_gpu(self) -> None:
        self.make("model", target="sm_90")
        self.failed(self.attempt("model", **NO_COMPILERS, **ON_GPU), "no NVRTC")
        self.serves_every_shape(**{**ON_GPU, "KILN_DEVICE": "auto"})

    @unittest.skipUnless(SIMULATOR, "built without CUDA")
    def test_a_raw_cuda_kernel_goes_to_the_gpu_targets_only(self) -> None:
        self.subject("raw-cuda", KILN_RECORD="app.manifest", **ON_GPU)
        self.make(target="host,sm_90")
        self.from_bundle_alone(self.subject("preload", "raw-cuda", **DEPLOYED, **ON_GPU))
        self.from_bundle_alone(self.subject("preload", **DEPLOYED))

    def test_a_run_on_empty_tensors_records_all_that_others_need(self) -> None:
        self.make("empty-model")
        self.from_bundle_alone(self.subject("model", "other-shapes", **DEPLOYED))

    def test_a_missing_variant_is_compiled_if_it_can_be_and_recorded_either_way(self) -> None:
        self.make("small")
        self.assertEqual(
            self.subject("transposed", KILN_BUNDLE="app.bundle", KILN_CACHE_DIR="new").count("compiled"), 1
        )
        no_compiler = {**DEPLOYED, "KILN_COMPILE": "", "KILN_RECORD": "app.manifest"}
        self.assertEqual(self.subject("transposed", "transposed", **no_compiler).count("fallbacks"), 2)
        self.make()
        self.assertEqual(self.subject("transposed", **DEPLOYED).count("fallbacks"), 0)

    def test_a_missing_operation_is_named(self) -> None:
        self.make("small")
        self.failed(
            self.attempt("model", **DEPLOYED),
            "no kernel for tanh(float32)",
            "app.bundle",
            "KILN_COMPILE=never",
            "record",
        )

    def test_the_file_system_may_be_read_only(self) -> None:
        self.make("small")
        mounts = "for d in /tmp /dev/shm; do mount --rbind $d $d; mount -o remount,bind,ro,noexec $d; done"
        if Path(SUBJECT).is_relative_to("/tmp"):
            mounts = mounts.replace(",noexec", "")
        self.from_bundle_alone(
            self.with_mounts(mounts, "small", **{**DEPLOYED, "KILN_BUNDLE": str(self.bundle)})
        )

    def test_from_memory_and_preloaded(self) -> None:
        self.make("model")
        listed = len(self.passed(self.tool("list", "app.bundle")).out.splitlines())
        process = self.start(
            SUBJECT, "bundle-from-stdin", "preload", "stats", "model", **{**DEPLOYED, "KILN_BUNDLE": ""}
        )
        run = self.from_bundle_alone(self.passed(finish(process, self.bundle.read_bytes())))
        self.assertEqual(run.out.splitlines(), [f"compiled=0 disk=0 bundle={listed} fallbacks=0"] * 2)
        self.failed(self.attempt("preload"), "preload: no bundle")

    def test_the_same_bytes_twice_from_any_arrangement_of_the_lines(self) -> None:
        targets = "host,sm_90" if SIMULATOR else "host"
        progress = self.make("transposed", target=targets).err
        self.assertRegex(progress, r"compiled (\d+) of \1 kernels")
        lines = (self.root / "app.manifest").read_text().splitlines()
        (self.root / "a").write_bytes("\r\n\r\n".join(reversed(lines[2:])).encode())
        (self.root / "b").write_text("\n".join(lines[:2] * 2))
        self.passed(self.tool("build", "--target", targets, "a", "b", "-o", "again", KILN_CACHE_DIR="new"))
        self.assertEqual((self.root / "again").read_bytes(), self.bundle.read_bytes())

    def test_another_targets_code_never_runs(self) -> None:
        if not SIMULATOR:
            self.skipTest("built without CUDA")
        self.make("small", target="sm_90")
        self.assertEqual(self.subject("small", KILN_BUNDLE="app.bundle").count("bundle"), 0)
        refused = self.attempt("small", **DEPLOYED)
        self.failed(refused, "kiln-cache build app.bundle --target", "sm_90")
        self.passed(self.tool(*refused.err.split("`")[1].split()[1:]))
        self.from_bundle_alone(self.subject("small", **DEPLOYED))

    def test_another_releases_code_never_runs(self) -> None:
        self.make("small")
        for release, name in OLD_BUNDLES.items():
            self.bundle.write_bytes(Path(__file__).with_name(name).read_bytes())
            self.assertEqual(self.subject("preload", "small", KILN_BUNDLE="app.bundle").count("bundle"), 0)
            self.failed(self.tool("verify", "app.bundle"), f"from kiln {release}", status=1)
            refused = self.attempt("small", **DEPLOYED)
            self.failed(refused, f"from kiln {release}")
            self.passed(self.tool(*refused.err.split("`")[1].split()[1:]))
            self.from_bundle_alone(self.subject("small", **DEPLOYED))

    def test_an_old_manifest_serves_operations_whose_kernels_have_changed(self) -> None:
        # The one line that 0.2.0 wrote only for attention, and what reads a float16 result.
        lines = [f"softmax.masked({'table float32, ' * 6}number float32)", "copy(float16) -> float32"]
        (self.root / "attention.manifest").write_text("\n".join(lines))
        recorded = str(Path(__file__).with_name("0.2.0.manifest"))
        self.passed(self.tool("build", recorded, "attention.manifest", "-o", "app.bundle"))
        self.from_bundle_alone(self.subject("statistics", "attention", **DEPLOYED))

    def test_an_old_manifest_serves_sgd_and_adamw(self) -> None:
        lines = [f"{name}(table float64, table float32)" for name in ("sgd", "sgd.momentum", "adamw")]
        lines += [f"fill(number {dtype}) -> {dtype}" for dtype in ("float32", "float64")]
        (self.root / "app.manifest").write_text("\n".join(lines))
        self.passed(self.tool("build", "app.manifest", "-o", "app.bundle"))
        self.from_bundle_alone(self.subject("optimizers", **DEPLOYED))

    def test_one_clipped_and_scaled_step_serves_other_sizes_layouts_and_norms(self) -> None:
        self.make("clipped-step")
        self.from_bundle_alone(self.subject("other-clipped-step", **DEPLOYED))

    def test_a_damaged_bundle_is_refused(self) -> None:
        self.make("small")
        sound = self.bundle.read_bytes()
        self.assertIn("sound", self.passed(self.tool("verify", "app.bundle")).out)
        for damaged in (b"", b"text", sound[:-1], sound[:-9] + bytes([sound[-9] ^ 4]) + sound[-8:]):
            self.bundle.write_bytes(damaged)
            self.failed(self.attempt("small", **DEPLOYED), "KILN_BUNDLE", "app.bundle", "kiln-cache build")
            self.failed(self.tool("verify", "app.bundle"), "app.bundle", status=1)

    def test_a_build_that_fails_says_why_and_keeps_the_old_bundle(self) -> None:
        self.bundle.write_text("old")
        cases = [
            ("frobnicate(float32) -> float32", "host", "frobnicate"),
            ("add(float32) -> float32", "host", "add(float32)"),
            ("where.backward(float64, bool) -> float64 with 1, 1", "host", "remove the line"),
            ("add(float32", "host", "app.manifest:1"),
            ("", "host", "no operation"),
            (ADD, "native", "'native' is not a target"),
        ]
        for text, target, complaint in cases:
            (self.root / "app.manifest").write_text(text)
            self.failed(
                self.tool("build", "app.manifest", "-t", target, "-o", "app.bundle"), complaint, status=1
            )
        self.failed(
            self.tool("build", "app.manifest", "-o", "app.bundle", **NO_COMPILERS), "install g++", status=1
        )
        self.failed(self.tool("build", "app.manifest", "-o", "no/such"), "cannot write 'no/such'", status=1)
        self.subject("small", KILN_RECORD="app.manifest")
        self.failed(self.tool("build", "app.manifest", "-o", "app.manifest"), "is a manifest", status=1)
        self.assertEqual(self.bundle.read_text(), "old")


class Tool(Sandbox):
    def test_info_says_what_is_found_and_why_the_rest_is_not(self) -> None:
        self.subject("small")
        found = self.passed(self.tool("info")).out
        self.assertIn(str(self.cache), found)
        self.assertIn("2 kernels", found)
        self.assertRegex(found, r"C\+\+ compiler +/")
        missing = self.passed(self.tool("info", **NO_COMPILERS)).out
        self.assertRegex(missing, r"C\+\+ compiler +missing: .*install g\+\+")
        self.assertRegex(missing, r"NVRTC +missing: .*install")

    def test_list_and_show(self) -> None:
        self.subject("small")
        newest = self.passed(self.tool("list")).out.splitlines()[0]
        self.assertIn(ADD, newest)
        self.assertTrue(self.passed(self.tool("show", newest[:8])).out.startswith(f"// {ADD}"))
        self.failed(self.tool("show", "xyz"), "'xyz'", status=1)
        self.failed(self.tool("show", ""), "more digits", status=1)

    def test_verify_prune_and_clear_touch_only_kilns_entries(self) -> None:
        self.subject("small", "transposed")
        self.entries()[0].write_bytes(b"damaged")
        foreign = [self.cache / "notes.txt", self.entries()[1].parent / "notes.txt"]
        for path in foreign:
            path.write_text("mine")
        verified = self.tool("verify")
        self.assertEqual((verified.status, len(self.entries())), (1, 3))
        self.passed(self.tool("prune"))
        self.assertIn("2 entries, 0 damaged", self.passed(self.tool("verify")).out)
        self.passed(
            self.tool("prune", "--size", str(max(path.stat().st_size for path in self.entries()) + 4096))
        )
        self.assertEqual(len(self.entries()), 1)
        self.failed(self.tool("prune", "--size", "lots"), "'lots'", status=1)
        self.passed(self.tool("clear"))
        self.assertEqual({path for path in self.cache.rglob("*") if path.is_file()}, set(foreign))
