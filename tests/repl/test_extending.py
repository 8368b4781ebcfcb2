"""Fused functions, kernels, derivatives and hooks that a user makes in the REPL."""

from harness import ProgramTest


class ExtendingTest(ProgramTest):
    def test_a_lambda_is_fused_with_its_options_and_captured_tensors(self) -> None:
        self.expect(
            {
                "kiln.fuse(lambda x, y: (x - y).abs().sum(1))(a, 2).tolist()": [3.0, 6.0],
                "g = lambda x: torch.where(x > 1, x ** 2, -x).clamp(max=9) + w": None,
                "p, q = kiln.fuse(lambda x: (g(x), abs(x).long() // 2))(a)": None,
                "p.tolist(), q.tolist()": [[[1.0, 0.0, 5.0], [10.0, 10.0, 10.0]], [[0, 0, 1], [1, 2, 2]]],
                "kiln.fuse(lambda x: x.add(x, alpha=2).div(2, rounding_mode='floor').max())(a).item()": 7.0,
                "h = kiln.fuse(lambda x: F.leaky_relu(-x, 0.5) + F.gelu(x * 0) + F.silu(x * 0))": None,
                "h(w).tolist()": [-0.5] * 3,
                "kiln.fuse(lambda x: x - x.mean(1, keepdim=True))(a, out=a).tolist()": [[-1.0, 0.0, 1.0]] * 2,
                "a[1].tolist()": [-1.0, 0.0, 1.0],
            },
            setup="a = torch.arange(6.).view(2, 3); w = torch.ones(3)",
        )

    def test_what_cannot_be_fused_is_named(self) -> None:
        self.expect_errors(
            "value",
            {
                "kiln.fuse(lambda x: x.t())": "t is not an elementwise operation",
                "kiln.fuse(lambda x: x.mul_(2))": "works in place",
                "kiln.fuse(lambda x: x + 1)(2, out=3)": "out must be a tensor",
                "kiln.fuse(lambda x: 'text')": "expected a tensor or a number",
                "kiln.fuse(3)": "a lambda",
                "kiln.fuse(lambda x, y: x + y)(1)": "takes 2 arguments, got 1",
            },
        )

    def test_a_snippet_runs_and_its_errors_show_the_line(self) -> None:
        self.expect(
            {"kiln.ElementwiseKernel('twice', 'x', 'y', 'y = 2 * x;')(torch.ones(2)).tolist()": [2.0, 2.0]}
        )
        self.expect_errors(
            "value", {"kiln.ElementwiseKernel('k', 'x', 'y', 'y = z;')(1)": "user-source:1 | y = z;"}
        )

    def test_a_function_has_the_derivative_that_it_is_given(self) -> None:
        self.expect(
            {
                "Function = kiln.autograd.Function": None,
                "f = Function(lambda x, y: x * y, lambda g, x, y: (g * y + 100, None))": None,
                "f(a, torch.tensor([3., 5.])).sum().backward()": None,
                "a.grad.tolist()": [103.0, 105.0],
            },
            setup="a = torch.ones(2, requires_grad=True)",
        )

    def test_a_hook_runs_until_it_is_removed(self) -> None:
        self.expect(
            {
                "handle = a.register_post_accumulate_grad_hook(lambda leaf: seen.add_(leaf.grad))": None,
                "(a * 3).backward()": None,
                "handle.remove()": None,
                "(a * 4).backward()": None,
                "seen.item(), a.grad.item()": [3.0, 7.0],
            },
            setup="a = torch.tensor(1., requires_grad=True); seen = torch.tensor(0.)",
        )
