"""python_test.py BRIDGE: round trips with the real NumPy and safetensors packages."""

import ctypes
import importlib
import itertools
import sys
import tempfile
import unittest
import weakref
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SKIPPED = 77
try:
    # By name, so that the type checker does not need them.
    np, ml_dtypes, safetensors, safetensors_numpy = map(
        importlib.import_module, ["numpy", "ml_dtypes", "safetensors", "safetensors.numpy"]
    )
except ImportError as error:
    print(f"skipped: {error}; scripts/test installs tests/io/requirements.txt")
    sys.exit(SKIPPED)

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
SHAPES = [(), (0,), (2, 0, 3), (5,), (2, 3, 4)]
# A capsule keeps a pointer to its name, so these must outlive it.
FRESH, USED = b"dltensor", b"used_dltensor"

bridge = ctypes.PyDLL(sys.argv[1])
bridge.load_tensor.restype = bridge.negate_in_place.restype = ctypes.c_void_p
bridge.save_tensor.restype = bridge.copy_safetensors.restype = ctypes.c_bool
ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.c_void_p
ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object


def to_kiln(array: Any) -> ctypes.c_void_p:
    capsule = ctypes.py_object(array.__dlpack__())
    pointer = ctypes.pythonapi.PyCapsule_GetPointer(capsule, FRESH)
    ctypes.pythonapi.PyCapsule_SetName(capsule, USED)
    return ctypes.c_void_p(pointer)


def to_numpy(pointer: int | None) -> Any:
    assert pointer, "kiln refused"

    class Exporter:
        def __dlpack__(self, **_options: object) -> object:
            return ctypes.pythonapi.PyCapsule_New(ctypes.c_void_p(pointer), FRESH, None)

    return np.from_dlpack(Exporter())


def arrays(dtypes: list[Any]) -> Iterator[Any]:
    generator = np.random.default_rng(1)
    for dtype, shape in itertools.product(dtypes, SHAPES):
        values = np.asarray(generator.uniform(0, 120, shape))
        yield np.asarray(values > 60 if dtype == "bool" else values).astype(dtype)


class RoundTrips(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.npz = Path(folder.name, "a.npz")
        self.npy, self.named, self.copy = (
            Path(folder.name, name) for name in ["a.npy", "a.safetensors", "b.safetensors"]
        )

    def assert_same(self, actual: Any, expected: Any) -> None:
        self.assertEqual((actual.dtype, actual.shape), (expected.dtype, expected.shape))
        self.assertEqual(actual.tobytes(), expected.tobytes())

    def test_kiln_reads_npy_in_every_version_and_order(self) -> None:
        for array, major, byte_order, order in itertools.product(arrays(DTYPES), [1, 2, 3], "<>", "CF"):
            with self.npy.open("wb") as file:
                stored = array.astype(array.dtype.newbyteorder(byte_order), order=order)
                np.lib.format.write_array(file, stored, version=(major, 0))
            self.assert_same(to_numpy(bridge.load_tensor(bytes(self.npy), None)), array)

    def test_python_reads_what_kiln_writes(self) -> None:
        stepped = np.arange(24, dtype="float32").reshape(4, 6)[1:, ::2]
        for array in [*arrays(DTYPES), stepped]:
            self.assertTrue(bridge.save_tensor(to_kiln(array), bytes(self.named)))
            self.assert_same(safetensors_numpy.load_file(self.named)["tensor"], array)
            for view in [array, array.T]:
                self.assertTrue(bridge.save_tensor(to_kiln(view), bytes(self.npy)))
                self.assert_same(np.load(self.npy), view)

    def test_a_safetensors_file_survives_kiln(self) -> None:
        named = {f'层."{index}"': array for index, array in enumerate(arrays([*DTYPES, ml_dtypes.bfloat16]))}
        metadata = {"format": "pt", "é\n": "\\"}
        safetensors_numpy.save_file(named, self.named, metadata)
        self.assertTrue(bridge.copy_safetensors(bytes(self.named), bytes(self.copy)))
        with safetensors.safe_open(self.copy, "numpy") as copy:
            self.assertEqual(copy.metadata(), metadata)
            self.assertEqual(set(copy.keys()), set(named))
            for name, array in named.items():
                self.assert_same(copy.get_tensor(name), array)
                # NumPy's DLPack has no bfloat16.
                if array.dtype != ml_dtypes.bfloat16:
                    self.assert_same(to_numpy(bridge.load_tensor(bytes(self.named), name.encode())), array)

    def test_kiln_reads_npz_stored_and_compressed(self) -> None:
        named = {f"层/{index}.npy": array.T for index, array in enumerate(arrays(DTYPES))}
        unreadable = {"text": np.array(["a"]), "objects": np.array([{}]), "fields": np.zeros(1, "f4,i4")}
        for save in [np.savez, np.savez_compressed]:
            save(self.npz, **unreadable, **named)
            for name, array in named.items():
                self.assert_same(to_numpy(bridge.load_tensor(bytes(self.npz), name.encode())), array)
            for name in unreadable:
                self.assertIsNone(bridge.load_tensor(bytes(self.npz), name.encode()))

    def test_a_changed_npz_is_refused_or_still_right(self) -> None:
        array = np.arange(8, dtype="int16")
        for save in [np.savez, np.savez_compressed]:
            save(self.npz, array)
            whole = self.npz.read_bytes()
            self.assert_same(to_numpy(bridge.load_tensor(bytes(self.npz), None)), array)
            for at in range(len(whole)):
                for changed in [whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]]:
                    self.npz.write_bytes(changed)
                    if loaded := bridge.load_tensor(bytes(self.npz), None):
                        self.assert_same(to_numpy(loaded), array)

    def test_a_small_npz_cannot_fill_the_memory(self) -> None:
        np.savez_compressed(self.npz, np.zeros(1 << 20, "uint8"))
        self.assertFalse(to_numpy(bridge.load_tensor(bytes(self.npz), None)).any())
        np.save(self.npy, np.zeros(1 << 20, "uint8"))
        with zipfile.ZipFile(self.npz, "w", zipfile.ZIP_DEFLATED) as archive:
            for index in range(350):
                archive.write(self.npy, f"{index}.npy")
        self.assertIsNone(bridge.load_tensor(bytes(self.npz), b"0"))

    def test_every_8_bit_float_is_widened_exactly(self) -> None:
        codes = {
            "F8_E4M3": "float8_e4m3fn",
            "F8_E5M2": "float8_e5m2",
            "F8_E4M3FNUZ": "float8_e4m3fnuz",
            "F8_E5M2FNUZ": "float8_e5m2fnuz",
            "F8_E8M0": "float8_e8m0fnu",
        }
        bits = np.arange(256, dtype="uint8")
        for code, name in codes.items():
            header = f'{{"x":{{"dtype":"{code}","shape":[256],"data_offsets":[0,256]}}}}'.encode()
            self.named.write_bytes(len(header).to_bytes(8, "little") + header + bits.tobytes())
            self.assertTrue(bridge.copy_safetensors(bytes(self.named), bytes(self.copy)))
            widened = safetensors_numpy.load_file(self.copy)["x"].astype("float64")
            np.testing.assert_array_equal(widened, bits.view(getattr(ml_dtypes, name)).astype("float64"))

    def test_pickles_are_refused(self) -> None:
        np.save(self.npy, np.array([{}, None], dtype=object))
        self.assertIsNone(bridge.load_tensor(bytes(self.npy), None))

    def test_dlpack_shares_memory_and_lets_go_of_it(self) -> None:
        array = np.array([[1, 2], [3, 4]], dtype="float32")
        column = to_numpy(bridge.negate_in_place(to_kiln(array[:, 1])))
        self.assertEqual(array.tolist(), [[1, -2], [3, -4]])
        self.assertTrue(np.shares_memory(column, array))
        alive = weakref.ref(array)
        del array
        self.assertIsNotNone(alive())
        del column
        self.assertIsNone(alive())


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
