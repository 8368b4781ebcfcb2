"""That PyTorch's forms of a call reach the right operation. The library's own tests cover the arithmetic."""

from harness import ProgramTest

SETUP = "a = torch.tensor([[1., 5., 3.], [4., 2., 6.]]); b = torch.tensor([2., 2., 4.]); m = a > 3"


class Bindings(ProgramTest):
    def expect_lists(self, cases: dict[str, object]) -> None:
        self.expect({f"({line}).tolist()": value for line, value in cases.items()}, SETUP)

    def test_sizes_are_taken_in_each_of_pythons_forms(self) -> None:
        forms = ["3, 2", "(3, 2)", "[3, -1]", "size=(3, 2)", "*(3, 2)", "a.T.shape", "torch.tensor(3), 2"]
        self.expect({f"a.view({form}).shape": [3, 2] for form in forms}, SETUP)

    def test_views_and_copies_take_their_arguments_by_name(self) -> None:
        shapes = {
            "a.reshape(shape=(6,))": [6],
            "torch.flatten(a[None], start_dim=1, end_dim=2)": [1, 6],
            "a.unflatten(dim=1, sizes=(3, 1)).squeeze()": [2, 3],
            "a[None, :, None].squeeze(dim=2).unsqueeze(dim=-1)": [1, 2, 3, 1],
            "torch.permute(a, dims=(1, 0)).transpose(dim0=0, dim1=1).mT": [3, 2],
            "a[None].movedim(source=0, destination=2)": [2, 3, 1],
            "b.expand(4, -1).narrow(dim=0, start=1, length=2).select(dim=1, index=0)": [2],
            "b.expand_as(a).reshape_as(a.t()).view_as(a)": [2, 3],
            "a.as_strided(size=(2, 2), stride=(1, 1), storage_offset=1).diagonal(offset=1)": [1],
            "a.split(2, dim=1)[1]": [2, 1],
            "torch.split(a, [1, 2], 1)[1]": [2, 2],
            "a.chunk(chunks=3, dim=1)[2].unbind(dim=0)[0]": [1],
            "torch.cat([a, a], axis=1).repeat(2, 1).tile((2,))": [4, 12],
            "torch.stack((b, b), dim=-1)": [3, 2],
        }
        self.expect({f"{line}.shape": shape for line, shape in shapes.items()}, SETUP)

    def test_creation_takes_pytorchs_forms(self) -> None:
        self.expect_lists(
            {
                "torch.arange(3)": [0, 1, 2],
                "torch.arange(1, 2, 0.5)": [1.0, 1.5],
                "torch.arange(start=1, end=3)": [1, 2],
                "torch.linspace(0, 1, steps=3)": [0.0, 0.5, 1.0],
                "torch.eye(1, 2, dtype=torch.long)": [[1, 0]],
                "torch.full((1,), True)": [True],
                "torch.full_like(b, 2, dtype=int)": [2, 2, 2],
                "m.new_ones(1)": [True],
                "torch.zeros(())": 0.0,
                "torch.randint(5, 6, (2,)) + torch.randint(1, size=(2,))": [5, 5],
                "torch.tensor([b[0], 7])": [2.0, 7.0],
                "torch.tensor(range(2), dtype=torch.float)": [0.0, 1.0],
            }
        )

    def test_operators_work_with_a_number_on_either_side(self) -> None:
        self.expect_lists(
            {
                "1 - b": [-1.0, -1.0, -3.0],
                "-b / 2": [-1.0, -1.0, -2.0],
                "7 // b": [3.0, 3.0, 1.0],
                "b % 3": [2.0, 2.0, 1.0],
                "2 ** b": [4.0, 4.0, 16.0],
                "3 < b": [False, False, True],
                "~m[0] & (b == 2) | (b > 9)": [True, False, False],
            }
        )

    def test_options_and_overloads_are_told_apart(self) -> None:
        self.expect_lists(
            {
                "torch.add(b, b, alpha=2)": [6.0, 6.0, 12.0],
                "b.div(3, rounding_mode='floor')": [0.0, 0.0, 1.0],
                "b.clamp(max=3)": [2.0, 2.0, 3.0],
                "b.where(m[0], 0)": [0.0, 2.0, 0.0],
                "torch.where(m[0], b, other=0)": [0.0, 2.0, 0.0],
                "b.addcmul(b, b, value=-1)": [-2.0, -2.0, -12.0],
                "F.relu(b - 3)": [0.0, 0.0, 1.0],
                "torch.max(a)": 6.0,
                "torch.max(a[0], b)": [2.0, 5.0, 4.0],
                "a.max(1).values": [5.0, 6.0],
                "a.min(dim=0, keepdim=True).indices": [[0, 1, 0]],
                "a.sum(dim=None, keepdim=True)": [[21.0]],
                "a.argmax(dim=None)": 5,
                "m.any(dim=None, keepdim=True)": [[True]],
                "m[0].all(dim=())": [False, True, False],
                "a.var(1)": [4.0, 4.0],
                "a.std(dim=1, correction=None)": [2.0, 2.0],
                "a[:, 0].var(False)": 2.25,
                "a.var(0, unbiased=False)": [2.25, 2.25, 2.25],
                "b.norm(p=1)": 8.0,
            }
        )

    def test_assignment_writes_through_to_every_alias(self) -> None:
        cases = {
            "row = a[0]; same = a; a += 1; same is a, row.tolist()": [True, [2.0, 6.0, 4.0]],
            "a[:, 1:] *= torch.tensor([0, 10]); row.tolist()": [2.0, 0.0, 40.0],
            "a[..., 0] = -1; F.relu(row, inplace=True); a[:, 0].tolist()": [0.0, -1.0],
            "b.neg_().clamp_(min=-3); b.tolist()": [-2.0, -2.0, -3.0],
            "x, y, z = b; z.fill_(8); float(b[-1]), int(x), len(b)": [8.0, -2, 3],
            "values, indices = b.max(0); b[indices:].tolist()": [8.0],
        }
        self.expect(cases, SETUP)

    def test_properties_and_conversions(self) -> None:
        cases = {
            "a.size(), a.size(-1), a.stride(), a[1].storage_offset()": [[2, 3], 3, [3, 1], 3],
            "a.ndim, a.numel(), a.shape.numel(), a.shape == (2, 3)": [2, 6, 6, True],
            "repr(a.shape[1:] + (1,))": "torch.Size([3, 1])",
            "a.long().dtype, a.to(m).dtype": ["torch.int64", "torch.bool"],
            "a.to('cpu', torch.double).dtype, a.to(dtype=torch.float32) is a": ["torch.float64", True],
            "a.cpu().device == torch.device('cpu'), torch.device('cuda', 1).index": [True, 1],
            "torch.empty(2, 3, 4, 5, memory_format=torch.channels_last).stride()": [60, 1, 15, 3],
            "torch.tensor([2 ** 63 - 1])": {"dtype": "int64", "shape": [1], "data": [2**63 - 1]},
            "torch.manual_seed(2 ** 64 - 1); x = torch.rand(3); kiln.initial_seed()": 2**64 - 1,
            "torch.manual_seed(-1); x.equal(torch.rand(3))": True,
        }
        self.expect(cases, SETUP)

    def test_gradients(self) -> None:
        cases = {
            "b.requires_grad = True; b.grad, b.grad_fn, b.is_leaf": [None, None, True],
            "(b * b).sum().backward(); b.grad.tolist()": [4.0, 4.0, 8.0],
            "b.grad /= 4; b.data -= b.grad; b.tolist()": [1.0, 1.0, 2.0],
            "b.grad = None; torch.autograd.grad((b * 3).sum(), b)[0].tolist(), b.grad": [[3.0] * 3, None],
            "torch.set_grad_enabled(False); (b * 2).requires_grad": False,
        }
        self.expect(cases, SETUP)

    def test_a_bad_argument_is_named_with_its_value(self) -> None:
        cases = {
            "a.sum('x')": "sum: dim must be 64-bit integers, got 'x'",
            "a.unsqueeze(1.0)": "unsqueeze: dim must be a 64-bit integer, got 1.0",
            "a.unsqueeze(True)": "got True",
            "a.sum(0, 1)": "sum: keepdim must be True or False, got 1",
            "a.sum(0, dim=0)": "sum: 'dim' is given twice",
            "a.t(0)": "t: one positional argument too many: 0",
            "torch.zeros()": "zeros: 'size' is missing",
            "torch.zeros(2 ** 64)": "zeros: size must be 64-bit integers",
            "a.max('x')": "max: got (Tensor, str)",
            "torch.cat([a, 1])": "cat: tensors must be a sequence of tensors",
            "a.view([1] * 30)": "view: size has 30 items",
            "a + [1]": "Tensor and list",
            "a[0.5]": "got 0.5",
            "a.shape = 1": "cannot be assigned to",
            "a and 1": "ambiguous",
            "float(a)": "float32 with shape [2, 3]",
            "x, y = b": "3 values into 2",
        }
        self.expect_errors("value", cases, SETUP)
