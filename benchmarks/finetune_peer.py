"""finetune_peer.py THREADS PRECISION SCRATCH FOLDER plain|channels-last: as finetune_worker.cpp."""

import importlib
import itertools
import math
import sys
import time
from pathlib import Path

import torch
from safetensors.torch import load_file

sys.path.append(str(Path(__file__).parents[1] / "examples/finetune"))
example = importlib.import_module("score")


def main(threads: str, precision: str, scratch: str, folder: str, form: str) -> None:
    torch.set_num_threads(int(threads))
    print(f"PyTorch {torch.__version__}", flush=True)
    input()

    module = example.load_module(Path(folder), Path(scratch, "weights.safetensors")).train()
    tensors = load_file(Path(scratch, "batches.safetensors"))
    lr, weight_decay, warmup, clip, total = tensors.pop("settings").tolist()
    batches: dict[int, dict[str, torch.Tensor]] = {}
    for key, tensor in tensors.items():
        number, name = key.split(".")
        is_converted = form == "channels-last" and tensor.dim() == 4
        batch = batches.setdefault(int(number), {})
        batch[name] = tensor.contiguous(memory_format=torch.channels_last) if is_converted else tensor
    if form == "channels-last":
        module.to(memory_format=torch.channels_last)
    if precision == "float64":
        module.double()

    # The fused form is PyTorch's fastest, and what transformers' Trainer takes.
    optimizer = torch.optim.AdamW(module.parameters(), lr=lr, weight_decay=weight_decay, fused=True)
    rise = math.ceil(warmup * total)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (rise + 1), (total - step) / max(total - rise, 1))
    )
    scaler = torch.amp.GradScaler("cpu", enabled=precision == "float16")

    def train_step(batch: dict[str, torch.Tensor]) -> float:
        labels = batch.pop("labels")
        with torch.autocast("cpu", getattr(torch, precision), enabled=precision.endswith("16")):
            loss = torch.nn.functional.cross_entropy(example.logits_of(module, batch), labels)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(module.parameters(), clip)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        schedule.step()
        return float(loss.item())

    print("ready", flush=True)
    losses = (train_step(dict(batches[step])) for step in range(len(batches)))
    for line in sys.stdin:
        command, count = line.split()
        start = time.perf_counter()
        *_, loss = itertools.islice(losses, int(count))
        print(loss if command == "check" else time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
