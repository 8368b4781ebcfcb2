"""Compares the step of examples/finetune with PyTorch eager's: its time and memory, or its losses."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from compare import print_heading, print_row, times_and_ratio
from resnet50_compare import Side, positive
from workers import Worker

HERE = Path(__file__).parent
# PyTorch's forms for each model. The first is the module as it comes.
FORMS = {"distilbert": ["plain"], "resnet18": ["plain", "channels-last"]}
TOLERANCES = {"float32": 1e-3, "float64": 1e-6}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark finetune", description=__doc__)
    parser.add_argument("worker", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--only", action="append", choices=FORMS, help="this model; it may be repeated")
    parser.add_argument(
        "--precision",
        action="append",
        choices=["float32", "bfloat16", "float16", "float64"],
        help="the half types are autocast; it may be repeated, and by default is float32 and bfloat16",
    )
    parser.add_argument("--losses", action="store_true", help="compare the losses, with dropout off")
    parser.add_argument("--steps", type=positive, default=20)
    parser.add_argument("--warmups", type=positive, default=3, help="steps before those that are timed")
    parser.add_argument("--batch", type=positive, help="by default the example's")
    parser.add_argument("--lr", type=float, help="by default the example's")
    parser.add_argument(
        "--size", type=positive, help="the images' height and width; by default the example's"
    )
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--models", type=Path, help="where the exports are kept; by default in build/models")
    return parser.parse_args()


def exported(model: str, arguments: argparse.Namespace) -> Path:
    options = ["--no-dropout"] if arguments.losses and model == "distilbert" else []
    options += [f"--size={arguments.size}"] if arguments.size and model == "resnet18" else []
    models: Path = arguments.models or arguments.worker.parents[1] / "models/finetune"
    folder = models / "".join([model, *options])
    if not (folder / "about.json").exists():
        command = [sys.executable, "-B", str(HERE.parent / "examples/finetune/export.py"), str(folder), model]
        subprocess.run([*command, *options], stdout=sys.stderr, check=True)
    return folder


@contextmanager
def sides_of(
    model: str, precision: str, peers: list[tuple[str, str]], arguments: argparse.Namespace
) -> Iterator[list[Side]]:
    """kiln, and then PyTorch in each precision and form, all with the same weights and batches."""
    folder = exported(model, arguments)
    defaults = dict(line.split(" = ") for line in (folder / "settings.toml").read_text().splitlines())
    work = [arguments.batch or defaults["batch"], arguments.lr or defaults["lr"]]
    work.append(arguments.warmups + arguments.steps)
    with ExitStack() as stack:
        places = [stack.enter_context(tempfile.TemporaryDirectory()), folder]
        commands = [("kiln", [arguments.worker, arguments.threads, precision, *places, *work])]
        peer = [sys.executable, "-B", HERE / "finetune_peer.py", arguments.threads]
        commands += [(form, [*peer, theirs, *places, form]) for theirs, form in peers]
        sides = []
        for name, (program, *rest) in commands:
            side = Side(name, stack.enter_context(closing(Worker(Path(str(program)), list(map(str, rest))))))
            side.idle_bytes = side.resident_bytes("VmRSS")
            side.worker.ask("load")
            sides.append(side)
        yield sides


def compare_speed(model: str, precision: str, arguments: argparse.Namespace) -> None:
    """Batches differ in length, so all sides take the same ones, a step at a time, and the mean counts."""
    with sides_of(model, precision, [(precision, form) for form in FORMS[model]], arguments) as sides:
        for side in sides:
            side.forget_peak()
            side.worker.seconds_each(arguments.warmups)
        for _ in range(arguments.steps):
            for side in sides:
                side.seconds += side.worker.seconds_each(1) / arguments.steps
        ours, *peers = sides
        for peer in peers:
            peaks = [(side.resident_bytes("VmHWM"), side.idle_bytes) for side in (ours, peer)]
            print_row(
                f"{model}, {precision}",
                "eager" if peer.name == "plain" else f"eager, {peer.name}",
                *times_and_ratio(ours.seconds, peer.seconds),
                " / ".join(f"{peak / 1e6:.0f}" for peak, _ in peaks) + " MB",
                " / ".join(f"{(peak - idle) / 1e6:.0f}" for peak, idle in peaks) + " MB",
            )


def distance(first: list[float], second: list[float]) -> float:
    """The largest difference at any step. A NaN counts as infinite."""
    differences = (abs(a - b) for a, b in zip(first, second, strict=True))
    return max(difference if difference >= 0 else float("inf") for difference in differences)


def compare_losses(model: str, precision: str, arguments: argparse.Namespace) -> bool:
    """Under autocast, kiln may be twice as far from PyTorch's float32 as PyTorch's own autocast is.

    In float32, PyTorch's other forms show how far its own rounding takes it.
    """
    peers = [(precision, form) for form in (FORMS[model] if precision == "float32" else ["plain"])]
    if precision not in TOLERANCES:
        peers.insert(0, ("float32", "plain"))
    names = [f"PyTorch, {theirs}, {form}".removesuffix(", plain") for theirs, form in peers]
    rows = []
    with sides_of(model, precision, peers, arguments) as sides:
        print_heading(f"{model}'s step", f"kiln, {precision}", *names)
        for step in range(arguments.steps):
            rows.append([float(side.worker.ask("check 1")) for side in sides])
            print_row(str(step + 1), *(f"{loss:.6f}" for loss in rows[-1]))
    columns = [list(column) for column in zip(*rows, strict=True)]
    distances = [distance(column, columns[1]) for column in columns]
    print_row(f"distance from {names[0]}", *(f"{each:.1e}" for each in distances))
    limit = TOLERANCES.get(precision, 2 * distances[-1])
    is_met = distances[0] <= limit < float("inf")
    print(f"\nkiln's distance may be {limit:.1e}: {'met' if is_met else 'MISSED'}", flush=True)
    return is_met


def main() -> None:
    arguments = parse_arguments()
    precisions = arguments.precision or ["float32", "bfloat16"]
    cases = [(model, precision) for precision in precisions for model in arguments.only or FORMS]
    if arguments.losses:
        verdicts = [compare_losses(*case, arguments) for case in cases]
        sys.exit(0 if all(verdicts) else "benchmark: kiln's losses are too far from PyTorch's")
    print_heading(
        "step", "PyTorch's form", "kiln", "PyTorch", "ratio", "peak memory", "above the idle process"
    )
    for case in cases:
        compare_speed(*case, arguments)


if __name__ == "__main__":
    main()
