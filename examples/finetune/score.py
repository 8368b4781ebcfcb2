"""score.py FOLDER [WEIGHTS]: loads the tuned weights into PyTorch, and scores the held-out examples."""

import json
import sys
from pathlib import Path

import torch
from classifiers import choose_classifier
from safetensors.torch import load_file


def load_module(folder: Path, weights: Path) -> torch.nn.Module:
    about = json.loads((folder / "about.json").read_text())
    module = choose_classifier(about["model"]).load(about["model"], len(about["classes"]), about["dropout"])
    module.load_state_dict(load_file(weights), strict=True)
    return module


def logits_of(module: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    outputs = module(**inputs)
    return getattr(outputs, "logits", outputs)


def main(folder: Path, weights: Path | None = None) -> None:
    module = load_module(folder, weights or folder / "tuned.safetensors").eval()
    inputs = load_file(folder / "eval.safetensors")
    labels = inputs.pop("labels")
    with torch.no_grad():
        batches = (
            {name: inputs[name][rows] for name in inputs} for rows in torch.arange(len(labels)).split(32)
        )
        logits = torch.cat([logits_of(module, batch) for batch in batches])
    loss = torch.nn.functional.cross_entropy(logits, labels)
    print(f"held-out loss {loss:.4f}, accuracy {(logits.argmax(1) == labels).double().mean():.2%}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
