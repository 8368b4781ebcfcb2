"""Exported models in the REPL."""

from pathlib import Path

from harness import REPL, ProgramTest, run

DATA = Path(__file__).resolve().parents[1] / "model/data"


def loading(name):
    return f"m = torch.export.load({str(DATA / f'{name}.pt2')!r}).module()"


class ModelsTest(ProgramTest):
    def test_a_model_is_called_and_trained_as_in_python(self):
        self.expect(
            {
                "m(torch.full((4,), 2.)).tolist()": [4.0, 7.0, 10.0, 13.0],
                "m(x=torch.ones(4)).sum().backward()": None,
                "m.get_parameter('second').grad.tolist()": [1.0] * 4,
                "m.state_dict()['first'].tolist()": [0.0, 1.0, 2.0, 3.0],
                "m.load_state_dict({'first': torch.zeros(4)}, strict=False)": None,
                "m.load_state_dict({}, strict=False).missing_keys": ["whole", "first", "second"],
                "m.to(torch.float64)(torch.ones(4)).tolist()": [4.0, 5.0, 6.0, 7.0],
            },
            setup=loading("halves"),
        )

    def test_a_model_is_a_module_like_any_other(self):
        cases = {
            "net = torch.nn.Sequential(m, torch.nn.ReLU()); net[0] is m": True,
            "net(-torch.ones(4)).tolist()": [4.0, 4.0, 4.0, 4.0],
            "m.second = torch.nn.Parameter(torch.zeros(4)); m(torch.ones(4)).tolist()": [0.0, 1.0, 2.0, 3.0],
            "net.get_parameter('0.second') is m.second": True,
        }
        self.expect(cases, setup=loading("halves"))

    def test_a_load_that_is_not_strict_skips_another_shape_with_a_warning(self):
        load = "m.load_state_dict({'first': torch.ones(5), 'second': torch.zeros(4)}, strict=False)"
        script = f"{loading('halves')}\n{load}\n{load}.misshapen_keys\nm.second.tolist()\n"
        status, output, diagnostics = run(REPL, stdin=script.encode())
        self.assertEqual((status, output), (0, "['first']\n[0.0, 0.0, 0.0, 0.0]\n"))
        self.assertIn("warning: load_state_dict skipped ['first']", diagnostics)

    def test_a_models_hooks_change_no_variable_during_a_command(self):
        hooks = (
            "seen = []; m.second.register_hook(lambda grad: seen.append('backward'))"
            "; m.register_forward_hook(lambda module, x, y: seen.append('forward'))"
        )
        step = "m(torch.ones(4)).sum().backward()"
        values = self.values(loading("halves"), hooks, f":explain {step}", f"{step}; seen")
        self.assertEqual(values[-1], ["forward", "backward"])

    def test_a_hook_that_a_command_leaves_on_a_model_does_nothing(self):
        hook = ":explain m.second.register_hook(lambda grad: grad * 0)"
        backward = "m(torch.ones(4)).sum().backward(); m.second.grad.tolist()"
        self.assertEqual(self.values(loading("halves"), hook, backward)[2], [1.0] * 4)

    def test_explain_shows_a_models_schedule_in_either_grad_mode(self):
        call = ":explain m(torch.ones(4))"
        lines = [
            call,
            call + ".sum().backward()",
            "torch.is_grad_enabled()",
            "torch.set_grad_enabled(False)",
            call,
        ]
        _, tracked, trained, mode, _, untracked = self.values(loading("halves"), *lines)
        self.assertRegex(tracked, r"ran eagerly.*\nschedule on .*2 steps became 1")
        self.assertIn("ran eagerly", trained)
        self.assertNotIn("steps became", trained)
        self.assertTrue(mode)
        self.assertIn("joined [mul] and [add]", untracked)
        self.assertNotIn("ran eagerly", untracked)

    def test_a_graph_is_captured_replayed_and_explained(self):
        setup = "a = torch.tensor([-3., 1.]); g = kiln.Graph(lambda: (a + 1).relu())"
        cases = {"g.replay().tolist()": [0.0, 2.0], "a += 5; g.replay().tolist()": [3.0, 7.0], "g.size()": 1}
        self.expect(cases, setup=setup)
        self.expect_errors(
            "value", {"kiln.Graph(a)": "a lambda", "kiln.Graph(lambda: a[0].item())": "item"}, setup=setup
        )
        explained = self.values(
            setup, ":explain kiln.Graph(lambda: (a + 1).relu().sin() * torch.ones(3, 1))"
        )[1]
        self.assertIn("joined [add] and [relu]", explained)
        self.assertRegex(explained, "did not join .*: it would compute each element many times")

    def test_inputs_and_outputs_are_nested_as_in_python(self):
        ids = "; i = torch.ones(1, 2, dtype=torch.int64)"
        cases = {"m(i, mask=i)['logits'].shape": [1, 2, 11], "m(i, i, scaled=True)['extra'][0]": None}
        self.expect(cases, setup=loading("text") + ids)
        errors = {
            "m(i)": "'mask' is missing",
            "m(i, i, scaled=False)": "True, as at export",
            "m(i, 'i')": "tensor",
        }
        self.expect_errors("value", errors, setup=loading("text") + ids)
        call = "m((o(3), o(7)), 5, same=o(3), even=[o(2)]).item()"
        self.expect({call: 23.0}, setup=loading("sizes") + "; o = torch.ones")
