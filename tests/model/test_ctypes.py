"""test_ctypes.py LIBRARY: the C API through ctypes, on NumPy's arrays."""

import ctypes
import importlib
import sys
import unittest
from pathlib import Path

SKIPPED = 77
try:
    # By name, so that the type checker does not need them.
    np, safetensors = map(importlib.import_module, ["numpy", "safetensors"])
except ImportError as error:
    print(f"skipped: {error}; scripts/test installs tests/io/requirements.txt")
    sys.exit(SKIPPED)

DATA = Path(__file__).parent / "data"
# A capsule keeps a pointer to its name.
NAME = b"dltensor"

kiln = ctypes.CDLL(sys.argv.pop(1))
kiln.kiln_last_error.restype = ctypes.c_char_p
ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.c_void_p
ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object


def check(status):
    if status != 0:
        raise RuntimeError(kiln.kiln_last_error().decode())


class Output:
    def __init__(self, pointer):
        self.pointer = ctypes.c_void_p(pointer)

    def __dlpack__(self, **_options):
        return ctypes.pythonapi.PyCapsule_New(self.pointer, NAME, None)


def run(name, *arrays, weights=None):
    model, count = ctypes.c_void_p(), ctypes.c_size_t()
    check(kiln.kiln_model_load(bytes(DATA / f"{name}.pt2"), b"cpu", None, weights, ctypes.byref(model)))
    check(kiln.kiln_model_output_count(model, ctypes.byref(count)))
    capsules = [ctypes.py_object(array.__dlpack__()) for array in arrays]
    pointers = [ctypes.pythonapi.PyCapsule_GetPointer(capsule, NAME) for capsule in capsules]
    inputs, outputs = (ctypes.c_void_p * len(arrays))(*pointers), (ctypes.c_void_p * count.value)()
    status = kiln.kiln_model_run(model, inputs, ctypes.c_size_t(len(arrays)), outputs, count)
    kiln.kiln_model_free(model)
    check(status)
    return [np.from_dlpack(Output(pointer)) for pointer in outputs]


def answer(name):
    with safetensors.safe_open(DATA / "answers.safetensors", "numpy") as answers:
        return answers.get_tensor(name)


class CtypesTest(unittest.TestCase):
    def test_arrays_of_any_strides_get_pytorchs_answer(self):
        ids, mask = np.asfortranarray(answer("text.in.0")), answer("text.in.1").repeat(2, 1)[:, ::2]
        for weights, tolerance in ((None, 1e-3), (b"int8", 0.03)):
            logits = run("text", ids, mask, weights=weights)[0]
            self.assertTrue(logits.flags.c_contiguous)
            np.testing.assert_allclose(logits, answer("text.out.0"), atol=tolerance)

    def test_a_write_to_an_input_reaches_the_callers_memory(self):
        x = np.ones((2, 4), np.float32)
        (rows,) = run("cache", x[:, 1:3], np.array([2, 0]))
        self.assertEqual(x.tolist(), [[1, 10, 10, 1]] * 2)
        self.assertEqual(rows.tolist(), [[1, 1], [0, 0], [1, 1]])

    def test_an_error_names_the_input(self):
        with self.assertRaisesRegex(RuntimeError, "'x'.*float32.*float64"):
            run("halves", np.ones(4))
        with self.assertRaisesRegex(RuntimeError, "'x'.*backwards"):
            run("halves", np.ones(4, np.float32)[::-1])


if __name__ == "__main__":
    unittest.main()
