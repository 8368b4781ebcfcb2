"""make.py: writes the .pt2 files beside it, and PyTorch's answers in answers.safetensors.

Run it with PyTorch 2.13. Under PyTorch 2.10 it writes only the files whose names end in -2.10.
"""

import copy
import io
import json
import zipfile
from collections import namedtuple
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn
from torch.export import Dim
from torch.utils._pytree import tree_leaves

HERE = Path(__file__).parent
IS_OLD = torch.__version__.startswith("2.10")
answers = {}


def export(name, module, args, dynamic=None, kwargs=None, forms=("",), old_too=False):
    if IS_OLD and not old_too:
        return
    for form in forms:
        program = torch.export.export(
            copy.deepcopy(module), copy.deepcopy(args), kwargs, dynamic_shapes=dynamic
        )
        if form:
            program = program.run_decompositions()
        # Stack traces hold the paths of the machine that exported.
        for inner in program.graph_module.modules():
            for node in inner.graph.nodes if isinstance(inner, torch.fx.GraphModule) else []:
                for key in ("stack_trace", "from_node", "source_fn_stack"):
                    node.meta.pop(key, None)
        torch.export.save(program, HERE / f"{name}{form}{'-2.10' if IS_OLD else ''}.pt2")


def keep(prefix, tensors):
    for i, tensor in enumerate(t for t in tree_leaves(tensors) if isinstance(t, torch.Tensor)):
        answers[f"{prefix}.{i}"] = tensor.detach().clone().contiguous()


def seeded(module):
    """Weights that every version of PyTorch makes alike."""
    with torch.no_grad():
        for i, parameter in enumerate(module.parameters()):
            parameter.copy_((torch.arange(parameter.numel()) * 1.7 + i).sin().view_as(parameter) * 0.6)
    return module


class Text(nn.Module):
    """A tied head, a frozen norm, a constant, a rotary table, a mask of -3.4e38, and named outputs."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(11, 8)
        self.block = nn.ModuleDict({"qkv": nn.Linear(8, 24), "norm": nn.LayerNorm(8)})
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.embedding.weight
        self.block.norm.bias.requires_grad_(False)
        self.register_buffer("frequencies", torch.linspace(0.3, 1, 8)[None], persistent=False)
        self.shift = torch.tensor(0.25)

    def forward(self, ids, mask, scaled=True):
        positions = torch.arange(ids.shape[1], device=ids.device)[:, None] + 1000.0
        x = self.embedding(ids) + (positions @ self.frequencies).cos().to(self.head.weight.dtype)
        bias = (1.0 - mask[:, None, :].float()) * torch.finfo(torch.float32).min
        states = self.block.norm(x + F.scaled_dot_product_attention(*self.block.qkv(x).chunk(3, -1), bias))
        return {"logits": self.head(states) + self.shift, "extra": (None, states * (2 if scaled else 1))}


class Cache(nn.Module):
    """Writes a buffer through a view, returns another view of it, and writes its input."""

    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(4, 2), persistent=False)
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, x, position):
        self.rows.view(2, 2, 2).flatten(0, 1).index_copy_(0, position, x)
        self.calls += 1
        x.mul_(10)
        return self.rows[:3]


class Window(nn.Module):
    """Two caches that are constants, as those of transformers are. A sum reads the second too."""

    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(4), requires_grad=False)
        self.keys, self.values = torch.zeros(3, 4), torch.zeros(3, 4)

    def forward(self, x, position):
        x = x * self.scale
        keys, values = (cache.index_copy_(0, position, x) for cache in (self.keys, self.values))
        return F.scaled_dot_product_attention(x, keys, values), values.sum()


class Flow(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)

    def forward(self, x):
        with torch.no_grad():
            frozen = self.layer(x)
        with torch.autocast("cpu", dtype=torch.bfloat16):
            narrow = self.layer(x)
        y = torch.cond(x.sum() > 0, lambda a: a.sin(), lambda a: a * a.shape[0] ** -0.5, (self.layer(x),))
        return y[y[:, 0] > 0], frozen, narrow, x.clamp(max=float("inf"))


class Loop(nn.Module):
    def forward(self, x):
        return torch.ops.higher_order.while_loop(lambda a: a.sum() < 100, lambda a: (a * 2,), (x,), ())[0]


Pair = namedtuple("Pair", "short odd")
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="Pair")


class Sizes(nn.Module):
    """A range, a derived size, equal sizes, a guard, nested inputs and an integer that varies."""

    def forward(self, pair, count, *, same, even):
        even = even[0]
        if even.shape[0] % 2 != 0:
            return even
        return pair.short.sum() + pair.odd.sum() + (same * pair.short).sum() + even.sum() * count


class Strides(nn.Module):
    def forward(self, image, written):
        written.view(-1)[1] = -1.0
        return image.as_strided((2, 2), (1, 6), 1) * 1, image.view(-1) * 1


class Halves(nn.Module):
    """Two parameters that show different parts of one storage."""

    def __init__(self):
        super().__init__()
        whole = torch.arange(8.0)
        self.whole = nn.Parameter(whole)
        self.first, self.second = nn.Parameter(whole[:4]), nn.Parameter(whole[4:])

    def forward(self, x):
        return x * self.first + self.second


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Sequential(nn.Embedding(3, 2))

    def forward(self, ids):
        return self.inner(ids)


class Products(nn.Module):
    """Each way in which a product reads a weight, and two matrices that cannot be int8."""

    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(40, 40)
        self.plain, self.rows = nn.Parameter(torch.empty(40, 24)), nn.Parameter(torch.empty(17, 24))
        self.bias = nn.Parameter(torch.empty(1, 24))
        self.both_ways, self.summed = nn.Parameter(torch.empty(17, 3)), nn.Parameter(torch.empty(17, 17))

    def forward(self, x):
        x = torch.cond(x.sum() > 0, lambda a: self.inner(a).tanh(), lambda a: a.cos(), (x,))
        x = torch.addmm(self.bias, x, self.plain).sin()[None] @ self.rows.T
        return (x @ self.both_ways @ self.both_ways.T).tanh() @ self.summed + self.summed.sum()


class Routes(nn.Module):
    """Splits by sizes that it reads from its data."""

    def forward(self, x, sizes):
        first, second = x.split(sizes.tolist())
        return first.exp(), second.sin()


class Insists(nn.Module):
    """Only a large second input will do."""

    def forward(self, x, count):
        length = count.item()
        torch._check(length >= 100)
        return x.narrow(0, 0, length).narrow(0, 99, 1).exp()


class Lacking(nn.Module):
    def forward(self, x):
        return torch.linalg.inv(x) + torch.fft.fft(x).real


def as_if_on_a_gpu(name):
    """The same file with every device renamed, deflated as a user's own zip would leave it."""
    packed = io.BytesIO()
    with (
        zipfile.ZipFile(HERE / f"{name}.pt2") as old,
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for entry in old.namelist():
            data = old.read(entry)
            if entry.endswith(".json"):
                cpu, gpu = (json.dumps({"type": t, "index": i}) for t, i in (("cpu", None), ("cuda", 3)))
                data = data.replace(cpu.encode(), gpu.encode())
            new.writestr("another folder/" + entry.split("/", 1)[1], data)
    (HERE / f"{name}-gpu.pt2").write_bytes(packed.getvalue())


def as_fuzzing_seed(name):
    """Without checksums, so that a changed byte gets past the archive."""
    data = (HERE / f"{name}.pt2").read_bytes()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for entry in archive.infolist():
            data = data.replace(entry.CRC.to_bytes(4, "little"), bytes(4))
    (HERE / f"../../fuzz/seeds/model/{name}.pt2").write_bytes(data)


class Bag(nn.Module):
    """A classifier of texts, for the fine-tuning example."""

    def __init__(self):
        super().__init__()
        self.scores = nn.Embedding(8, 2)

    def forward(self, input_ids, attention_mask):
        return (self.scores(input_ids) * attention_mask.unsqueeze(2)).sum(1)


def main():
    both = ("", "-decomposed")
    torch.manual_seed(0)
    text = seeded(Text())
    ids, mask = torch.randint(11, (3, 5)), torch.tensor([[1] * 5, [1, 1, 1, 0, 0], [0] * 5])
    free = {0: Dim.AUTO, 1: Dim.AUTO}
    export("text", text, (ids, mask), (free, free, None), {"scaled": True}, both, old_too=True)
    half = copy.deepcopy(text).bfloat16()
    half.frequencies = text.frequencies
    export("text-bfloat16", half, (ids, mask))
    export("cache", Cache(), (torch.ones(2, 2), torch.tensor([0, 1])), ({0: Dim.AUTO},) * 2, None, both, True)
    flow = seeded(Flow())
    x = torch.randn(6, 3) + 1
    export("flow", flow, (x,), ({0: Dim.AUTO},), None, both, old_too=True)
    if IS_OLD:
        return

    keep("text.in", (ids, mask))
    keep("text.out", text(ids, mask))
    keep("text.half", half(ids, mask))
    keep("text.one", text(ids[:1, :1], mask[:1, :1]))
    text(ids, mask)["logits"].square().mean().backward()
    keep("text.grad", (text.embedding.weight.grad, text.block.qkv.weight.grad))
    keep("flow.in", x)
    keep("flow.out", flow(x))
    keep("flow.negated", flow(-x[:5]))
    as_if_on_a_gpu("text")

    export("loop", Loop(), (torch.ones(2),))
    n = Dim("n", min=3, max=9)
    others = {"same": torch.ones(4), "even": [torch.ones(6)]}
    shapes = (Pair({0: n}, {0: 2 * n + 1}), Dim.DYNAMIC, {0: n}, [{0: Dim.AUTO}])
    export("sizes", Sizes(), (Pair(torch.ones(4), torch.ones(9)), 5), shapes, others)
    export("strides", Strides(), (torch.ones(1, 2, 2, 3), torch.ones(2, 3)))
    export("window", Window(), (torch.ones(1, 4), torch.tensor([0])))
    export("halves", Halves(), (torch.ones(4),))
    export("lookup", Lookup(), (torch.tensor([0, 1]),))
    export("products", seeded(Products()), (torch.ones(3, 40),), ({0: Dim.AUTO},), None, both)
    export("bag", seeded(Bag()), (ids % 8, mask.long()), [{0: Dim.AUTO, 1: Dim.AUTO}] * 2)
    export("routes", Routes(), (torch.ones(7), torch.tensor([3, 4])))
    export("insists", Insists(), (torch.ones(200), torch.tensor(150)))
    for name in ("cache", "flow", "sizes"):
        as_fuzzing_seed(name)
    export("lacking", Lacking(), (torch.eye(2),))

    norms = seeded(nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.5)))
    export("training", norms.train(), (x,), ({0: Dim.AUTO},), None, both)
    export("eval", norms.eval(), (x,), ({0: Dim.AUTO},))
    norms.train()(x)
    keep("norms.statistics", (norms[1].running_mean, norms[1].running_var))
    keep("norms.eval", norms.eval()(x))
    save_file(answers, HERE / "answers.safetensors")


main()
