"""A decoder of SmolLM2-135M's shape with random weights, for machines that cannot download the real one."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn


@dataclass
class Shape:
    layers: int = 30
    heads: int = 9
    key_heads: int = 3
    head_width: int = 64
    hidden: int = 1536
    vocabulary: int = 49152
    cache: int = 2048

    @property
    def width(self) -> int:
        return self.heads * self.head_width


def rotated(x: Any, angles: Any) -> Any:
    first, second = x.chunk(2, dim=-1)
    return x * angles.cos().to(x.dtype) + torch.cat([-second, first], dim=-1) * angles.sin().to(x.dtype)


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.head_width = shape.head_width
        width, narrow = shape.width, shape.key_heads * shape.head_width
        self.norms = nn.ModuleList(nn.RMSNorm(width, eps=1e-5) for _ in range(2))
        self.projections = nn.ModuleList(nn.Linear(width, n, bias=False) for n in (width, narrow, narrow))
        self.merge = nn.Linear(width, width, bias=False)
        self.gate, self.up = (nn.Linear(width, shape.hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(shape.hidden, width, bias=False)
        for name in ("key_cache", "value_cache"):
            cache = torch.zeros(1, shape.key_heads, shape.cache, shape.head_width)
            self.register_buffer(name, cache, persistent=False)

    def forward(self, x: Any, positions: Any, angles: Any, mask: Any) -> Any:
        normed = self.norms[0](x)
        query, key, value = (
            each(normed).unflatten(2, (-1, self.head_width)).transpose(1, 2) for each in self.projections
        )
        keys = self.key_cache.index_copy_(2, positions, rotated(key, angles))
        values = self.value_cache.index_copy_(2, positions, value)
        heard = F.scaled_dot_product_attention(rotated(query, angles), keys, values, mask, enable_gqa=True)
        x = x + self.merge(heard.transpose(1, 2).flatten(2))
        normed = self.norms[1](x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


class Decoder(nn.Module):  # type: ignore[misc]
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.cache = shape.cache
        self.embedding = nn.Embedding(shape.vocabulary, shape.width)
        nn.init.normal_(self.embedding.weight, std=0.05)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.norm = nn.RMSNorm(shape.width, eps=1e-5)
        frequencies = 1e5 ** -torch.arange(0, 1, 2 / shape.head_width)
        self.register_buffer("frequencies", frequencies.repeat(2), persistent=False)

    def forward(self, input_ids: Any, cache_position: Any, logits_to_keep: Any) -> Any:
        angles = cache_position[:, None] * self.frequencies
        mask = torch.arange(self.cache, device=input_ids.device) <= cache_position[:, None]
        x = self.embedding(input_ids)
        for layer in self.layers:
            x = layer(x, cache_position, angles, mask)
        return F.linear(self.norm(x[:, logits_to_keep]), self.embedding.weight)

    def export(self) -> Any:
        length = torch.export.Dim("length", min=1, max=self.cache)
        kept = torch.export.Dim("kept", min=1, max=self.cache)
        inputs = (torch.arange(3)[None], torch.arange(3), torch.arange(1, 3))
        return torch.export.export(self, inputs, dynamic_shapes=({1: length}, {0: length}, {0: kept}))
