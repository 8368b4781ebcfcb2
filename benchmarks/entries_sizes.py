"""From a sample's sizes of 2 to 5 to a mid size, by one rule for every entry.

A wide case multiplies each size above 1 by one factor, which keeps most relations between them. A short case
turns each 4 into 3. Then `n` is chosen so that the largest argument or result has about ELEMENTS elements.
"""

import ast
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

ELEMENTS = 2**18
FACTORS = [128, 64, 32, 16, 8, 4, 2]
LEAST_N = 8
# The parameters whose integers are sizes too.
SIZE_PARAMETERS = {"size", "sizes", "shape", "normalized_shape", "output_size", "num_classes", "C", "HxW"}
# A filter's window, a grid's coordinates and an affine matrix keep their sizes.
GROWING_DIMENSIONS = {"weight": slice(2), "grid": slice(-1), "theta": slice(1)}


@dataclass(frozen=True)
class Described:
    """A tensor. `kind` is as in a sample."""

    kind: str
    shape: tuple[int, ...]
    layout: str = ""


@dataclass(frozen=True)
class Named:
    """`torch.name`."""

    name: str


@dataclass(frozen=True)
class Scale:
    n: int = LEAST_N
    factor: int = 1
    is_short: bool = False
    # For sizes that must multiply to a tensor's, as a view's do.
    grows_last_only: bool = False

    def size(self, node: ast.expr, grows: bool = True) -> int:
        if isinstance(node, ast.Name):
            return self.n
        size = int(ast.literal_eval(node))
        if size == 1 or not grows:
            return size
        return 3 if self.is_short and size == 4 else size * self.factor

    def tensor(self, parameter: str, node: ast.Subscript) -> Described:
        sizes = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        growing = range(len(sizes))[GROWING_DIMENSIONS.get(parameter, slice(None))]
        kind = ast.unparse(node.value)
        if parameter == "params":
            # Larger weights make a recurrent network chaotic, and no two libraries would agree.
            kind = "small"
        if kind.startswith("index"):
            kind = f"index{self.size(ast.Constant(int(kind[5:])))}"
        return Described(kind, tuple(self.size(size, dim in growing) for dim, size in enumerate(sizes)))

    def value(self, parameter: str, node: ast.expr, grows: bool = True) -> Any:
        if isinstance(node, ast.Tuple):
            last = node.elts[-1]
            return [
                self.value(parameter, item, item is last or not self.grows_last_only) for item in node.elts
            ]
        if isinstance(node, ast.Subscript):
            return self.tensor(parameter, node)
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Subscript):
            return replace(self.tensor(parameter, node.value), layout=node.attr)
        if isinstance(node, ast.Attribute):
            return Named(node.attr)
        if isinstance(node, ast.Name) or (parameter in SIZE_PARAMETERS and ast.unparse(node).isdigit()):
            return self.size(node, grows)
        return ast.literal_eval(node)

    def apply(self, arguments: dict[str, str]) -> dict[str, Any]:
        values = {
            name: self.value(name, ast.parse(text, mode="eval").body) for name, text in arguments.items()
        }
        # A layout's strides go with its sizes, where a window's do not.
        if "stride" in values and "size" in values:
            values["stride"] = [self.size(ast.Constant(stride)) for stride in values["stride"]]
        return values


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def largest_argument(values: dict[str, Any]) -> int:
    tensors = [each for each in leaves(list(values.values())) if isinstance(each, Described)]
    shapes = [tensor.shape for tensor in tensors] + [tuple(leaves(values.get("size") or 1))]
    return max(map(math.prod, shapes))


def candidates(sizing: str) -> Iterator[Scale]:
    if sizing == "short":
        yield Scale(is_short=True)
    else:
        for factor in FACTORS:
            yield Scale(factor=factor)
            yield Scale(factor=factor, grows_last_only=True)
    yield Scale()


def choose_sizes(
    arguments: dict[str, str], sizing: str, largest_result: Callable[[dict[str, Any]], int | None]
) -> dict[str, Any]:
    """`largest_result` runs the peer, and gives None if it refuses the arguments."""
    if sizing == "fixed":
        return Scale().apply(arguments)

    def extents(scale: Scale) -> list[int]:
        values = scale.apply(arguments)
        result = largest_result(values) if largest_argument(values) <= 2 * ELEMENTS else None
        return [] if result is None else [largest_argument(values), max(result, 1)]

    for scale in candidates(sizing):
        first = extents(scale)
        if not first or max(first) > ELEMENTS or not (doubled := extents(replace(scale, n=2 * LEAST_N))):
            continue
        # Each extent is some power of n.
        powers = [round(math.log2(after / before)) for before, after in zip(first, doubled, strict=True)]
        growth = [
            (ELEMENTS / size) ** (1 / power) for size, power in zip(first, powers, strict=True) if power > 0
        ]
        return replace(scale, n=int(LEAST_N * min(growth, default=1))).apply(arguments)
    return Scale().apply(arguments)
