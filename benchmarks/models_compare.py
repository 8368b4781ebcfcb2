"""Measures exported models against PyTorch eager and ONNX Runtime: speed, accuracy and overheads."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import patch

import models_subjects as subjects
import torch
import transformers
from chart import draw_chart
from compare import print_heading, print_row, times_and_ratio
from safetensors.torch import load_file, save_file
from workers import Worker, in_turns

Inputs = dict[str, torch.Tensor]

ONNX_WORKER = Path(__file__).with_name("onnx_worker.py")
SENTENCES = [
    "The kiln was still warm when she came to open it the next morning.",
    "Please reset my password, I cannot log in.",
    "Quarterly revenue rose by 4.2%, although margins in Zürich narrowed.",
    "Why?",
]


def tokens(batch: int, length: int) -> Inputs:
    ids = torch.randint(1000, 30000, (batch, length))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


class Comparison:
    def __init__(self, build: Path, threads: int, samples: int) -> None:
        self.build, self.threads, self.samples = build, str(threads), samples
        self.folder = build / "models"
        self.folder.mkdir(exist_ok=True)
        self.inputs = self.folder / "inputs.safetensors"

    def stage(self, name: str, inputs: Inputs) -> Path:
        save_file(inputs, self.inputs)
        return subjects.exported(name, inputs, self.folder)

    def command(self, verb: str, model: Path, *more: str | Path) -> list[str | Path]:
        settings = ["--device", "cpu", "--threads", self.threads]
        return [self.build / "src/cli/kiln-model", verb, model, self.inputs, *settings, *more]

    def both_outputs(self, name: str, inputs: Inputs) -> tuple[torch.Tensor, torch.Tensor]:
        saved = self.folder / "outputs.safetensors"
        subprocess.run(self.command("run", self.stage(name, inputs), "-o", saved), check=True)
        with torch.no_grad():
            theirs = subjects.make(name)(**inputs)
        if name == "minilm":
            return load_file(saved)["last_hidden_state"], theirs.last_hidden_state
        return load_file(saved)["output"], theirs

    def our_worker(self, model: Path) -> Worker:
        return Worker(self.build / "benchmarks/model_worker", [self.threads, str(model), str(self.inputs)])

    def speed(self, only: str, chart: Path | None) -> None:
        image = {"x": torch.randn(1, 3, 224, 224)}
        cases = [(f"MiniLM {b}x{n}", "minilm", tokens(b, n)) for b, n in ((1, 16), (1, 128), (16, 128))]
        cases += [
            ("ResNet-50", "resnet50", image),
            ("MobileNetV2", "mobilenetv2_100", image),
            ("ViT-S/16", "vit_small_patch16_224", image),
        ]
        print_heading("model", "kiln", "PyTorch", "ratio", "ONNX Runtime", "ratio")
        seconds = {}
        for title, name, inputs in (case for case in cases if only in case[0]):
            got, want = self.both_outputs(name, inputs)
            if not (got - want).norm() <= 1e-4 * want.norm():
                sys.exit(f"benchmark: the libraries disagree on {title}")
            peer = ["-B", subjects.__file__, self.threads, name, str(self.inputs)]
            onnx = subjects.as_onnx(name, inputs, self.folder)
            saved = self.folder / "outputs.safetensors"
            runtime = ["-B", str(ONNX_WORKER), self.threads, str(onnx), str(self.inputs), str(saved)]
            with (
                closing(self.our_worker(self.stage(name, inputs))) as ours,
                closing(Worker(Path(sys.executable), peer)) as theirs,
                closing(Worker(Path(sys.executable), runtime)) as other,
            ):
                if not (load_file(saved)["output"] - want).norm() <= 1e-4 * want.norm():
                    sys.exit(f"benchmark: ONNX Runtime disagrees on {title}")
                timers = [each.seconds_each for each in (ours, theirs, other)]
                a, b, c = in_turns([*timers], self.samples)
            print_row(title, *times_and_ratio(a, b), *times_and_ratio(a, c)[1:])
            seconds[title] = {"kiln": a, "PyTorch": b, "ONNX Runtime": c}
        if not seconds:
            sys.exit(f"benchmark: no model's title contains '{only}'")
        means = [
            statistics.geometric_mean(times[side] / times["kiln"] for times in seconds.values())
            for side in ("PyTorch", "ONNX Runtime")
        ]
        print_row("geometric mean", "", "", f"{means[0]:.2f}x", "", f"{means[1]:.2f}x")
        if chart:
            chart.write_text(draw_chart(f"Exported models, float32, {ours.description}", seconds, "PyTorch"))

    def new_length(self) -> None:
        with closing(self.our_worker(self.stage("minilm", tokens(1, 64)))) as worker:
            # The first few lengths meet kernels that the others then share.
            extra = [float(worker.ask(f"first {length}")) for length in range(8, 48)][10:]
        milliseconds = statistics.median(extra) * 1e3
        print(f"MiniLM's first call at a new length takes {milliseconds:.1f} ms more than the next.")

    def accuracy(self) -> None:
        tokenizer = transformers.AutoTokenizer.from_pretrained(subjects.MINILM)
        encoded = tokenizer(SENTENCES, padding=True, return_tensors="pt")
        inputs = {key: encoded[key] for key in ("input_ids", "attention_mask")}
        mask = inputs["attention_mask"].unsqueeze(-1)
        ours, theirs = (
            (states * mask).sum(1) / mask.sum(1) for states in self.both_outputs("minilm", inputs)
        )
        gap = (ours - theirs).abs().max()
        print(f"MiniLM's embeddings of {len(SENTENCES)} sentences differ by at most {gap:.1e}.")

    def node_cost(self) -> None:
        def seconds(worker: Worker, verb: str, count: int) -> float:
            return float(worker.ask(f"{verb} {count}")) / count

        model = self.stage("chain", {"x": torch.randn(2, 4, 4)})
        # A schedule would leave few nodes to time.
        with patch.dict(os.environ, KILN_SCHEDULE="0"), closing(self.our_worker(model)) as worker:
            timers = [partial(seconds, worker, verb) for verb in ("time", "direct")]
            node, call = (each / subjects.CHAIN_NODES * 1e9 for each in in_turns([*timers], self.samples))
        print(f"A node takes {node:.0f} ns, which is {node - call:.0f} ns more than the same call from C++.")

    def start(self) -> None:
        model = self.stage("minilm", tokens(1, 16))
        times = []
        for _ in range(self.samples + 1):
            begun = time.perf_counter()
            subprocess.run(self.command("run", model), check=True, stdout=subprocess.DEVNULL)
            times.append(time.perf_counter() - begun)
        report = subprocess.check_output(self.command("speed", model, "--iterations", "1"), text=True)
        peak = float(re.findall(r"peak memory: ([\d.]+) MB", report)[0])
        print(
            f"A process that prints MiniLM's first result takes {statistics.median(times[1:]) * 1e3:.0f} ms. "
            f"Its peak memory is {peak:.0f} MB, {peak * 1e6 / model.stat().st_size:.2f} times the file."
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark models", description=__doc__)
    parser.add_argument("worker", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--only", default="", help="time only the models whose titles contain this")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--samples", type=int, default=9)
    parser.add_argument("--chart", type=Path, help="also write the speeds to this file, as SVG")
    arguments = parser.parse_args()
    comparison = Comparison(arguments.worker.parents[1], arguments.threads, arguments.samples)
    comparison.speed(arguments.only, arguments.chart)
    if not arguments.only:
        print()
        comparison.accuracy()
        comparison.new_length()
        comparison.node_cost()
        comparison.start()


if __name__ == "__main__":
    main()
