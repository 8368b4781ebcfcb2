"""gpt_peer.py THREADS eager|compiled FILE: answers as gpt_worker.cpp does, from the file that it saved."""

import itertools
import sys
import time

import torch
from compiled_worker import enable_vector_code
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

LAYERS, WIDTH, HEADS, CONTEXT, VOCABULARY = 4, 128, 4, 64, 256


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.attention_in = nn.Linear(WIDTH, 3 * WIDTH)
        self.attention_out = nn.Linear(WIDTH, WIDTH)
        self.mlp_norm = nn.LayerNorm(WIDTH)
        self.mlp_in = nn.Linear(WIDTH, 4 * WIDTH)
        self.mlp_out = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.attention_in(self.attention_norm(x)).split(WIDTH, 2)
        query, key, value = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.attention_out(mixed.transpose(1, 2).reshape(x.shape))
        return x + self.mlp_out(functional.gelu(self.mlp_in(self.mlp_norm(x))))


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The loss, so that torch.compile sees it too."""
        x = self.blocks(
            self.tokens(inputs) + self.positions(torch.arange(inputs.size(1), device=inputs.device))
        )
        return functional.cross_entropy(self.head(self.norm(x)).flatten(0, 1), targets.flatten())


def main() -> None:
    threads, mode, file = sys.argv[1:]
    torch.set_num_threads(int(threads))
    state = load_file(file)
    batches = itertools.cycle(state.pop("text"))
    model = Model()
    model.load_state_dict(state)
    # One pass over each parameter, as in kiln.
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)
    if mode == "compiled":
        enable_vector_code()
        model.compile(fullgraph=True)

    def run(count: int) -> tuple[float, float]:
        start = time.perf_counter()
        for text in itertools.islice(batches, count):
            loss = model(text[:, :-1].contiguous(), text[:, 1:].contiguous())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return time.perf_counter() - start, loss.item()

    print(run(1)[0], flush=True)
    for line in sys.stdin:
        command, count = line.split()
        seconds, loss = run(int(count))
        print(loss if command == "check" else seconds, flush=True)


if __name__ == "__main__":
    main()
