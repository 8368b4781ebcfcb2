"""export.py FILE.pt2: exports google/vit-base-patch16-224, and writes its classes' names to FILE.txt."""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForImageClassification


def main(path: Path) -> None:
    model = AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224").eval()
    program = torch.export.export(model, (torch.zeros(1, 3, 224, 224),))

    names = model.config.id2label
    path.with_suffix(".txt").write_text("".join(f"{names[i]}\n" for i in range(len(names))), encoding="utf-8")
    # The name appears only once the file is whole.
    draft = path.with_suffix(".partial.pt2")
    torch.export.save(program, draft)
    draft.replace(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
