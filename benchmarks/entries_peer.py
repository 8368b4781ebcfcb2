"""entries_peer.py THREADS LIBRARY FOLDER: PyTorch's side of entries_compare.py. It answers these lines.

prepare CASE   chooses the sizes, writes the inputs into the folder, and runs the case
compare FILE   "ok" if those are its results too
time N         the seconds of N more such calls, made from the library
"""

import ctypes
import functools
import json
import operator
import sys
import warnings
import zlib
from pathlib import Path
from typing import Any

import torch
from entries_cases import Case, Form, Parameter
from entries_sizes import Described, Named, choose_sizes, leaves
from safetensors.torch import load_file, save_file

RANGES = {
    "float": (-2, 2),
    "sorted": (-2, 2),
    "positive": (0.2, 2),
    "unit": (0.1, 0.9),
    "large": (1.5, 3),
    "small": (-0.05, 0.05),
}
# Of the norm of the difference, as a share of the result's.
TOLERANCES = {"float32": 1e-3, "float16": 1e-2, "bfloat16": 5e-2}
REFUSALS = (RuntimeError, TypeError, ValueError, IndexError, AttributeError, AssertionError)


def memory_order(tensor: Described) -> list[int]:
    dims = list(range(len(tensor.shape)))
    return {"": dims, "T": dims[::-1], "last": dims[:1] + dims[2:] + dims[1:2]}[tensor.layout]


def restoring_order(tensor: Described) -> list[int]:
    return [memory_order(tensor).index(dim) for dim in range(len(tensor.shape))]


@functools.lru_cache(maxsize=64)
def stored(tensor: Described, dtype: str, place: str) -> torch.Tensor:
    """The elements in the order of memory. Equal descriptions differ by their place among the arguments."""
    generator = torch.Generator().manual_seed(zlib.crc32(place.encode()))
    shape = [tensor.shape[dim] for dim in memory_order(tensor)]
    if tensor.kind in RANGES:
        values = (
            torch.empty(shape).uniform_(*RANGES[tensor.kind], generator=generator).to(getattr(torch, dtype))
        )
        return values.sort().values if tensor.kind == "sorted" else values
    if tensor.kind == "bool":
        return torch.randint(2, shape, generator=generator).bool()
    low, high = (1, 10) if tensor.kind == "int" else (0, int(tensor.kind[5:]))
    return torch.randint(low, high, shape, generator=generator)


def for_pytorch(value: Any, dtype: str, place: str) -> Any:
    if isinstance(value, list):
        return [for_pytorch(item, dtype, f"{place}.{i}") for i, item in enumerate(value)]
    if isinstance(value, Described):
        return stored(value, dtype, place).clone().permute(restoring_order(value))
    return getattr(torch, value.name) if isinstance(value, Named) else value


def for_kiln(value: Any, dtype: str, place: str, folder: Path) -> str:
    """In the notation of entries_worker.cpp."""
    if isinstance(value, list):
        items = [for_kiln(item, dtype, f"{place}.{i}", folder) for i, item in enumerate(value)]
        return " ".join([f"list {len(value)}", *items])
    if isinstance(value, Described):
        file = folder / f"{place}.safetensors"
        save_file({"x": stored(value, dtype, place)}, file)
        order = for_kiln(restoring_order(value), dtype, place, folder)
        return f"tensor {json.dumps(str(file), ensure_ascii=False)} {order}"
    if isinstance(value, Named):
        return f"dtype {value.name}"
    return f"text {json.dumps(value)}" if isinstance(value, str) else f"literal {value}"


def widened(value: Any) -> Any:
    if isinstance(value, list):
        return [widened(item) for item in value]
    return value.float() if isinstance(value, torch.Tensor) and value.is_floating_point() else value


def shown(value: Any) -> str:
    if isinstance(value, Described):
        return f"[{','.join(map(str, value.shape))}]" + (value.layout and f".{value.layout}")
    if isinstance(value, list):
        return f"({','.join(map(shown, value))})"
    return value.name if isinstance(value, Named) else repr(value)


def call(case: Case, values: dict[str, Any]) -> Any:
    positional: list[Any] = []
    keywords = dict(values)
    for parameter in case.parameters:
        if parameter.is_keyword_only or parameter.name not in values:
            break
        value = keywords.pop(parameter.name)
        positional += value if parameter.is_variadic and isinstance(value, list) else [value]
        # Only some functions take their sizes one by one, and all take tensors so.
        if parameter.is_variadic and isinstance(value, list) and isinstance(value[0], int):
            positional[-len(value) :] = [value]
    if case.forms & Form.ATTRIBUTE:
        return getattr(positional[0], case.name)
    homes = {
        Form.FUNCTION: torch,
        Form.FUNCTIONAL: torch.nn.functional,
        Form.METHOD: torch.Tensor,
        Form.ATEN: torch.ops.aten,
    }
    home = next(module for form, module in homes.items() if case.forms & form)
    return operator.attrgetter(case.name)(home)(*positional, **keywords)


def as_tensors(result: Any) -> list[torch.Tensor]:
    numbers = [each for each in leaves(result) if isinstance(each, torch.Tensor | int | float)]
    return [torch.as_tensor(each) for each in numbers]


class Peer:
    def __init__(self, library: str, folder: Path) -> None:
        self.replayer = ctypes.CDLL(library)
        self.replayer.seconds_of.restype = ctypes.c_double
        self.folder = folder
        self.sizes: dict[str, dict[str, Any]] = {}

    def choose(self, case: Case) -> dict[str, Any]:
        def largest_result(values: dict[str, Any]) -> int | None:
            try:
                result = call(
                    case, {name: for_pytorch(each, "float32", name) for name, each in values.items()}
                )
            except REFUSALS:
                return None
            return max((tensor.numel() for tensor in as_tensors(result)), default=1)

        key = repr((case.entry, case.arguments, case.sizing))
        if key not in self.sizes:
            self.sizes[key] = choose_sizes(case.arguments, case.sizing, largest_result)
        return self.sizes[key]

    def prepare(self, case: Case) -> dict[str, str]:
        values = self.choose(case)
        answer = {
            "shown": ", ".join(shown(values[each.name]) for each in case.parameters if each.name in values)
        }
        # A function that takes no tensor is told the dtype.
        has_tensor = any(isinstance(each, Described) for each in leaves(list(values.values())))
        if (
            case.dtype != "float32"
            and not has_tensor
            and any(each.name == "dtype" for each in case.parameters)
        ):
            values = values | {"dtype": Named(case.dtype)}
        elif case.dtype != "float32" and not any(
            isinstance(each, Described) and each.kind in RANGES for each in leaves(list(values.values()))
        ):
            return answer | {"repeats": "it takes no floats"}
        arguments = {name: for_pytorch(each, case.dtype, name) for name, each in values.items()}
        state = torch.get_rng_state()
        self.replayer.start_recording()
        try:
            result = call(case, arguments)
        except REFUSALS as error:
            return answer | {"problem": f"PyTorch refuses: {str(error).splitlines()[0][:90]}"}
        finally:
            operators = self.replayer.stop_recording()
        if operators == 0:
            return answer | {"problem": "PyTorch runs no operator"}
        self.case, self.values, self.results = case, values, as_tensors(result)
        self.is_random = not torch.equal(state, torch.get_rng_state())
        words = [
            for_kiln(values[name], case.dtype, name, self.folder) if name in values else "default"
            for name, *_ in case.parameters
        ]
        return answer | {"arguments": " ".join(words)}

    def difference(self, ours: torch.Tensor, theirs: torch.Tensor) -> float:
        """As a share of what is tolerated."""
        if ours.dtype == theirs.dtype and torch.equal(ours, theirs):
            return 0
        ours, theirs = (each.float().nan_to_num(7e9, 8e9, -8e9).clamp(-8e9, 8e9) for each in (ours, theirs))
        if self.is_random:
            ours, theirs = (torch.stack(torch.std_mean(each)) for each in (ours, theirs))
        tolerance = 0.1 if self.is_random else TOLERANCES[self.case.dtype]
        return float((ours - theirs).norm() / (tolerance * theirs.norm() + 1e-30))

    def first_difference(self, saved: dict[str, torch.Tensor], results: list[torch.Tensor]) -> str:
        for i, theirs in enumerate(results):
            ours = saved.get(str(i))
            if ours is None or ours.shape != theirs.shape:
                # What ATen's operators give besides their results is scratch, whose form is their own.
                if i > 0 and self.case.forms & Form.ATEN:
                    continue
                return f"result {i} has another shape"
            # Indices may be those of other, equal elements, so the values stand for them.
            if i > 0 and results[0].is_floating_point() and not theirs.is_floating_point():
                continue
            if self.case.name == "argsort":
                source = for_pytorch(self.values["input"], self.case.dtype, "input")
                ours, theirs = (source.gather(self.values.get("dim", -1), each) for each in (ours, theirs))
            if "empty" not in self.case.name and not self.difference(ours, theirs) <= 1:
                return f"result {i} differs"
        return ""

    def compare(self, file: str) -> str:
        saved = load_file(file)
        problem = self.first_difference(saved, self.results)
        if problem and self.case.dtype != "float32":
            # Some of PyTorch's kernels round each step to the half type, and kiln's do not.
            halves = {name: for_pytorch(each, self.case.dtype, name) for name, each in self.values.items()}
            wide = {name: widened(each) for name, each in halves.items()}
            problem = self.first_difference(saved, as_tensors(call(self.case, wide)))
        return problem or "ok"


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(int(sys.argv[1]))
    torch.manual_seed(0)
    peer = Peer(sys.argv[2], Path(sys.argv[3]))
    print(f"libtorch {torch.__version__}", flush=True)
    for line in sys.stdin:
        command, text = line.rstrip("\n").split(" ", 1)
        if command == "prepare":
            case = Case(**json.loads(text))
            case.parameters = [Parameter(*each) for each in case.parameters]
            print(json.dumps(peer.prepare(case)), flush=True)
        else:
            print(
                peer.compare(text) if command == "compare" else peer.replayer.seconds_of(int(text)),
                flush=True,
            )


if __name__ == "__main__":
    main()
