"""Loading and saving from the REPL."""

from harness import ProgramTest


class Files(ProgramTest):
    def test_a_file_loads_as_a_tensor_or_a_dict_by_its_extension(self) -> None:
        setup = f"p = '{self.folder()}/a'; x = torch.tensor([[1, 2]])"
        cases = {
            "kiln.save(x, p + '.npy')": None,
            "kiln.load(p + '.npy', map_location='cpu').tolist()": [[1, 2]],
            "kiln.save({'w': x, 'b': x[0]}, p + '.safetensors', metadata={'epoch': '3'})": None,
            "d = kiln.load(p + '.safetensors')": None,
            "len(d), d['b'].tolist(), d['w'].shape": [2, [1, 2], [1, 2]],
            "kiln.save(x, p + '.safetensors')": None,
            "kiln.load(p + '.safetensors')['tensor'].tolist()": [[1, 2]],
        }
        self.expect(cases, setup)

    def test_bad_arguments_are_refused_and_write_nothing(self) -> None:
        folder = self.folder()
        cases = {
            "kiln.load(p)": "No such file",
            "kiln.load(p + '.pt')": "pickles",
            "kiln.save([x], p)": "a tensor or a dict of tensors",
            "kiln.save({'x': 1}, p)": "a tensor or a dict of tensors",
            "kiln.save({'x': x}, p, metadata={'epoch': 3})": "a dict of strings",
            "kiln.save(x, p, metadata={'epoch': '3'})": "metadata",
        }
        self.expect_errors("value", cases, f"p = '{folder}/a.safetensors'; x = torch.tensor(1)")
        self.assertEqual(list(folder.iterdir()), [])

    def test_only_asking_for_an_unreadable_tensor_is_an_error(self) -> None:
        path = self.folder() / "A.SAFETENSORS"
        header = b'{"a":{"dtype":"U16","shape":[],"data_offsets":[0,2]},'
        header += b'"z":{"dtype":"C64","shape":[],"data_offsets":[2,10]}}'
        path.write_bytes(len(header).to_bytes(8, "little") + header + b"\xff" * 10)
        setup = f"d = kiln.load({str(path)!r})"
        self.expect({"d['a'].item()": 65535, "list(d.keys())": ["a", "z"]}, setup)
        self.expect_errors("value", {"d['z']": "'z' has the dtype 'C64'"}, setup)
