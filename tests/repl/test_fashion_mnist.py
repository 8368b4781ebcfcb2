"""The Fashion-MNIST example, on a few pictures made here."""

import re

from fashion_data import SIDE, idx, write_data
from harness import ProgramTest, run

PROGRAM = "fashion_mnist/fashion_mnist"
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


class FashionMnist(ProgramTest):
    def setUp(self) -> None:
        self.data = self.folder()
        self.checkpoint = self.data / "run.safetensors"
        write_data(self.data)

    def train(self, *arguments: str) -> tuple[int, str, str]:
        return run(PROGRAM, "--data", self.data, "--checkpoint", self.checkpoint, "--batch", "8", *arguments)

    def refusal(self, *arguments: str) -> str:
        status, _, diagnostics = self.train(*arguments)
        self.assertEqual(status, 1, diagnostics)
        return diagnostics

    def test_it_learns_and_resumes(self) -> None:
        status, output, diagnostics = self.train("--epochs", "1")
        self.assertEqual(status, 0, diagnostics)
        self.assertIn("epoch 1/1 [", diagnostics)
        first_loss = float(re.findall(r"loss (\S+)", output)[0])

        _, output, _ = self.train("--epochs", "6")
        self.assertIn("after epoch 1", output)
        self.assertEqual(re.findall(r"^epoch (\d)/6", output, re.MULTILINE), list("23456"))
        self.assertLess(float(re.findall(r"loss (\S+)", output)[0]), first_loss / 2)
        self.assertEqual(re.findall(r"accuracy (\S+)", output)[-1], "100.00%")

        trained = self.checkpoint.read_bytes()
        self.assertRegex(self.train("--epochs", "6")[1], "nothing is left to train.*\ntest accuracy 100.00%")
        self.assertIn("lower --lr", self.refusal("--epochs", "7", "--lr", "1e30"))
        self.assertEqual(self.checkpoint.read_bytes(), trained)

    def test_a_damaged_checkpoint_stays_until_a_restart(self) -> None:
        self.checkpoint.write_bytes(b"my notes")
        self.assertRegex(self.refusal(), r"(?s)run\.safetensors.*--restart")
        self.assertEqual(self.checkpoint.read_bytes(), b"my notes")
        self.assertEqual(self.train("--restart", "--epochs", "1")[0], 0)

    def test_missing_and_damaged_data_is_named(self) -> None:
        whole = (self.data / f"{IMAGES}.gz").read_bytes()
        cases = [
            (IMAGES, whole[: len(whole) // 2], "cut short"),
            (IMAGES, whole[:-8] + bytes(4) + whole[-4:], "compressed data is wrong"),
            (IMAGES, b"", "ends inside its header"),
            (IMAGES, b"<html>Not found</html>", "does not start as an IDX file"),
            (IMAGES, idx([1, 32, 32], bytes(32 * 32)), "shape [32, 32]"),
            (IMAGES, idx([0, SIDE, SIDE], b""), "is empty"),
            (IMAGES, idx([2**32 - 1, SIDE, SIDE], bytes(100)), "holds fewer"),
            (LABELS, idx([44], bytes(45)), "holds more"),
            (LABELS, idx([43], bytes(43)), "43 labels for 44 images"),
            (LABELS, idx([44], bytes(43) + b"\x0a"), "label 10"),
        ]
        for name, contents, words in cases:
            with self.subTest(words):
                file = self.data / f"{name}.gz"
                good = file.read_bytes()
                file.write_bytes(contents)
                diagnostics = self.refusal()
                file.write_bytes(good)
                self.assertIn(f"{name}.gz' is damaged", diagnostics)
                self.assertIn(words, diagnostics)
        (self.data / f"{LABELS}.gz").unlink()
        self.assertRegex(self.refusal(), f"cannot open .*{LABELS}.*dataset-fashion-mnist")
        self.assertFalse(self.checkpoint.exists())
