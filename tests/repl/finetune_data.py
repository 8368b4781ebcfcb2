"""Folders for kiln-finetune, from the tiny exports in tests/model/data."""

import array
import json
import random
import shutil
import struct
from pathlib import Path

MODELS = Path(__file__).resolve().parents[1] / "model/data"
CODES = {"F32": "f", "F64": "d", "I64": "q", "U8": "B"}


def write_tensors(path, tensors):
    """Each tensor is a list of numbers or of rows: int64 if they are whole, else float32."""
    header, body = {}, b""
    for name, rows in tensors.items():
        is_nested = bool(rows) and isinstance(rows[0], list)
        values = [value for row in rows for value in row] if is_nested else rows
        dtype = "I64" if all(isinstance(value, int) for value in values) else "F32"
        content = array.array(CODES[dtype], values).tobytes()
        shape = [len(rows), len(rows[0])] if is_nested else [len(rows)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(body), len(body) + len(content)]}
        body += content
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + body)


def read_tensors(path):
    """Each tensor as a flat list."""
    content = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    return {
        name: list(array.array(CODES[item["dtype"]], content[start:][slice(*item["data_offsets"])]))
        for name, item in header.items()
    }


def points(count, seed=0):
    """Four clusters, at the corners of a tetrahedron."""
    corners = [(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]
    noise = random.Random(seed)
    labels = [row % 4 for row in range(count)]
    return {
        "input": [[x + noise.gauss(0, 0.2) for x in corners[label]] for label in labels],
        "labels": labels,
    }


def write_folder(folder, trained="training.pt2"):
    """A linear layer, batch norm and dropout. The 43 examples make three batches of 9 and two of 8."""
    shutil.copy(MODELS / trained, folder / "train.pt2")
    shutil.copy(MODELS / "eval.pt2", folder / "eval.pt2")
    write_tensors(folder / "train.safetensors", points(43))
    write_tensors(folder / "eval.safetensors", points(21, seed=1))
    (folder / "settings.toml").write_text("batch = 9\nlr = 0.1\nepochs = 6\n")
