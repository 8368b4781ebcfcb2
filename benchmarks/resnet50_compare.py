"""Times ResNet-50's training step, or inference, in kiln and in PyTorch, in turns."""

import argparse
import math
import os
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from chart import draw_chart
from compare import print_heading, print_row
from workers import Worker

# Long enough that waking a stopped process is lost in it.
TURN_SECONDS = 0.2

# The arguments that tell the sides apart.
OURS = {"kiln": ["eager"], "kiln graph": ["graph"]}
PEERS = {
    "PyTorch": ["eager", "plain"],
    "PyTorch channels-last": ["eager", "tuned"],
    "PyTorch graph": ["graph", "plain"],
    "PyTorch channels-last graph": ["graph", "tuned"],
}


@dataclass
class Side:
    name: str
    worker: Worker
    idle_bytes: int = 0
    peak_bytes: int = 0
    times: list[float] = field(default_factory=list)
    # The mean of a training step, or the median of a request.
    seconds: float = 0

    def numbers(self, command: str) -> list[float]:
        return [float(word) for word in self.worker.ask(command).split()]

    def resident_bytes(self, measure: str) -> int:
        status = Path(f"/proc/{self.worker.process.pid}/status").read_text()
        return int(status.split(f"{measure}:")[1].split()[0]) * 1024

    def forget_peak(self) -> None:
        """Handing over the weights is no part of the step."""
        Path(f"/proc/{self.worker.process.pid}/clear_refs").write_text("5")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def sizes(text: str) -> list[int]:
    return [positive(word) for word in text.split(",")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worker", type=Path, help="the program built from resnet50_worker.cpp")
    parser.add_argument("--python", type=Path, default=sys.executable, help="has torchvision and safetensors")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--inference", action="store_true", help="from a uint8 frame to the top five")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float16"], help="of inference")
    parser.add_argument("--autocast", choices=["bfloat16", "float16"], help="train in mixed precision")
    parser.add_argument(
        "--graph", action="store_true", help="also time kiln's graph, as float32 does on a GPU"
    )
    parser.add_argument("--batch", type=sizes, help="by default 16,8,4,2,1, or 1 with --inference")
    parser.add_argument("--size", type=positive, default=224, help="the images' height and width")
    parser.add_argument("--iterations", type=positive, default=50)
    parser.add_argument("--warmups", type=positive, default=5)
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--chart", type=Path, help="draw the times in this SVG file")
    parser.add_argument("--simulated", action="store_true", help="keep PyTorch on the CPU, and judge nothing")
    arguments = parser.parse_args()
    if arguments.dtype != "float32" and not arguments.inference:
        parser.error("--dtype needs --inference")
    if arguments.autocast and arguments.inference:
        parser.error("--autocast is for training")
    arguments.dtype = arguments.autocast or arguments.dtype
    if not arguments.python.exists():
        parser.error(f"{arguments.python} does not exist")
    arguments.batch = arguments.batch or ([1] if arguments.inference else [16, 8, 4, 2, 1])
    return arguments


def comparisons(arguments: argparse.Namespace) -> dict[tuple[str, str], float | None]:
    """Which side is set against which, and the least relative speed that is aimed for."""
    plain, tuned = ("kiln", "PyTorch"), ("kiln", "PyTorch channels-last")
    if arguments.autocast:
        # At a batch that fills a GPU, launches cost little, and graphs' copies of the step might not fit.
        captured: dict[tuple[str, str], float | None] = {("kiln graph", tuned[1]): None}
        return {plain: 1.0, tuned: 1.0} | (captured if arguments.graph else {})
    if arguments.device == "cpu":
        eager = {plain: 1.25, tuned: None if arguments.inference else 1.05}
        captured = {
            ("kiln graph", plain[1]): None if arguments.inference else 2.0,
            ("kiln graph", tuned[1]): None,
        }
        return eager | (captured if arguments.graph else {})
    graphs = {("kiln graph", peer): 1.0 for peer in PEERS if peer.endswith("graph")}
    return {plain: None if arguments.inference else 1.5, tuned: None, **graphs}


def start_sides(stack: ExitStack, arguments: argparse.Namespace, batch: int) -> list[Side]:
    """kiln's come first, and write the weights and inputs that the others load."""
    state = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "state.safetensors"
    task = "infer" if arguments.inference else "train"
    work = [str(word) for word in (arguments.threads, batch, arguments.size, arguments.dtype, task)]
    peer = [str(Path(__file__).with_name("resnet50_peer.py")), str(state)]
    peer.append("cpu" if arguments.simulated else arguments.device)
    wanted = {name for pair in comparisons(arguments) for name in pair}
    sides: list[Side] = []
    for name in (name for name in OURS | PEERS if name in wanted):
        if name in OURS:
            worker = Worker(arguments.worker, [str(state), arguments.device, *work, *OURS[name]])
        else:
            worker = Worker(arguments.python, [*peer, *work, *PEERS[name], sides[0].worker.ask("tf32")])
        sides.append(Side(name, stack.enter_context(closing(worker))))
        sides[-1].idle_bytes = sides[-1].resident_bytes("VmRSS")
    return sides


def check_agreement(sides: list[Side], arguments: argparse.Namespace) -> None:
    """Ends the run unless the first loss, or the first top five probabilities, are the same everywhere."""
    # TF32 and float16 have ten bits, and bfloat16 has seven.
    tolerance = 1e-3 if arguments.device == "cpu" and arguments.dtype == "float32" else 5e-2
    ours, *others = answers = [side.numbers("prepare") for side in sides]
    if not all(
        math.isclose(a, b, rel_tol=tolerance) for other in others for a, b in zip(ours, other, strict=True)
    ):
        sys.exit(f"benchmark: {[side.name for side in sides]} disagree: {answers}")


def measure(sides: list[Side], arguments: argparse.Namespace) -> float:
    """Fills in the sides' figures. Returns the CPU's best rate of multiply-adds between the turns."""
    on_cpu = arguments.device == "cpu"
    slowest = max(min(side.numbers(f"time {arguments.warmups}")) for side in sides)
    turn = max(1, min(int(TURN_SECONDS / slowest), arguments.iterations // 5))
    for side in sides:
        side.forget_peak()
    peak_rate = 0.0
    while left := arguments.iterations - len(sides[0].times):
        for side in sides:
            side.times += side.numbers(f"time {min(turn, left)}")
        if on_cpu:
            peak_rate = max(peak_rate, *sides[0].numbers("peak"))
    for side in sides:
        side.seconds = (statistics.median if arguments.inference else statistics.fmean)(side.times)
        has_gpu = not on_cpu and not arguments.simulated
        side.peak_bytes = int(side.numbers("memory")[0]) if has_gpu else side.resident_bytes("VmHWM")
    return peak_rate


def milliseconds(seconds: float, arguments: argparse.Namespace) -> str:
    return f"{seconds * 1e3:.{3 if arguments.inference else 1}f}ms"


def time_line(side: Side, arguments: argparse.Namespace, batch: int) -> str:
    shape = f"input_shape=[{batch}, 3, {arguments.size}, {arguments.size}]"
    count = len(side.times)
    typical = milliseconds(side.seconds, arguments)
    if not arguments.inference:
        total = milliseconds(sum(side.times), arguments)
        work = f"autocast to {arguments.autocast}, {shape}" if arguments.autocast else shape
        return f"{side.name} resnet50 time: {typical} (= {total} / {count}, {work})"
    p99 = milliseconds(sorted(side.times)[math.ceil(count * 99 / 100) - 1], arguments)
    work = f"{count} requests, {arguments.dtype}, {shape}"
    return f"{side.name} resnet50 latency: median {typical}, p99 {p99} ({work})"


def memory_text(side: Side, arguments: argparse.Namespace) -> str:
    idle = f" ({side.idle_bytes / 1e6:.0f} MB before the model)" if arguments.device == "cpu" else ""
    return f"{side.name} {side.peak_bytes / 1e6:.0f} MB{idle}"


def compare_at(batch: int, arguments: argparse.Namespace) -> dict[str, Side]:
    with ExitStack() as stack:
        sides = start_sides(stack, arguments, batch)
        if batch == arguments.batch[0]:
            tf32 = (
                f", TF32 {'on' if sides[0].numbers('tf32')[0] else 'off'}"
                if arguments.device == "cuda"
                else ""
            )
            print(f"{sides[0].worker.description} against {sides[-1].worker.description}{tf32}")
        check_agreement(sides, arguments)
        peak_rate = measure(sides, arguments)
        operations = sides[-1].numbers("operations")[0]

    by_name = {side.name: side for side in sides}
    print()
    for name in (name for name in OURS if name in by_name):
        print(time_line(by_name[name], arguments, batch))
        for peer in (by_name[theirs] for ours, theirs in comparisons(arguments) if ours == name):
            pair = [side.seconds for side in (peer, by_name[name])]
            print(time_line(peer, arguments, batch))
            fraction = " / ".join(milliseconds(each, arguments) for each in pair)
            print(f"Relative speed: {pair[0] / pair[1]:.2f} (= {fraction})")
    print("Peak memory: " + ", ".join(memory_text(side, arguments) for side in sides))
    if peak_rate:
        shares = ", ".join(f"{side.name} {operations / side.seconds / peak_rate:.0%}" for side in sides)
        print(f"Share of the FMA peak of {peak_rate / 1e9:.0f} GFLOP/s: {shares}")
    sys.stdout.flush()
    return by_name


def print_summary(results: dict[int, dict[str, Side]], arguments: argparse.Namespace) -> None:
    for (ours, theirs), target in comparisons(arguments).items():
        aim = f"at least {target:.2f}x" if target else "no target"
        print_heading("batch", ours, theirs, "relative speed", "peak memory", aim)
        for batch, sides in results.items():
            pair = [sides[ours], sides[theirs]]
            ratio = pair[1].seconds / pair[0].seconds
            memory = " / ".join(f"{side.peak_bytes / 1e6:.0f}" for side in pair) + " MB"
            verdict = "" if not target or arguments.simulated else "met" if ratio >= target else "MISSED"
            times = [milliseconds(side.seconds, arguments) for side in pair]
            print_row(str(batch), *times, f"{ratio:.2f}x", memory, verdict)


def main() -> None:
    arguments = parse_arguments()
    results = {batch: compare_at(batch, arguments) for batch in arguments.batch}
    print_summary(results, arguments)
    if arguments.chart:
        ours = results[arguments.batch[0]]["kiln"].worker.description.removeprefix("kiln on ")
        title = (
            f"ResNet-50 {'inference' if arguments.inference else 'training step'}, {arguments.dtype}, {ours}"
        )
        seconds = {
            f"batch {batch}": {name: side.seconds for name, side in results[batch].items()}
            for batch in sorted(results)
        }
        arguments.chart.write_text(draw_chart(title, seconds, "PyTorch"))


if __name__ == "__main__":
    main()
