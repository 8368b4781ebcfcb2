"""Checks and times MiniLM and a GPT's training step on a GPU, beside PyTorch eager and its CUDA graphs."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import gpt_peer
import torch
from compare import duration, print_heading, print_row
from cuda_graphs import graphed
from safetensors.torch import save_file
from schedules_encoder import Encoder, Shape
from workers import Worker, in_turns

# On an H100, against eager and against CUDA graphs.
TARGETS = (3.0, 1.3)
TOLERANCE = 1e-3
TINY = Shape(layers=1, width=32, heads=2, hidden=32, vocabulary=64, positions=8)

Step = Callable[[], torch.Tensor]


def timer_of(step: Callable[[], object]) -> Callable[[int], float]:
    def seconds_each(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            step()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    return seconds_each


class Comparison:
    def __init__(self, program: Path, folder: Path, is_simulated: bool) -> None:
        self.program, self.folder, self.is_simulated = program, folder, is_simulated
        self.device = "cpu" if is_simulated else "cuda"

    def worker(self, subject: str, tensors: dict[str, torch.Tensor]) -> Worker:
        file = self.folder / "tensors.safetensors"
        save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, file)
        return Worker(self.program, [subject, str(file)])

    def report(self, title: str, error: float, worker: Worker, eager: Step, to_capture: Step) -> None:
        if not error <= TOLERANCE:
            sys.exit(f"benchmark: {title} differs from PyTorch's by {error:.1e}")
        if self.is_simulated:
            ours, *theirs = worker.seconds_each(1), timer_of(eager)(1)
        else:
            ours, *theirs = in_turns([worker.seconds_each, timer_of(eager), timer_of(graphed(to_capture))], 5)
        cells = [
            f"{duration(each)} | {each / ours:.2f}x{'' if each / ours >= target else ', missed'}"
            for each, target in zip(theirs, TARGETS, strict=False)
        ]
        print_row(title, duration(ours), *cells, *[" | "] * (len(TARGETS) - len(cells)), f"{error:.1e}")

    def minilm(self) -> None:
        shape, sizes = (TINY, [(2, 5)]) if self.is_simulated else (Shape(), [(1, 16), (1, 128), (16, 128)])
        encoder = Encoder(shape).eval()
        example = (torch.ones(2, 3, dtype=torch.int64), torch.ones(2, 3, dtype=torch.int64))
        varying = {0: torch.export.Dim.AUTO, 1: torch.export.Dim.AUTO}
        model = self.folder / "encoder.pt2"
        torch.export.save(torch.export.export(encoder, example, dynamic_shapes=(varying, varying)), model)
        encoder.to(self.device)
        for size in sizes:
            self.encode(encoder, model, torch.randint(shape.vocabulary, size, device=self.device))

    def encode(self, encoder: Encoder, model: Path, ids: torch.Tensor) -> None:
        mask = torch.ones_like(ids)

        def step() -> torch.Tensor:
            return encoder(ids, mask)

        with (
            torch.no_grad(),
            closing(self.worker(str(model), {"ids": ids, "mask": mask, "expected": step()})) as worker,
        ):
            # From its second call on, a model replays a CUDA graph.
            error = float(worker.ask("check 2"))
            self.report(f"MiniLM's shape, {ids.size(0)}x{ids.size(1)}", error, worker, step, step)

    def trainer(self, batch: dict[str, torch.Tensor], capturable: bool) -> tuple[gpt_peer.Model, Step]:
        model = gpt_peer.Model().to(self.device)
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True, capturable=capturable)

        def step() -> torch.Tensor:
            loss = model(**batch)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return loss.detach()

        return model, step

    def gpt(self) -> None:
        size = (1, 4) if self.is_simulated else (16, gpt_peer.CONTEXT)
        batch = {
            name: torch.randint(gpt_peer.VOCABULARY, size, device=self.device)
            for name in ("inputs", "targets")
        }
        model, step = self.trainer(batch, False)
        with closing(self.worker("gpt", model.state_dict() | batch)) as worker:
            # The second loss depends on the first step's gradients.
            step()
            error = abs(float(worker.ask("check 2")) / float(step()) - 1)
            _, to_capture = self.trainer(batch, not self.is_simulated)
            self.report("GPT, a captured training step", error, worker, step, to_capture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worker", type=Path, help="the program built from schedules_worker.cpp")
    parser.add_argument("--simulated", action="store_true", help="tiny inputs, with PyTorch on the CPU")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    print(f"In float32. The targets on an H100 are {TARGETS[0]:g}x eager and {TARGETS[1]:g}x CUDA graphs.")
    print_heading("work", "kiln", "PyTorch eager", "ratio", "PyTorch's CUDA graph", "ratio", "error")
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(arguments.worker, Path(folder), arguments.simulated)
        comparison.minilm()
        comparison.gpt()


if __name__ == "__main__":
    main()
