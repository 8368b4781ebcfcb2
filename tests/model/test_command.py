"""test_command.py KILN_MODEL: the command as a user runs it, on sound, foreign and damaged files."""

import json
import os
import random
import resource
import struct
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path

DATA = Path(__file__).parent / "data"
GRAPH = "models/model.json"
WEIGHTS = "data/weights/model_weights_config.json"
ADVICE = "torch.export.save(torch.export.export("


def cap_memory():
    # ASan reserves terabytes of addresses.
    if os.environ.get("KILN_TEST_SANITIZED") != "true":
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


def npy(values):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({len(values)},), }}".ljust(117) + "\n"
    return b"\x93NUMPY\1\0" + struct.pack(f"<H118s{len(values)}f", 118, header.encode(), *values)


def entries_of(name):
    with zipfile.ZipFile(DATA / f"{name}.pt2") as archive:
        return {entry.split("/", 1)[1]: archive.read(entry) for entry in archive.namelist()}


class CommandTest(unittest.TestCase):
    def setUp(self):
        temporary = tempfile.TemporaryDirectory(prefix="kiln's test ")
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name)
        self.x = self.write("x.npy", npy([2, 2, 2, 2]))

    def write(self, name, data):
        (self.folder / name).write_bytes(data)
        return self.folder / name

    def zipped(self, entries, method=zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(self.folder / "model.pt2", "w", method, compresslevel=1) as archive:
            for name, data in entries.items():
                archive.writestr(f"top/{name}", data)
        return self.folder / "model.pt2"

    def edited(self, entry, edit, name="halves"):
        entries = entries_of(name)
        tree = json.loads(entries[entry])
        edit(tree)
        return self.zipped(entries | {entry: json.dumps(tree)})

    def command(self, *arguments, capped=False):
        limit = cap_memory if capped else None
        done = subprocess.run([PROGRAM, *arguments], capture_output=True, preexec_fn=limit, timeout=120)
        return done.returncode, (done.stdout + done.stderr).decode(errors="replace")

    def expect(self, status, arguments, *words, capped=False):
        actual, text = self.command(*arguments, capped=capped)
        self.assertEqual(actual, status, text)
        for word in words:
            self.assertIn(word, text)

    def expect_refusal(self, path, *words):
        self.expect(1, ["run", path, self.x], *words, capped=True)

    def test_info_lists_the_model_and_fails_if_kiln_lacks_something(self):
        listed = ["ids: int64 [s", "logits: float32 [s", "block.qkv.weight: float32 [24, 8]", "aten.linear"]
        self.expect(0, ["info", DATA / "text.pt2"], "eval mode", *listed)
        self.expect(1, ["info", DATA / "lacking.pt2"], "lacks", "aten.linalg_inv", "aten.fft_fft")

    def test_run_prints_or_saves_and_speed_reports(self):
        model, values = DATA / "halves.pt2", "[ 4.,  7., 10., 13.]"
        self.expect(0, ["run", model, f"x={self.x}", "--threads", "1"], "output: float32 [4]", values)
        with zipfile.ZipFile(self.folder / "inputs.npz", "w") as archive:
            archive.write(self.x, "x.npy")
        self.expect(0, ["run", model, self.folder / "inputs.npz", "-o", self.folder / "y.npy"])
        self.assertEqual(struct.unpack("<4f", (self.folder / "y.npy").read_bytes()[-16:]), (4, 7, 10, 13))
        self.expect(0, ["run", model, self.x, "--dtype", "float64"], "float64", values)
        self.expect(0, ["speed", model, self.x, "--iterations", "7"], "7 calls", "median: ", "peak memory")
        self.expect(1, ["run", model, f"y={self.x}"], "'y' is unknown", "takes 'x'")
        self.expect(1, ["run", model, self.x, "-o", self.folder / "y.txt"], ".safetensors")

    def test_a_profile_and_a_trace_account_for_each_step(self):
        speed = ["speed", DATA / "halves.pt2", self.x, "--iterations", "3"]
        status, text = self.command(*speed, "--profile", "--trace", self.folder / "trace.json")
        self.assertEqual(status, 0, text)
        rows = [
            line.split()
            for line in text.split("kernel and operands\n")[1].split("in all")[0].splitlines()[:-1]
        ]
        self.assertAlmostEqual(sum(float(row[1].rstrip("%")) for row in rows), 100, delta=0.5)
        self.assertIn("mul + add: float32[4], float32[4], float32[4] -> float32[4]", text)

        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        self.assertEqual([event["name"] for event in events], ["call", "mul + add"] * 3)
        for call, step in zip(events[::2], events[1::2], strict=True):
            self.assertLessEqual(call["ts"], step["ts"])
            self.assertLessEqual(step["ts"] + step["dur"], call["ts"] + call["dur"])
            self.assertEqual(step["args"]["bytes"], 4 * 16)
        self.expect(1, [*speed, "--trace", self.folder / "none/trace.json"], "cannot write the trace")

    def test_a_file_that_was_zipped_again_gives_the_same_answer(self):
        for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            entries = {"models/._model.json": b"\0\5", "data/": b""} | entries_of("halves")
            self.expect(0, ["run", self.zipped(entries, method), self.x], "[ 4.,  7., 10., 13.]")

    def test_a_file_of_another_kind_is_named_with_the_line_that_makes_the_right_one(self):
        kinds = {
            "TorchScript": {"data.pkl": b"", "constants.pkl": b"", "code/__torch__.py": b""},
            "pickle from torch.save": {"data.pkl": b"", "data/0": b""},
            "AOTInductor": {"archive_format": b"pt2", "data/aotinductor/model/model.so": b""},
        }
        for kind, entries in kinds.items():
            self.expect_refusal(self.zipped(entries), kind, ADVICE)
        self.expect_refusal(self.write("m.onnx", b"\x08\x0a\x12\x07pytorch\x1a\x042.13"), "ONNX", ADVICE)
        self.expect_refusal(
            self.write("m.pt", b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19."), "pickle", ADVICE
        )
        newer = self.edited(GRAPH, lambda tree: tree["schema_version"].update(major=9))
        self.expect_refusal(newer, "version 9.", "newer", ADVICE)

    def test_damage_is_refused(self):
        whole = (DATA / "halves.pt2").read_bytes()
        for length in (0, 3, 200, len(whole) - 10):
            self.expect_refusal(self.write("cut.pt2", whole[:length]), "cut.pt2")
        flipped = whole.replace(struct.pack("<2f", 6, 7), struct.pack("<2f", 6, 8))
        self.expect_refusal(self.write("flipped.pt2", flipped), "checksum")
        self.expect_refusal(self.zipped(entries_of("halves") | {GRAPH: b'{"a": '}), "breaks off")

    def test_a_tensor_that_reaches_past_its_bytes_or_is_a_pickle_is_refused(self):
        for change in ({"storage_offset": {"as_int": 5}}, {"strides": [{"as_int": 2**62}]}):
            path = self.edited(
                WEIGHTS, lambda tree, c=change: tree["config"]["second"]["tensor_meta"].update(c)
            )
            self.expect_refusal(path, "'second'", "reaches past its bytes")
        path = self.edited(WEIGHTS, lambda tree: tree["config"]["first"].update(use_pickle=True))
        self.expect_refusal(path, "'first'", "pickle")

    def test_input_past_the_limits_is_refused_within_a_memory_cap(self):
        entries = entries_of("halves")
        self.expect_refusal(self.zipped(entries | {GRAPH: b"[" * 1000}), "200 levels")
        self.expect_refusal(self.zipped(entries | {GRAPH: b"[" + b"[]," * 3_000_000}), "4 million values")
        self.expect_refusal(self.zipped(entries | {GRAPH: b" " * (129 << 20)}), "128 MiB")
        path = self.zipped(entries | {"zeros": b"0" * 1234})
        claimed = path.read_bytes().replace(struct.pack("<I", 1234), struct.pack("<I", 2**31))
        self.expect_refusal(self.write("bomb.pt2", claimed), "would unpack to 2147483648 bytes")

    def test_a_guard_is_parsed_and_never_run(self):
        size = "L['x'].size()[0]"
        holding = f"not {size} // -3 != -2 and (-{size}) % 3 == 2"
        holding += f" and max(1, {size} ** 2, 3) == (16 if 1 else 1 // 0)"
        self.expect(0, ["run", self.edited(GRAPH, lambda tree: tree.update(guards_code=[holding])), self.x])
        refusals = {
            f"{size} / 8 > 0.5": "exported for inputs where",
            "__import__('os').system('true')": "cannot be read",
            "L['y'].size()[0] > 0": "cannot be read",
            "(" * 300 + "1" + ")" * 300: "nested",
            "1" + " + 1" * 300: "nested",
            f"{size} ** 99 > 0": "overflow",
        }
        for guard, words in refusals.items():
            self.expect_refusal(self.edited(GRAPH, lambda tree, g=guard: tree.update(guards_code=[g])), words)

    def test_any_change_to_the_graph_ends_in_an_answer_or_an_error(self):
        def places(tree):
            keys = tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
            for key in keys:
                yield tree, key
                yield from places(tree[key])

        def spoil(tree):
            parent, key = chance.choice(list(places(tree)))
            parent[key] = chance.choice([None, -1, 2**63, 1.5, "x", [], {}, {"as_int": 3}, True])

        chance = random.Random(1)
        for _ in range(60):
            status, text = self.command("run", self.edited(GRAPH, spoil), self.x)
            self.assertIn(status, (0, 1), text)
            self.assertNotIn("json.exception", text)

    def test_damage_is_found_in_weights_large_enough_for_other_threads_to_verify(self):
        entries = entries_of("halves")
        name = max((name for name in entries if "/weight_" in name), key=lambda name: len(entries[name]))
        weights = entries.pop(name) + bytes(1 << 20) + b"the end"
        path = self.zipped(entries, zipfile.ZIP_STORED)
        with zipfile.ZipFile(path, "a") as archive:
            entry = zipfile.ZipInfo(f"top/{name}")
            padding = -(archive.start_dir + 34 + len(entry.filename)) % 64
            entry.extra = struct.pack("<HH", 0x4246, padding) + bytes(padding)
            archive.writestr(entry, weights)
        self.expect(0, ["run", path, self.x], "13.")
        path.write_bytes(path.read_bytes().replace(b"the end", b"the End"))
        self.expect(1, ["run", path, self.x], "checksum")


if __name__ == "__main__":
    PROGRAM = sys.argv.pop(1)
    unittest.main()
