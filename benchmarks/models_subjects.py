"""The models that models_compare.py measures. Run as a program, it is PyTorch's side of that comparison."""

import sys
import time
from pathlib import Path

import timm
import torch
import transformers
from safetensors.torch import load_file

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
# model_worker.cpp makes the same calls.
CHAIN_LINKS = 200
CHAIN_NODES = 5 * CHAIN_LINKS


class Chain(torch.nn.Module):  # type: ignore[misc]
    """Small operations of the common kinds: two tensors, a number, a view, and a list with a varying size."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for _ in range(CHAIN_LINKS):
            x = (x + x).mul(0.5).transpose(1, 2).relu().view(x.size(0), 4, 4)
        return x


def make(name: str) -> torch.nn.Module:
    """The same weights in every process. The image models' are random, which changes no time."""
    torch.manual_seed(0)
    if name == "minilm":
        transformers.logging.disable_progress_bar()
        return transformers.AutoModel.from_pretrained(MINILM).eval()
    return Chain() if name == "chain" else timm.create_model(name).eval()


def exported(name: str, inputs: dict[str, torch.Tensor], folder: Path) -> Path:
    """Exports once. The batch varies, and so does the length of a text."""
    path = folder / f"{name}.pt2"
    if not path.exists():
        examples = {key: torch.cat([value, value]) for key, value in inputs.items()}
        varying = dict.fromkeys((0, 1) if name == "minilm" else (0,), torch.export.Dim.AUTO)
        program = torch.export.export(make(name), (), examples, dynamic_shapes=dict.fromkeys(inputs, varying))
        torch.export.save(program, folder / "partial.pt2")
        (folder / "partial.pt2").replace(path)
    return path


def as_onnx(name: str, inputs: dict[str, torch.Tensor], folder: Path) -> Path:
    """Exports once. An image model has fixed sizes, which lets ONNX Runtime optimise the most."""
    path = folder / f"{name}.onnx"
    if not path.exists():
        program = torch.export.load(exported(name, inputs, folder))
        if name != "minilm":
            program = torch.export.export(make(name), (), inputs)
        torch.onnx.export(program, f=folder / "partial.onnx", external_data=False, verbose=False)
        (folder / "partial.onnx").replace(path)
    return path


def serve(threads: str, name: str, inputs_path: str) -> None:
    torch.set_num_threads(int(threads))
    module, inputs = make(name), load_file(inputs_path)
    with torch.inference_mode():
        module(**inputs)
        print(f"PyTorch {torch.__version__}", flush=True)
        for line in sys.stdin:
            start = time.perf_counter()
            for _ in range(int(line.split()[1])):
                module(**inputs)
            print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
