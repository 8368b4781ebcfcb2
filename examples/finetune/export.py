"""Fills a folder for kiln-finetune with a pretrained classifier that has a new head, and labelled data."""

import argparse
import json
import sys
from pathlib import Path

import torch
from classifiers import ALIASES, Classifier, choose_classifier
from labelled import DataError, Labelled
from safetensors.torch import save_file


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "model",
        help=f"{', '.join(ALIASES)}, timm/NAME, or a text encoder's name on Hugging Face or its folder",
    )
    parser.add_argument("--data", type=Path, help="a CSV or TSV file of texts, or a folder of class folders")
    parser.add_argument("--text-column", default="text")
    parser.add_argument("--label-column", default="label")
    parser.add_argument("--encoding", help="of a file that is not in Unicode, such as cp1252")
    parser.add_argument("--length", type=positive, default=128, help="texts are cut to this many tokens")
    parser.add_argument("--size", type=positive, help="the images' height and width")
    parser.add_argument("--no-dropout", action="store_true")
    return parser.parse_args()


def export_model(module: torch.nn.Module, inputs: dict[str, torch.Tensor], path: Path) -> None:
    """Any number of examples may be given later, and texts of any length."""
    varying = (0, 1) if "attention_mask" in inputs else (0,)
    shapes = {name: dict.fromkeys(varying, torch.export.Dim.AUTO) for name in inputs}
    sample = {name: tensor[:2].clone() for name, tensor in inputs.items()}
    program = torch.export.export(module, (), sample, dynamic_shapes=shapes)
    # A run may have the old file mapped, so it is replaced and not overwritten.
    draft = path.with_suffix(".partial.pt2")
    torch.export.save(program, draft)
    draft.replace(path)


def write_folder(folder: Path, classifier: Classifier, examples: Labelled, has_dropout: bool) -> None:
    training, validation = examples.split()
    inputs = classifier.encode(examples.items)
    tensors = inputs | {"labels": torch.tensor(examples.labels)}
    torch.manual_seed(0)
    module = classifier.load(classifier.name, len(examples.classes), has_dropout)

    folder.mkdir(parents=True, exist_ok=True)
    # It is written last, so a folder that has it is whole.
    (folder / "about.json").unlink(missing_ok=True)
    for part, rows in {"train": training, "eval": validation}.items():
        save_file({name: tensor[rows] for name, tensor in tensors.items()}, folder / f"{part}.safetensors")
        export_model(module.train(part == "train"), inputs, folder / f"{part}.pt2")
    (folder / "settings.toml").write_text(classifier.settings)
    about = {"model": classifier.name, "classes": examples.classes, "dropout": has_dropout}
    (folder / "about.json").write_text(json.dumps(about, indent=2) + "\n")
    print(f"{folder}: {len(training)} examples to train on and {len(validation)} held out")
    print(f"classes: {', '.join(examples.classes)}")


def main() -> None:
    arguments = parse_arguments()
    try:
        classifier = choose_classifier(arguments.model)(
            ALIASES.get(arguments.model, arguments.model), arguments
        )
        write_folder(arguments.folder, classifier, classifier.read(), not arguments.no_dropout)
    except (DataError, OSError) as error:
        sys.exit(f"export.py: {error}")


if __name__ == "__main__":
    main()
