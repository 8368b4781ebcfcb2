"""One rank of PyTorch's side in resnet50_ddp.py, with the commands of resnet50_ddp_worker.cpp.

Usage: mpirun -n N python resnet50_ddp_peer.py FOLDER DEVICE THREADS BATCH SIZE plain|tuned|float64 TF32

"plain" is torchvision's model and DistributedDataParallel as they come. "tuned" is channels-last, keeps the
gradients in the buckets, and lets cuDNN time its engines.
"""

import os
import sys
import time
from typing import Any

import torch
import torch.distributed as dist
import torchvision
from safetensors.torch import load_file, save_file
from torch.nn.functional import cross_entropy

folder, device_type, threads, _, _, style, tf32 = sys.argv[1:]
rank, ranks = int(os.environ["OMPI_COMM_WORLD_RANK"]), int(os.environ["OMPI_COMM_WORLD_SIZE"])


def gathered(value: Any) -> list[Any]:
    """Through gloo, also where the gradients go through NCCL."""
    values = [None] * ranks
    dist.all_gather_object(values, value)
    return values


class Rank:
    def __init__(self) -> None:
        device = torch.device("cpu") if device_type == "cpu" else torch.device("cuda", rank)
        dtype = torch.float64 if style == "float64" else torch.float32
        layout = torch.channels_last if style == "tuned" else torch.contiguous_format
        batch = load_file(f"{folder}/batch-{rank}.safetensors")
        self.images = batch["images"].to(device, dtype, memory_format=layout, copy=True)
        self.labels = batch["labels"].to(device, copy=True)
        self.model = torchvision.models.resnet50()
        self.model.load_state_dict(load_file(f"{folder}/weights-{rank}.safetensors"))
        self.model.to(device, dtype, memory_format=layout)
        self.ddp = torch.nn.parallel.DistributedDataParallel(
            self.model, gradient_as_bucket_view=style == "tuned"
        )
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-3, momentum=0.9)

    def step(self) -> float:
        loss = cross_entropy(self.ddp(self.images), self.labels)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return float(loss.item())

    def seconds_of(self, count: int) -> float:
        gathered(None)
        start = time.perf_counter()
        for _ in range(count):
            self.step()
        return float(max(gathered(time.perf_counter() - start)))

    def rehearse(self) -> dict[str, Any]:
        for step in range(3):
            if step == 1:
                with self.ddp.no_sync():
                    cross_entropy(self.ddp(self.images.flip(3)), self.labels).backward()
            self.step()
        results = {name: tensor.clone() for name, tensor in self.model.state_dict().items()}
        with torch.no_grad():
            self.model.eval()
            return results | {"logits": self.ddp(self.images)}


def main() -> None:
    torch.set_num_threads(int(threads))
    torch.backends.cudnn.allow_tf32 = tf32 == "1"
    torch.backends.cudnn.benchmark = style == "tuned"
    if device_type == "cuda":
        torch.cuda.set_device(rank)
    backend = "gloo" if device_type == "cpu" else "cpu:gloo,cuda:nccl"
    dist.init_process_group(backend, f"file://{folder}/store-{style}", rank=rank, world_size=ranks)
    own = Rank()
    processes = " ".join(str(process) for process in gathered(os.getpid()))
    answer: object = f"{processes} | PyTorch {torch.__version__} on {backend.rpartition(':')[2]}"
    while True:
        if rank == 0:
            print("=", answer, flush=True)
        command, *count = gathered(sys.stdin.readline() if rank == 0 else "")[0].split() or ["end"]
        if command == "loss":
            answer = sum(gathered(own.step())) / ranks
        elif command == "time":
            answer = own.seconds_of(int(count[0]))
        elif command == "rehearse":
            save_file(own.rehearse(), f"{folder}/pytorch-{rank}.safetensors")
            answer = gathered("")[0]
        else:
            break
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
