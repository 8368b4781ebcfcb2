"""Examples with their classes."""

import random
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

HELD_OUT_SHARE = 0.2


class DataError(Exception):
    """Says what is wrong with the user's data."""


class Labelled:
    """Classes are numbered in the order of their names, or of their values if they are whole numbers."""

    def __init__(self, items: list[Any], names: Sequence[str]) -> None:
        names = [" ".join(unicodedata.normalize("NFKC", name).split()) for name in names]
        counts = Counter(names)
        if len(counts) < 2:
            raise DataError(f"a classifier needs two classes or more, and the data has {list(counts)}")
        spellings: dict[str, str] = {}
        for name in counts:
            if (other := spellings.setdefault(name.casefold().removesuffix(".0"), name)) != name:
                raise DataError(f"the labels '{other}' and '{name}' look like one class; spell them alike")
        if rare := [name for name, count in counts.items() if count == 1]:
            raise DataError(
                f"{len(rare)} of the {len(counts)} classes have a single example, such as '{rare[0]}';"
                " each needs one to train on and one to hold out"
            )
        are_numbers = all(name.removeprefix("-").isdecimal() for name in counts)
        self.classes = sorted(counts, key=int) if are_numbers else sorted(counts)
        numbers = {name: number for number, name in enumerate(self.classes)}
        self.items = items
        self.labels = [numbers[name] for name in names]

    def split(self) -> tuple[list[int], list[int]]:
        """The rows to train on and those to hold out, which are the same share of every class."""
        rows = list(range(len(self.labels)))
        random.Random(0).shuffle(rows)
        wanted = {
            label: max(1, round(count * HELD_OUT_SHARE)) for label, count in Counter(self.labels).items()
        }
        training: list[int] = []
        held_out: list[int] = []
        for row in rows:
            wanted[self.labels[row]] -= 1
            (held_out if wanted[self.labels[row]] >= 0 else training).append(row)
        return training, held_out
