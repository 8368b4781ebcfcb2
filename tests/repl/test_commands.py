"""The lines that start with a colon."""

import os
import re
import unittest

from harness import ProgramTest

SETUP = "a = torch.tensor([[1., 2., 3.], [4., 5., 6.]])"


class Commands(ProgramTest):
    def test_explain_shows_the_merge_the_class_and_the_kernel(self) -> None:
        lines = [":explain a + a", ":explain a + a[0]", ":explain a[0, 0] + 1", ":explain a[:0].mul_(2)"]
        _, dense, strided, scalar, empty, view = self.values(SETUP, *lines, ":explain a.t()")
        self.assertIn("shape   [2, 3], merged [6]", dense)
        self.assertIn("strides [3, 1], merged [1]", dense)
        self.assertRegex(dense, r"class   contiguous(.|\n)*kernel  [0-9a-f]{16,}, origin: \w+, compile time")
        self.assertIn("class   strided", strided)
        self.assertIn("class   scalar", scalar)
        self.assertIn("empty: no launch", empty)
        self.assertNotIn("kernel", empty)
        self.assertIn("no kernel", view)

    def test_source_is_cuda_on_any_device(self) -> None:
        _, cuda, cpu = self.values(SETUP, ":source a + a", ":cpp a + a")
        self.assertRegex(cuda, r"^// add\(float32, float32\)(.|\n)*cuda/platform")
        self.assertRegex(cpu, r"^// add\(float32, float32\)")
        self.assertNotIn("cuda", cpu)

    @unittest.skipIf(os.environ.get("KILN_TEST_NVRTC") == "false", "built without CUDA")
    def test_ptx_needs_no_gpu(self) -> None:
        self.assertRegex(self.values(SETUP, ":ptx a + a")[1], r"\.target sm_(.|\n)*add(\.rn)?\.f32")

    def test_stats_count_launches(self) -> None:
        _, before, _, after = self.values(SETUP, ":stats", "a + a; a + a", ":stats")
        first, second = (int(re.findall(r"launches +(\d+)", text)[0]) for text in (before, after))
        self.assertEqual(second - first, 2)

    def test_help_lists_commands_forms_and_names(self) -> None:
        commands, forms, names = self.values(":help", ":help torch.amax", ":help F")
        self.assertIn(":explain EXPR", commands)
        self.assertEqual(forms, "amax(input, dim=(), keepdim=False)\n")
        self.assertIn("relu", names.split())

    def test_no_command_changes_a_variable_or_the_random_state(self) -> None:
        setup = f"{SETUP}; row = a[0]; held = [row]; zero = a.zero_; f = lambda: row.add_(1); n = 1"
        changes = ["a += 1", "a[1] = 0", "held[0].add_(1)", "held[0] = 2", "zero()", "f()", "n = 2"]
        changes += ["torch.rand(2)", "torch.set_grad_enabled(False)"]
        commands = [f":{name} {change}" for name in ("explain", "source", "time") for change in changes]
        commands.append(":explain del n")
        state = "a, held, n, torch.rand(2), torch.is_grad_enabled()"
        start = f"{setup}; torch.manual_seed(3)"
        self.assertEqual(self.values(start, *commands, state)[-1], self.values(start, state)[-1])

    def test_no_command_changes_a_list_a_dict_or_an_iterator(self) -> None:
        setup = "a = []; b = a; d = {1: a}; r = range(3); add = a.append; z = zip(r, 'abc'); next(z)"
        setup += "; g = (b.append(i) for i in r); i = 7"
        changes = ["a.append(1)", "add(1)", "d[1] += [1]", "d.clear()", "r[0] = 5", "list(z)", "list(g)"]
        changes += ["for i in r: b.append(i)"]
        commands = [f":{name} {change}" for name in ("explain", "time") for change in changes[:2]]
        commands += [f":explain {change}" for change in changes[2:]]
        *_, aliased, state = self.values(
            setup, *commands, ":help list(g); d[1]", "a[:], len(d), r, i, list(z), len(list(g))"
        )
        self.assertTrue(aliased.startswith("[0, 1, 2]\n"), aliased)
        self.assertEqual(state, [[], 1, [0, 1, 2], 7, [[1, "b"], [2, "c"]], 3])

    def test_commands_see_the_real_layout_and_aliasing(self) -> None:
        setup = f"{SETUP}; left = a[:, :2]; right = a[:, 1:]; flat = a.view(-1); x = flat[:5]; y = flat[1:]"
        lines = [":explain right + left", ":explain x += y", ":help right.storage_offset()"]
        _, explained, overlapping, offset = self.replies(setup, *lines)
        self.assertIn("[2, 2], strides [3, 1]", explained["value"])
        self.assertIn("overlap", overlapping["error"])
        self.assertEqual(offset["value"], "1\n")

    def test_commands_leave_gradients_and_the_graph_alone(self) -> None:
        setup = f"{SETUP}.requires_grad_(); y = a * a; loss = y.sum()"
        commands = [":explain loss.backward()", ":explain y.mul_(2)", ":time (a * a).sum().backward()"]
        *_, before, after = self.values(setup, *commands, "a.grad", "loss.backward(); a.grad[0].tolist()")
        self.assertEqual((before, after), (None, [2.0, 4.0, 6.0]))

    def test_an_error_in_the_data_belongs_to_its_line_and_binds_nothing(self) -> None:
        lines = ["n = torch.tensor([1, 0]); q = 5", "q = n // n", "q", ":explain n // n", "n.tolist()"]
        _, divided, kept, explained, later = self.replies(*lines)
        self.assertIn("zero", divided["error"])
        self.assertIn("zero", explained["error"])
        self.assertEqual((kept, later), ({"value": 5}, {"value": [1, 0]}))
