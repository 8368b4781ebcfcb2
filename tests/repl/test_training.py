"""Layers, optimizers and data in the REPL. Expected values and texts are PyTorch 2.13's."""

import json
import re
from pathlib import Path

from harness import REPL, ProgramTest, run

IMPORTS = "from torch import nn, optim; from torch.utils import data; import copy"

TRAINING = """
from torch import nn, optim
x = torch.sin(torch.arange(32.) * 1.7).view(16, 2)
y = (x[:, 0] * x[:, 1] > 0).long()
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), batch_size=8)
model = nn.Sequential(nn.Linear(2, 4), nn.ReLU(), nn.Linear(4, 2))
for i, p in enumerate(model.parameters()):
    p.data = torch.sin(torch.arange(p.numel()) + float(i)).view_as(p)
groups = [{'params': model[0].parameters()}, {'params': model[2].parameters(), 'lr': 0.05}]
optimizer = OPTIMIZER
scheduler = optim.lr_scheduler.StepLR(optimizer, 2, gamma=0.5)
losses = []
for epoch in range(3):
    for inputs, labels in loader:
        loss = nn.CrossEntropyLoss()(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        losses.append(loss.item())
    scheduler.step()
print(losses)
"""

LOSSES = {
    "SGD(groups, 0.5, momentum=0.9, nesterov=True)": [
        0.697,
        0.987141,
        0.579837,
        0.729248,
        0.562972,
        0.572393,
    ],
    "Adam(groups, 0.1, (0.8, 0.9), weight_decay=0.1)": [
        0.697,
        0.924432,
        0.590163,
        0.741742,
        0.580298,
        0.66787,
    ],
    "AdamW(groups, lr=0.1, weight_decay=0.5)": [0.697, 0.949029, 0.531386, 0.779383, 0.548136, 0.694388],
    "RMSprop(groups, 0.02, alpha=0.9, momentum=0.5)": [0.697, 1.038359, 0.501934, 0.868218, 0.5338, 0.712825],
}


class TrainingTest(ProgramTest):
    def output(self, script):
        path = self.folder() / "script.py"
        path.write_text(script)
        status, output, diagnostics = run(REPL, path)
        self.assertEqual(status, 0, diagnostics)
        return output

    def test_a_network_trains_to_pytorchs_losses(self):
        for optimizer, expected in LOSSES.items():
            with self.subTest(optimizer):
                losses = json.loads(self.output(TRAINING.replace("OPTIMIZER", "optim." + optimizer)))
                for loss, wanted in zip(losses, expected, strict=True):
                    self.assertAlmostEqual(loss, wanted, delta=1e-5)

    def test_the_manuals_scripts_run_and_learn(self):
        page = (Path(__file__).resolve().parents[2] / "docs/repl-training.md").read_text()
        weights = self.folder() / "spirals.safetensors"
        script = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
        output = self.output(script.replace('"spirals.safetensors"', repr(str(weights))))
        self.assertGreater(float(re.findall(r"accuracy ([\d.]+)%", output)[0]), 95)
        self.assertIn("torch.Size([2, 8])", output)
        self.expect({f"torch.load({str(weights)!r})['4.weight'].shape": [3, 32]})

    def test_a_layer_is_one_object_wherever_it_stands(self):
        self.expect(
            {
                "s[0] is lin, s[2] is lin, len(s), len(list(s.children()))": [True, True, 3, 2],
                "[name for name, _ in s.named_parameters()]": ["0.weight", "0.bias"],
                "list(s.state_dict())": ["0.weight", "0.bias", "2.weight", "2.bias"],
                "lin.weight = nn.Parameter(torch.full((1, 1), 3.)); lin.bias = None": None,
                "s(torch.ones(1)).item()": 9.0,
                "s.eval().training, lin.training": [False, False],
                "twin = copy.deepcopy(s); twin[0].weight.data.fill_(2).item()": 2.0,
                "twin(torch.ones(1)).item(), lin.weight.item(), twin[0] is twin[2]": [4.0, 3.0, True],
                "handle = lin.register_forward_hook(lambda m, x, y: y + 1); s(torch.ones(1)).item()": 13.0,
                "handle.remove(); s[1:](torch.ones(1)).item(), next(s.parameters()) is lin.weight": [
                    3.0,
                    True,
                ],
            },
            IMPORTS + "; lin = nn.Linear(1, 1); s = nn.Sequential(lin, nn.ReLU(), lin)",
        )

    def test_modules_print_as_in_pytorch(self):
        net = (
            "nn.Sequential({'conv': nn.Conv2d(1, 2, 3, padding=1), 'relu': nn.ReLU(inplace=True), "
            "'pool': nn.MaxPool2d(2), "
            "'rest': nn.ModuleList([nn.Dropout(0.1), nn.Dropout(0.1), nn.GRU(2, 3)])})"
        )
        printed = (
            "Sequential(\n"
            "  (conv): Conv2d(1, 2, kernel_size=(3, 3), stride=(1, 1), padding=(1, 1))\n"
            "  (relu): ReLU(inplace=True)\n"
            "  (pool): MaxPool2d(kernel_size=2, stride=2, padding=0, dilation=1, ceil_mode=False)\n"
            "  (rest): ModuleList(\n"
            "    (0-1): 2 x Dropout(p=0.1, inplace=False)\n"
            "    (2): GRU(2, 3)\n"
            "  )\n"
            ")"
        )
        cases = {
            f"net = {net}; str(net)": printed,
            "net.conv.kernel_size, net.rest[2].hidden_size": [[3, 3], 3],
            "str(nn.Parameter(torch.ones(1)))": "Parameter containing:\ntensor([1.], requires_grad=True)",
            "str(net.load_state_dict(net.state_dict()))": "<All keys matched successfully>",
        }
        self.expect(cases, IMPORTS)

    def test_sequence_layers_take_and_give_pytorchs_tuples(self):
        cases = {
            "y, (h, c) = nn.LSTM(4, 3, 2, batch_first=True)(x); y.shape, c.shape": [[2, 5, 3], [2, 2, 3]],
            "nn.MultiheadAttention(4, 2)(x, x, x, need_weights=False)[1]": None,
            "norm = nn.LayerNorm(4); norm.weight.data.zero_(); norm.bias.data.fill_(7).shape": [4],
            "e = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, 0.0), 2, norm)": None,
            "e(x)[0, 0].tolist(), e.norm is norm, e.layers[1].linear1.out_features": [[7.0] * 4, True, 8],
        }
        self.expect(cases, IMPORTS + "; x = torch.ones(2, 5, 4)")

    def test_a_groups_options_are_read_and_written(self):
        cases = {
            "[g['lr'] for g in o.param_groups]": [1, 0.5],
            "o.param_groups[0]['lr'] *= 0.25; a.grad = torch.ones(1); o.step(); a.item()": -0.25,
            "saved = o.state_dict(); o.param_groups[1]['momentum'] = 0.9; o.param_groups[1]['momentum']": 0.9,
            "o.load_state_dict(saved); o.param_groups[1]['momentum'], o.param_groups[1]['params'][0] is b": [
                0,
                True,
            ],
        }
        setup = "; a, b = [torch.zeros(1, requires_grad=True) for _ in 'ab']"
        self.expect(
            cases, IMPORTS + setup + "; o = optim.SGD([{'params': [a]}, {'params': b, 'lr': 0.5}], lr=1)"
        )

    def test_commands_train_nothing(self):
        setup = (
            "; m = nn.Sequential(nn.Linear(2, 2)); o = optim.SGD(m.parameters(), 0.5, 0.9)"
            "; g = torch.Generator()"
            "; s = optim.lr_scheduler.StepLR(o, 1); group = o.param_groups[0]; x = torch.ones(1, 2)"
            "; m(x).sum().backward(); o.step()"
        )
        state = (
            "m.state_dict(), m[0].weight.grad, m.training, len(m), o.state_dict(), s.state_dict(), "
            "g.get_state(), torch.get_rng_state()"
        )
        step = "m(x).sum().backward(); o.step(); s.step(); m.eval(); m.append(nn.ReLU()); group['lr'] = 7"
        _, before, explained, _, after = self.values(
            IMPORTS + setup, state, f":explain {step}", ":explain torch.rand(1, generator=g)", state
        )
        self.assertIn("sgd", explained.lower())
        self.assertEqual(before, after)

    def test_a_command_calls_an_objects_lambdas_with_its_own_variables(self):
        setup = (
            "; calls = []; k = 2; note = lambda: calls.append(sum(k for _ in 'a')) or 1"
            "; batches = iter(data.DataLoader([1, 2, 3], collate_fn=lambda samples: note())); next(batches)"
            "; s = optim.lr_scheduler.LambdaLR(optim.SGD([torch.empty(1)]), lambda epoch: note())"
        )
        commands = [":explain next(batches)", ":explain s.step()", ":help next(batches)"]
        self.assertEqual(self.values(IMPORTS + setup, *commands, "calls")[-1], [2, 2])

    def test_tutorials_can_ask_what_a_value_is(self):
        cases = {
            "[callable(v) for v in (len, lambda: 0, lin, nn.Linear, x, o, nn)]": [True] * 4 + [False] * 3,
            "isinstance(o, optim.Optimizer), isinstance(nn.Linear, type)": [True, True],
            "x in {'a': x}": False,
            "x.layout, x.layout == torch.strided": ["torch.strided", True],
            "torch.set_default_dtype(torch.float32); torch.get_default_dtype()": "torch.float32",
            "setattr(lin, 'tag', 3); lin.tag, hasattr(nn.MultiheadAttention(2, 1), 'bias')": [3, False],
            "nn.Embedding.from_pretrained(x).embedding_dim, nn.Identity(1, a=2)(x) is x": [3, True],
        }
        self.expect(cases, IMPORTS + "; x = torch.ones(2, 3); lin = nn.Linear(1, 1); o = optim.SGD([x])")

    def test_a_deep_copy_keeps_what_is_shared(self):
        cases = {
            "b = copy.deepcopy(a); b[0] is b[1], b[0] is a[0], b[2] is b[3], b[4] is b": [
                True,
                False,
                True,
                True,
            ],
            "del a[4], b[4]": None,
            "len(copy.deepcopy([[] for _ in range(50000)]))": 50000,
        }
        self.expect(cases, IMPORTS + "; a = [[1]] * 2 + [torch.ones(1)] * 2; a.append(a)")

    def test_a_loader_gives_each_sample_once(self):
        cases = {
            "[b[0].tolist() for b in data.DataLoader(d, 2)]": [[0, 1], [2, 3], [4]],
            "len(data.DataLoader(d, 2)), len(list(data.DataLoader(d, 2, drop_last=True)))": [3, 2],
            "next(iter(data.DataLoader([{7: 1}, {7: 2}], 2)))[7].tolist()": [1, 2],
            "seeded = lambda: torch.Generator().manual_seed(1)": None,
            "shuffled = lambda: data.DataLoader(range(20), 20, True, generator=seeded())": None,
            "order = lambda: next(iter(shuffled())).tolist()": None,
            "order() == order(), order() == list(range(20)), sorted(order()) == list(range(20))": [
                True,
                False,
                True,
            ],
            "sorted(x.item() for part in data.random_split(d, [0.5, 0.5]) for x, in part)": [0, 1, 2, 3, 4],
        }
        self.expect(cases, IMPORTS + "; d = data.TensorDataset(torch.arange(5))")

    def test_typed_tensors_hooks_and_destinations(self):
        cases = {
            "torch.Tensor([1, 2]).tolist(), torch.Tensor(2, 3).shape": [[1.0, 2.0], [2, 3]],
            "torch.LongTensor([1.5]).type(torch.DoubleTensor).tolist()": [1.0],
            "torch.BoolTensor(1).type(), isinstance(torch.ones(1), torch.FloatTensor)": [
                "torch.BoolTensor",
                True,
            ],
            "c = torch.empty(0); torch.add(torch.ones(2), 1, out=c) is c, c.tolist()": [True, [2.0, 2.0]],
            "a = torch.ones(1, requires_grad=True); b = a * 2; h = b.register_hook(lambda g: g * 3)": None,
            "b.retain_grad(); b.backward(); a.grad.item(), b.grad.item()": [6.0, 3.0],
            "torch.utils.checkpoint.checkpoint(lambda x, k: x * k, a, 5).backward(); a.grad.item()": 11.0,
            "torch.set_printoptions(precision=2); str(torch.ones(1) / 3)": "tensor([0.33])",
        }
        self.expect(cases)

    def test_what_cannot_be_honoured_is_refused(self):
        cases = {
            "nn.Embedding(2, 2, sparse=True)": "does not support sparse",
            "nn.MSELoss(size_average=False)": "does not support size_average",
            "data.DataLoader([1], num_workers=2)": "does not support num_workers",
            "optim.SGD([{'params': s.parameters(), 'rate': 1}])": "no option 'rate'",
            "s[0].weight = torch.ones(1, 1)": "an nn.Parameter",
            "s[0].in_features = 2": "cannot change",
            "s.append(nn.Sequential(s))": "cannot contain itself",
            "s.append(torch.relu)": "must be a module",
            "s.load_state_dict({'0.bias': torch.ones(2)})": "should be [1]",
            "t = s[:]; for layer in t: t.append(layer)": "changed size",
            "d = [0]; for _ in range(1000): d = data.DataLoader(d)": "nested more than",
            "nn.MultiheadAttention(2, 1).training = False": "call train() or eval()",
            "optim.SGD(s.parameters()).param_groups[0]['params'][0] = None": "cannot assign",
            "s.apply(optim.SGD(s.parameters()))": "a lambda or a function",
            "torch.set_default_dtype(torch.float64)": "default dtype is fixed",
            "nn.MultiheadAttention(2, 1).out_proj = s": "cannot be replaced",
            "nn.ModuleList()(torch.ones(1))": "has no forward",
            "torch.save(s, 'model.pth')": "pickle",
            "s[0].bias.backward(create_graph=True)": "second",
        }
        self.expect_errors("value", cases, IMPORTS + "; s = nn.Sequential(nn.Linear(1, 1))")

    def test_what_is_left_out_says_so(self):
        cases = {
            "torch.linalg.inv": "no linear algebra",
            "torch.eye(2).det()": "Tensor.det is left out",
            "torch.fft.rfft": "no FFT",
            "torch.autograd.functional.hessian": "second derivatives",
            "torch.complex64": "no complex numbers",
            "torch.eye(2).to_sparse()": "no sparse tensors",
            "torch.eye(2).numpy()": "no NumPy",
            "torch.jit.script": "does not compile Python",
            "torch.linalgebra": "is not defined",
        }
        self.expect_errors("name", cases)
