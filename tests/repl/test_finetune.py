"""The fine-tuning example's program, on tiny models."""

import math
import re
import shutil
import signal
import subprocess

from finetune_data import MODELS, points, read_tensors, write_folder, write_tensors
from harness import ProgramTest, program, run

PROGRAM = "finetune/kiln-finetune"
STOPPED = 75


class Finetune(ProgramTest):
    def setUp(self) -> None:
        self.data = self.folder()
        self.checkpoint = self.data / "checkpoint.safetensors"
        self.weights = self.data / "tuned.safetensors"
        write_folder(self.data)

    def train(self, *arguments, expected=0):
        status, output, diagnostics = run(PROGRAM, self.data, *arguments)
        self.assertEqual(status, expected, output + diagnostics)
        return output if expected in (0, STOPPED) else diagnostics

    def refusal(self, *arguments):
        return self.train(*arguments, expected=1)

    def test_it_learns_and_reports_the_score_of_the_weights_that_it_saves(self) -> None:
        scores = re.findall(r"held-out loss (\S+), accuracy (\S+)%", self.train())
        self.assertEqual(len(scores), 7)
        self.assertLess(float(scores[0][1]), 60)
        self.assertEqual(scores[-1][1], "100.00")

        state = read_tensors(self.weights)
        self.assertEqual(state.pop("1.num_batches_tracked"), [30])
        self.assertEqual(len(state), 6)
        losses = []
        for point, label in zip(*points(21, seed=1).values(), strict=True):
            logits = []
            for i in range(4):
                y = state["0.bias"][i] + sum(state["0.weight"][3 * i + j] * point[j] for j in range(3))
                y = (y - state["1.running_mean"][i]) / math.sqrt(state["1.running_var"][i] + 1e-5)
                logits.append(y * state["1.weight"][i] + state["1.bias"][i])
            losses.append(math.log(sum(map(math.exp, logits))) - logits[label])
        self.assertAlmostEqual(float(scores[-1][0]), sum(losses) / len(losses), delta=1e-4)

        self.weights.unlink()
        self.assertIn("nothing is left to train", self.train())
        self.assertEqual(read_tensors(self.weights)["0.weight"], state["0.weight"])

    def check_resuming(self, *arguments):
        epochs = re.findall("^epoch.*", self.train(*arguments), re.MULTILINE)
        whole = self.weights.read_bytes()
        self.weights.unlink()
        # In the middle of an epoch, and at the end of one.
        output = self.train(*arguments, "--restart", "--stop-after", "7", expected=STOPPED)
        output += self.train(*arguments, "--stop-after", "8", expected=STOPPED)
        self.assertFalse(self.weights.exists())
        output += self.train(*arguments)
        self.assertEqual(re.findall(r"resuming .* after step (\d+)", output), ["7", "15"])
        self.assertEqual(re.findall("^epoch.*", output, re.MULTILINE), epochs)
        self.assertEqual(self.weights.read_bytes(), whole)
        self.assertIn("accuracy 100.00%", epochs[-1])
        return whole

    def test_a_run_that_was_stopped_ends_with_the_same_bits(self) -> None:
        plain = self.check_resuming()
        self.checkpoint.unlink()
        # Its first steps overflow, so the scaler's state matters.
        self.assertNotEqual(self.check_resuming("--autocast", "float16"), plain)

    def test_signals_lose_nothing_and_a_kill_leaves_a_checkpoint(self) -> None:
        endless = ["--epochs", "1000000"]
        steps = 0
        for number in [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGKILL]:
            is_kill = number == signal.SIGKILL
            command = [program(PROGRAM), self.data, *endless, "--save-every", "0" if is_kill else "1000"]
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
            ) as job:
                next(line for line in job.stdout if line.startswith("epoch"))
                job.send_signal(number)
                output = job.stdout.read()
            self.assertEqual(job.returncode, -number if is_kill else STOPPED)
            [saved] = read_tensors(self.checkpoint)["extra.step"]
            self.assertGreater(saved, steps)
            steps = saved
            if not is_kill:
                self.assertIn(f"stopped after step {steps} ", output)

        self.train(*endless, "--stop-after", "1", expected=STOPPED)
        resumed = read_tensors(self.checkpoint)
        self.train(*endless, "--restart", "--stop-after", str(steps + 1), expected=STOPPED)
        self.assertEqual(read_tensors(self.checkpoint), resumed)

    def test_the_checkpoint_of_another_run_is_refused_and_kept(self) -> None:
        self.train("--stop-after", "2", expected=STOPPED)
        saved = self.checkpoint.read_bytes()
        changes = {"--lr": "0.2", "--batch": "8", "--epochs": "7", "--seed": "1", "--autocast": "float16"}
        for option, value in (changes | {"--clip": "2", "--warmup": "0", "--weight-decay": "0"}).items():
            self.assertRegex(self.refusal(option, value), f"(?s)this one has {option} {value}\n.*--restart")
        write_tensors(self.data / "train.safetensors", points(43, seed=2))
        self.assertIn("its run had a train.safetensors", self.refusal())
        write_folder(self.data, trained="eval.pt2")
        self.assertIn("its run had a train.pt2", self.refusal())
        self.assertEqual(self.checkpoint.read_bytes(), saved)
        self.checkpoint.write_bytes(b"my notes")
        self.assertRegex(self.refusal(), r"(?s)cannot resume from .*checkpoint\.safetensors.*--restart")
        self.assertEqual(self.checkpoint.read_bytes(), b"my notes")

    def test_bad_data_is_named(self) -> None:
        good = points(8)
        cases = [
            (good | {"labels": [0] * 7 + [4]}, "the label 4 in row 7, but the model's classes are 0 to 3"),
            (good | {"labels": [-100] + [0] * 7}, "the label -100 in row 0"),
            (good | {"labels": [0.5] * 8}, "needs labels: int64 [examples], but has float32 [8]"),
            (good | {"labels": [0] * 7}, "7 labels for 8 rows of input"),
            (good | {"labels": []}, "holds no examples"),
            (good | {"input": [[0.5, 0.5]] * 8}, "but has float32 [8, 2]"),
            ({"x": good["input"], "labels": good["labels"]}, "lacks the tensor input: float32"),
        ]
        for tensors, words in cases:
            with self.subTest(words):
                write_tensors(self.data / "train.safetensors", tensors)
                self.assertRegex(self.refusal(), r"train\.safetensors.*" + re.escape(words))
        self.assertFalse(self.checkpoint.exists())
        write_tensors(self.data / "train.safetensors", good | {"input": [[math.nan] * 3] * 8})
        self.assertIn("NaN or infinity in the data", self.refusal())
        self.assertFalse(self.weights.exists())

    def test_bad_models_and_settings_are_named(self) -> None:
        self.assertIn("must end in .safetensors", self.refusal("--output", self.data / "tuned.pt"))
        self.assertIn("would overwrite", self.refusal("--output", self.data / "eval.safetensors"))
        self.assertIn("would overwrite", self.refusal("--output", self.checkpoint))
        self.assertIn("--lr", self.train("--lr", "nan", expected=105))
        self.assertIn("lower --lr", self.refusal("--lr", "1e30"))
        shutil.copy(MODELS / "training.pt2", self.data / "eval.pt2")
        self.assertRegex(self.refusal(), "eval.pt2.* training mode")
        (self.data / "settings.toml").write_text("rate = 0.1\n")
        self.assertRegex(self.refusal(), "settings.toml.*rate")

    def test_padding_that_a_whole_batch_has_is_never_read(self) -> None:
        def train(width, padding):
            # Only a text's last token tells its class. No text is longer than 16, and the model has 8 tokens.
            lengths = [1 + 5 * row % 16 for row in range(24)]
            rows = [[1] * (length - 1) + [2 + row % 2] for row, length in enumerate(lengths)]
            tensors = {
                "input_ids": [(row + [0] * 16)[:16] + [padding] * (width - 16) for row in rows],
                "attention_mask": [[1] * length + [0] * (width - length) for length in lengths],
                "labels": [row % 2 for row in range(24)],
            }
            for part in ("train", "eval"):
                shutil.copy(MODELS / "bag.pt2", self.data / f"{part}.pt2")
                write_tensors(self.data / f"{part}.safetensors", tensors)
            self.assertIn("accuracy 100.00%\nsaved", self.train("--restart", "--batch", "2"))
            return self.weights.read_bytes()

        self.assertEqual(train(40, padding=999), train(16, padding=0))
