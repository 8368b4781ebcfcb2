"""Checks ResNet-50's logits and one training step against PyTorch on the CPU. Exits with 1 on a miss."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy
import torch
import torchvision
from compare import print_heading, print_row
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision import transforms

LOGIT_TOLERANCE = 1e-3
MOST_TIMES_THE_ERROR = 3
LEARNING_RATE = 0.1

Tensors = dict[str, Any]


def parse_arguments() -> argparse.Namespace:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    downloaded = cache / "kiln-resnet50/timm/resnet50.a1_in1k/model.safetensors"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the program built from resnet50_results.cpp")
    parser.add_argument(
        "--weights", type=Path, default=downloaded, help="by default, those that classify downloaded"
    )
    parser.add_argument(
        "--photo", type=Path, action="append", default=[], help="an opaque, upright one for the batch"
    )
    parser.add_argument("--device", default="cpu", help="kiln's; TF32 is turned off")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not arguments.weights.is_file():
        parser.error(
            f"{arguments.weights} does not exist; run kiln-resnet50 classify once, or give --weights"
        )
    return arguments


def timm_crop(photo: Path) -> Any:
    resize = transforms.Resize(235, transforms.InterpolationMode.BICUBIC)
    return torch.from_numpy(numpy.array(transforms.CenterCrop(224)(resize(Image.open(photo).convert("RGB")))))


def make_batch(arguments: argparse.Namespace) -> Tensors:
    """The photos, and noise for the rest."""
    images = torch.randn(max(arguments.batch, len(arguments.photo)), 3, 224, 224)
    normalize = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    for index, photo in enumerate(arguments.photo):
        images[index] = normalize(timm_crop(photo).permute(2, 0, 1) / 255)
    rate = torch.tensor(LEARNING_RATE, dtype=torch.float64)
    return {"images": images, "labels": torch.randint(1000, [len(images)]), "lr": rate}


def pytorch_results(state: Tensors, batch: Tensors, dtype: Any) -> Tensors:
    model = torchvision.models.resnet50().to(dtype)
    model.load_state_dict(state)
    images = batch["images"].to(dtype)
    results = {}
    if dtype == torch.float32:
        results["logits"] = model.eval()(images).detach()
    optimizer = torch.optim.SGD(model.parameters(), lr=LEARNING_RATE, momentum=0.9)
    loss = torch.nn.functional.cross_entropy(model.train()(images), batch["labels"])
    loss.backward()
    optimizer.step()
    results["loss"] = loss.detach()
    results |= {f"gradient {name}": parameter.grad for name, parameter in model.named_parameters()}
    return results | {f"state {name}": tensor for name, tensor in model.state_dict().items()}


def kiln_results(state: Tensors, batch: Tensors, arguments: argparse.Namespace) -> Tensors:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / f"{name}.safetensors" for name in ("weights", "batch", "results")]
        save_file(state, files[0])
        save_file(batch, files[1])
        variables = os.environ | {"KILN_DEVICE": arguments.device, "KILN_CUDNN_TF32": "0"}
        subprocess.run([arguments.program, *files, *arguments.photo], env=variables, check=True)
        return {name: tensor.clone() for name, tensor in load_file(files[2]).items()}


def relative_error(results: Tensors, exact: Tensors, names: list[str]) -> float:
    """The L2 norm of the difference over that of the exact values, with the tensors taken together."""
    difference = sum(float((results[name].double() - exact[name]).square().sum()) for name in names)
    return float((difference / sum(float(exact[name].square().sum()) for name in names)) ** 0.5)


def judge(*cells: str, met: bool) -> bool:
    print_row(*cells, "met" if met else "MISSED")
    return met


def check_inference(ours: Tensors, theirs: Tensors, photos: list[Path]) -> list[bool]:
    print_heading("inference with the real weights", "greatest difference from PyTorch", "limit", "")
    verdicts = []
    for name in ("logits", "folded logits"):
        difference = float((ours[name] - theirs["logits"]).abs().max())
        verdicts.append(
            judge(name, f"{difference:.1e}", f"{LOGIT_TOLERANCE}", met=difference <= LOGIT_TOLERANCE)
        )
    for index, photo in enumerate(photos):
        levels = float((ours[f"crop {index}"].float() - timm_crop(photo)).abs().max())
        # Two JPEG decoders differ by a few levels; otherwise only the two roundings do.
        limit = 8 if Image.open(photo).format == "JPEG" else 2
        verdicts.append(judge(f"pixels of {photo.name}", f"{levels:.0f}", str(limit), met=levels <= limit))
    return verdicts


def check_step(title: str, ours: Tensors, theirs: Tensors, exact: Tensors) -> list[bool]:
    gradients = [name for name in exact if name.startswith("gradient")]
    groups = {
        "loss": ["loss"],
        "gradients": gradients,
        "updated weights": [name.replace("gradient", "state") for name in gradients],
        "running means": [name for name in exact if name.endswith("running_mean")],
        "running variances": [name for name in exact if name.endswith("running_var")],
    }
    print_heading(title, "kiln's error", "PyTorch's error", "ratio", f"at most {MOST_TIMES_THE_ERROR}")
    verdicts = []
    for group, names in groups.items():
        errors = [relative_error(results, exact, names) for results in (ours, theirs)]
        # One number can land nearer than float32's spacing by luck, which is no standard for another.
        ratio = errors[0] / max(errors[1], torch.finfo(torch.float32).eps / 2)
        cells = [f"{error:.1e}" for error in errors]
        verdicts.append(judge(group, *cells, f"{ratio:.2f}", met=ratio <= MOST_TIMES_THE_ERROR))
    return verdicts


def main() -> None:
    arguments = parse_arguments()
    torch.manual_seed(arguments.seed)
    batch = make_batch(arguments)
    print(f"PyTorch {torch.__version__}, a batch of {len(batch['images'])}.")
    print("Errors are relative to its float64 run.")
    verdicts = []
    states = {"real": load_file(arguments.weights), "initial": torchvision.models.resnet50().state_dict()}
    for kind, state in states.items():
        ours = kiln_results(state, batch, arguments)
        theirs, exact = (pytorch_results(state, batch, dtype) for dtype in (torch.float32, torch.float64))
        if kind == "real":
            verdicts += check_inference(ours, theirs, arguments.photo)
        verdicts += check_step(f"a step from the {kind} weights", ours, theirs, exact)
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
