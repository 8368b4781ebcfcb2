"""Times ResNet-50's data-parallel step in kiln, in kiln without communication, and in PyTorch, in turns."""

import argparse
import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from compare import print_heading, print_row
from resnet50_compare import positive, sizes

HERE = Path(__file__).resolve().parent
TURN_SECONDS = 1.0
OURS, ALONE, PLAIN, TUNED = "kiln", "kiln without communication", "PyTorch", "PyTorch channels-last"


class Job:
    """The ranks of one mpirun. They are stopped between turns, or their waiting would disturb the others'."""

    def __init__(self, command: list[str], ranks: int) -> None:
        lines = (HERE.parent / "scripts/lib/local-mpi.env").read_text().splitlines()
        settings = dict(line.split("=", 1) for line in lines if not line.startswith("#"))
        self.ranks: list[int] = []
        self.launcher = subprocess.Popen(
            ["mpirun", "-n", str(ranks), "--bind-to", "none", *command],
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        processes, _, self.description = self.read_answer().partition(" | ")
        self.ranks = [int(word) for word in processes.split()]
        self.signal(signal.SIGSTOP)

    def signal(self, number: int) -> None:
        for rank in self.ranks:
            with suppress(ProcessLookupError):
                os.kill(rank, number)

    def read_answer(self) -> str:
        assert self.launcher.stdout
        line: str = self.launcher.stdout.readline()
        # mpirun's own complaints come this way too.
        if not line.startswith("= "):
            self.ranks = []
            sys.exit(f"{line}benchmark: a job of mpirun failed")
        return line[2:].strip()

    def ask(self, command: str) -> str:
        self.signal(signal.SIGCONT)
        print(command, file=self.launcher.stdin, flush=True)
        answer = self.read_answer()
        self.signal(signal.SIGSTOP)
        return answer

    def close(self) -> None:
        self.signal(signal.SIGCONT)
        try:
            # The end of its input ends a worker. PyTorch's can hang on exit, after its times are in.
            with suppress(subprocess.TimeoutExpired):
                self.launcher.communicate(timeout=10)
        finally:
            self.launcher.terminate()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worker", type=Path, help="the program built from resnet50_ddp_worker.cpp")
    parser.add_argument("--python", type=Path, default=sys.executable, help="has torchvision and safetensors")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--ranks", type=positive, default=2)
    parser.add_argument("--threads", type=positive, default=1, help="of each rank")
    parser.add_argument(
        "--batch", type=sizes, help="of each rank; by default 16,8,4,2,1, or 2 with --accuracy"
    )
    parser.add_argument(
        "--size", type=positive, help="the images' side; by default 224, or 96 with --accuracy"
    )
    parser.add_argument("--iterations", type=positive, default=20)
    parser.add_argument("--warmups", type=positive, default=5)
    parser.add_argument(
        "--accuracy", action="store_true", help="compare a few steps in float64, and time nothing"
    )
    parser.add_argument("--simulated", action="store_true", help="keep PyTorch on the CPU, and judge no time")
    arguments = parser.parse_args()
    for program in (arguments.worker, arguments.python):
        if not program.exists():
            parser.error(f"{program} does not exist")
    if not shutil.which("mpirun"):
        parser.error("there is no mpirun; install Open MPI")
    arguments.batch = arguments.batch or ([2] if arguments.accuracy else [16, 8, 4, 2, 1])
    arguments.size = arguments.size or (96 if arguments.accuracy else 224)
    return arguments


def start_jobs(
    stack: ExitStack, arguments: argparse.Namespace, batch: int, *styles: str
) -> tuple[Path, list[Job]]:
    """kiln's, which writes the weights and inputs into the folder, and then PyTorch's in each style."""
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    work = [str(word) for word in (arguments.threads, batch, arguments.size)]

    def start(*command: str) -> Job:
        return stack.enter_context(closing(Job(list(command), arguments.ranks)))

    ours = start(str(arguments.worker), folder, arguments.device, *work)
    peer = [str(arguments.python), "-B", str(HERE / "resnet50_ddp_peer.py"), folder]
    peer.append("cpu" if arguments.simulated else arguments.device)
    jobs = [ours, *(start(*peer, *work, style, ours.ask("tf32")) for style in styles)]
    if batch == arguments.batch[0]:
        print(f"{ours.description} against {jobs[1].description}")
    return Path(folder), jobs


def measure(arguments: argparse.Namespace, batch: int) -> dict[str, float]:
    """Each side's seconds for all its iterations."""
    with ExitStack() as stack:
        ours, plain, tuned = jobs = start_jobs(stack, arguments, batch, "plain", "tuned")[1]
        losses = [float(job.ask("loss")) for job in jobs]
        # TF32 has ten bits.
        tolerance = 1e-3 if arguments.device == "cpu" else 5e-2
        if not all(math.isclose(losses[0], loss, rel_tol=tolerance) for loss in losses):
            sys.exit(f"benchmark: the first losses disagree: {losses}")

        sides = {OURS: (ours, "time"), PLAIN: (plain, "time"), ALONE: (ours, "alone"), TUNED: (tuned, "time")}
        step = min(float(job.ask(f"time {arguments.warmups}")) for job in jobs) / arguments.warmups
        # In a turn of one step, ranks that do not communicate would still wait for each other at every step.
        turn = max(2, min(int(TURN_SECONDS / step), arguments.iterations // 5))
        totals = dict.fromkeys(sides, 0.0)
        for done in range(0, arguments.iterations, turn):
            for name, (job, command) in sides.items():
                totals[name] += float(job.ask(f"{command} {min(turn, arguments.iterations - done)}"))
    return totals


def compare_at(arguments: argparse.Namespace, batch: int) -> dict[str, float]:
    """Prints, and returns each side's milliseconds for a step."""
    count = arguments.iterations
    steps = {name: seconds * 1e3 / count for name, seconds in measure(arguments, batch).items()}
    shape = f"input_shape=[{batch}, 3, {arguments.size}, {arguments.size}]"
    print()
    for name in (OURS, PLAIN, TUNED, ALONE):
        step = steps[name]
        details = f"{shape}, {'' if name == ALONE else 'ddp, '}world size={arguments.ranks}"
        print(f"{name} resnet50 time: {step:.1f}ms (= {step * count:.1f}ms / {count}, {details})")
        if name in (PLAIN, TUNED):
            print(f"Relative speed: {step / steps[OURS]:.2f} (= {step:.1f}ms / {steps[OURS]:.1f}ms)")
    print(f"Cost of communication: {steps[OURS] / steps[ALONE]:.2f}x", flush=True)
    return steps


def print_summary(results: dict[int, dict[str, float]], arguments: argparse.Namespace) -> None:
    def verdict(aim: str, met: bool) -> str:
        return "" if arguments.simulated else f"{aim}: {'met' if met else 'MISSED'}"

    print_heading("batch a rank", OURS, PLAIN, "relative speed", "target", TUNED, "relative speed")
    for batch, steps in results.items():
        target = 1.25 if arguments.device == "cpu" else 1.85 if batch <= 2 else 1.35
        plain, tuned = (
            [f"{steps[name]:.1f}ms", f"{steps[name] / steps[OURS]:.2f}x"] for name in (PLAIN, TUNED)
        )
        judged = verdict(f"{target}x", steps[PLAIN] / steps[OURS] >= target)
        print_row(str(batch), f"{steps[OURS]:.1f}ms", *plain, judged, *tuned)

    print_heading("batch a rank", OURS, ALONE, "cost of communication", "target")
    for batch, steps in results.items():
        cost = steps[OURS] / steps[ALONE]
        judged = verdict("1.1x", cost <= 1.1) if batch == 8 and arguments.device == "cpu" else ""
        print_row(str(batch), f"{steps[OURS]:.1f}ms", f"{steps[ALONE]:.1f}ms", f"{cost:.2f}x", judged)


def main() -> None:
    arguments = parse_arguments()
    if not arguments.accuracy:
        print_summary({batch: compare_at(arguments, batch) for batch in arguments.batch}, arguments)
        return
    from resnet50_ddp_accuracy import judge_rehearsal

    verdicts = []
    for batch in arguments.batch:
        with ExitStack() as stack:
            folder, jobs = start_jobs(stack, arguments, batch, "float64")
            for job in jobs:
                job.ask("rehearse")
            verdicts.append(judge_rehearsal(folder, arguments.ranks))
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
