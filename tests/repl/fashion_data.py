"""A few pictures in the form of Fashion-MNIST's files."""

import gzip
import random
import struct
from pathlib import Path

SIDE = 28


def idx(sizes: list[int], data: bytes) -> bytes:
    return struct.pack(f">{1 + len(sizes)}I", 0x800 + len(sizes), *sizes) + data


def write_data(folder: Path, training: int = 44, test: int = 12) -> None:
    """Noise, with a bright band whose place is the class. One part is gzipped and the other not."""
    noise = random.Random(0)
    for part, count in (("train", training), ("t10k", test)):
        labels = bytes(3 * (i % 4) for i in range(count))
        pixels = bytes(
            noise.randrange(60) + (190 if 0 <= row - 2 * label < 5 else 0)
            for label in labels
            for row in range(SIDE)
            for _ in range(SIDE)
        )
        files = {"images-idx3": idx([count, SIDE, SIDE], pixels), "labels-idx1": idx([count], labels)}
        for name, contents in files.items():
            if part == "train":
                (folder / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(contents))
            else:
                (folder / f"{part}-{name}-ubyte").write_bytes(contents)
