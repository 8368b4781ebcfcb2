"""PyTorch's side of resnet50_compare.py, with the commands of resnet50_worker.cpp.

Usage: resnet50_peer.py STATE DEVICE THREADS BATCH SIZE DTYPE train|infer eager|graph plain|tuned TF32

"plain" is torchvision's model as it comes. "tuned" is channels-last, lets cuDNN time its engines, and for
inference folds batch norm into the convolutions. In training, a half DTYPE is autocast's.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import torchvision
from cuda_graphs import graphed
from safetensors.torch import load_file

path, device, threads, batch, size, dtype_name, task, mode, style, tf32 = sys.argv[1:]
layout = torch.channels_last if style == "tuned" else torch.contiguous_format

Run = Callable[[], list[float]]


def as_asked(work: Callable[[], Any]) -> Callable[[], Any]:
    """The work itself, or the replay of its CUDA graph."""
    return work if mode == "eager" or device == "cpu" else graphed(work)


def prepare_training(model: Any, state: dict[str, Any]) -> Run:
    images = state.pop("images").to(device, memory_format=layout, copy=True)
    labels = state.pop("labels").to(device, copy=True)
    model.to(device, memory_format=layout)
    dtype = getattr(torch, dtype_name)
    is_scaled = dtype == torch.float16
    # Only the fused step leaves an overflow to the device, where the usual one makes the host wait for it.
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, fused=is_scaled or None)
    scaler = torch.amp.GradScaler(device, enabled=is_scaled)

    def step() -> Any:
        # Each weight is cast once anyway, and a graph cannot use the cache.
        with torch.autocast(device, dtype, enabled=dtype != torch.float32, cache_enabled=False):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        return loss.detach()

    work = as_asked(step)
    # After the steps that capturing takes.
    model.load_state_dict(state)
    return lambda: [work().item()]


def prepare_inference(model: Any, state: dict[str, Any]) -> Run:
    frames = state.pop("frames").to(device, copy=True)
    dtype = getattr(torch, dtype_name)
    model.load_state_dict(state)
    model.eval()
    if style == "tuned":
        from torch.fx.experimental.optimization import fuse

        model = fuse(model)
    model.to(device, dtype, memory_format=layout)
    mean = torch.tensor([0.485, 0.456, 0.406], device=device) * 255
    deviation = torch.tensor([0.229, 0.224, 0.225], device=device) * 255

    def request() -> Any:
        with torch.inference_mode():
            images = (
                ((frames - mean) / deviation).permute(0, 3, 1, 2).to(dtype).contiguous(memory_format=layout)
            )
            return model(images).softmax(1, torch.float32).topk(5)

    work = as_asked(request)

    def run() -> list[float]:
        top = work()
        top.indices.tolist()
        return [probability for row in top.values.tolist() for probability in row]

    return run


def seconds_of(run: Run) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def operations() -> int:
    """In the convolutions and matrix products of one run, with a multiply-add as two."""
    from torch.utils.flop_counter import FlopCounterMode

    with torch.device("meta"):
        model = torchvision.models.resnet50().eval()
        with FlopCounterMode(display=False) as counter:
            logits = model(torch.empty(int(batch), 3, int(size), int(size)))
            if task == "train":
                logits.sum().backward()
    return int(counter.get_total_flops())


def main() -> None:
    torch.set_num_threads(int(threads))
    torch.backends.cudnn.allow_tf32 = tf32 == "1"
    torch.backends.cudnn.benchmark = style == "tuned"
    print(f"PyTorch {torch.__version__}", flush=True)
    for line in sys.stdin:
        command, *count = line.split()
        if command == "prepare":
            prepare = prepare_training if task == "train" else prepare_inference
            run = prepare(torchvision.models.resnet50(), load_file(path))
            print(*run(), flush=True)
        elif command == "time":
            print(*[seconds_of(run) for _ in range(int(count[0]))], flush=True)
        elif command == "memory":
            print(torch.cuda.memory_reserved(device), flush=True)
        elif command == "operations":
            print(operations(), flush=True)
        if command == "prepare" and device != "cpu":
            # What cuDNN's trials took is no part of the step.
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
