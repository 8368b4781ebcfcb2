"""The tour, the curve fit, and the edge detector on pictures made here."""

import math
import struct
import zlib
from pathlib import Path

from harness import ProgramTest, run

Picture = list[list[float]]
WIDTH, HEIGHT = 24, 16
GREY = [[200.0 if 6 <= x < 20 and 3 <= y < 9 else 40.0 for x in range(WIDTH)] for y in range(HEIGHT)]


def exif(orientation: int) -> bytes:
    return b"MM\0*" + struct.pack(">IHHHIHH", 8, 1, 0x112, 3, 1, orientation, 0)


def png(colour_type: int, rows: list[bytes], orientation: int = 0) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    width = len(rows[0]) // {0: 1, 2: 3, 6: 4}[colour_type]
    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", width, len(rows), 8, colour_type, 0, 0, 0))
    data = chunk(b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows)))
    note = chunk(b"eXIf" + exif(orientation)) if orientation else b""
    return b"\x89PNG\r\n\x1a\n" + header + data + note + chunk(b"IEND")


def webp(orientation: int = 0) -> bytes:
    """4x2, lossless and black, with the left half transparent."""

    def chunk(kind: bytes, body: bytes) -> bytes:
        return kind + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)

    picture = chunk(b"VP8L", bytes.fromhex("2f034000100f1011f31fa20c11fd0f"))
    if orientation:
        canvas = chunk(b"VP8X", bytes([0x18, 0, 0, 0, 3, 0, 0, 1, 0, 0]))
        picture = canvas + picture + chunk(b"EXIF", exif(orientation))
    return chunk(b"RIFF", b"WEBP" + picture)


def read_grey_png(path: Path) -> list[list[int]]:
    """Reads what stb writes: a header, then one chunk of data."""
    file = path.read_bytes()
    width, height = struct.unpack(">II", file[16:24])
    data = zlib.decompress(file[41:-16])
    rows = [[0] * (width + 1)]
    for y in range(height):
        kind, *filtered = data[y * (width + 1) : (y + 1) * (width + 1)]
        row = [0]
        for x, byte in enumerate(filtered):
            left, up, corner = row[x], rows[-1][x + 1], rows[-1][x]
            nearest = min((abs(left + up - corner - v), i, v) for i, v in enumerate((left, up, corner)))[2]
            row.append((byte + [0, left, up, (left + up) // 2, nearest][kind]) % 256)
        rows.append(row)
    return [row[1:] for row in rows[1:]]


def jpeg(orientation: int) -> bytes:
    """16x8 and grey: one bright block, then one dark. Its two Huffman tables hold only the codes used."""

    def segment(kind: int, body: bytes) -> bytes:
        return struct.pack(">BBH", 0xFF, kind, len(body) + 2) + body

    tables = bytes([0x00, 1, 1, *[0] * 14, 6, 7]) + bytes([0x10, 1, *[0] * 15, 0])
    blocks = "0" + "111111" + "0" + "10" + "0000001" + "0" + "111111"
    return (
        b"\xff\xd8"
        + segment(0xE1, b"Exif\0\0" + exif(orientation))
        + segment(0xDB, bytes([0] + [8] * 64))
        + segment(0xC0, struct.pack(">BHHBBBB", 8, 8, 16, 1, 1, 0x11, 0))
        + segment(0xC4, tables)
        + segment(0xDA, bytes([1, 1, 0, 0, 63, 0]))
        + int(blocks, 2).to_bytes(3, "big")
        + b"\xff\xd9"
    )


def filtered(picture: Picture, across: list[int], down: list[int]) -> Picture:
    def at(x: int, y: int) -> float:
        return picture[min(max(y, 0), HEIGHT - 1)][min(max(x, 0), WIDTH - 1)]

    taps = [(i - 1, j - 1, a * d) for i, a in enumerate(across) for j, d in enumerate(down)]
    return [[sum(w * at(x + i, y + j) for i, j, w in taps) for x in range(WIDTH)] for y in range(HEIGHT)]


def expected_edges(grey: Picture) -> list[float]:
    smooth, slope = [1, 2, 1], [-1, 0, 1]
    blurred = filtered(filtered(grey, smooth, smooth), smooth, smooth)
    across, down = filtered(blurred, slope, smooth), filtered(blurred, smooth, slope)
    strength = [math.hypot(across[y][x], down[y][x]) for y in range(HEIGHT) for x in range(WIDTH)]
    return [255 * value / max(strength) for value in strength]


class Examples(ProgramTest):
    def edges_of(self, file: bytes) -> list[list[int]]:
        folder = self.folder()
        (folder / "a photo").write_bytes(file)
        status, _, diagnostics = run("edges", folder / "a photo", folder / "out.png")
        self.assertEqual(status, 0, diagnostics)
        return read_grey_png(folder / "out.png")

    def test_the_tour_shows_each_class_and_compiles_nothing_twice(self) -> None:
        cache = str(self.folder())
        status, first, diagnostics = run("tour", KILN_CACHE_DIR=cache)
        self.assertEqual(status, 0, diagnostics)
        self.assertIn("empty: no launch", first)
        self.assertRegex(first, r"(?s)\| // [^\n]*scalar.*\| // [^\n]*contiguous.*\| // [^\n]*strided")
        self.assertRegex(first, r"first run: +\d+ launches, [1-9]\d* kernels compiled")
        self.assertRegex(first, r"second run: +[1-9]\d* launches, 0 kernels compiled")
        self.assertRegex(
            run("tour", KILN_CACHE_DIR=cache)[1], r"first run: +\d+ launches, 0 kernels compiled"
        )

    def test_the_fit_finds_the_parameters_that_made_the_data(self) -> None:
        status, output, diagnostics = run("fit")
        self.assertEqual(status, 0, diagnostics)
        words = output.splitlines()[-2].split()
        for name, expected in {"a": 2, "b": 0.4, "c": 3}.items():
            self.assertAlmostEqual(float(words[words.index(name) + 1]), expected, delta=0.03)

    def test_edges_match_a_plain_convolution_for_grey_rgb_and_rgba(self) -> None:
        files = {
            "grey": png(0, [bytes(int(v) for v in row) for row in GREY]),
            "rgb": png(2, [b"".join(bytes([9, int(v), 99]) for v in row) for row in GREY]),
            "only in opacity": png(6, [b"".join(bytes([0, 0, 0, int(v)]) for v in row) for row in GREY]),
        }
        expected = expected_edges(GREY)
        for name, file in files.items():
            pixels = [pixel for row in self.edges_of(file) for pixel in row]
            self.assertLess(max(abs(a - b) for a, b in zip(pixels, expected, strict=True)), 0.51, name)

    def test_a_single_pixel_has_no_edge(self) -> None:
        self.assertEqual(self.edges_of(png(0, [b"\x80"])), [[0]])

    def test_a_photo_is_turned_as_the_camera_was_held(self) -> None:
        wide, tall = self.edges_of(jpeg(1)), self.edges_of(jpeg(6))
        self.assertEqual((len(wide), wide[0][0], wide[0][7]), (8, 0, 255))
        self.assertEqual((len(tall), tall[0][0], tall[7][0]), (16, 0, 255))

    def test_a_png_and_a_webp_are_turned_too(self) -> None:
        rows = [b"\x10\x20\xf0", b"\x80\x00\x40"]
        turned = [bytes(column) for column in zip(*rows[::-1], strict=True)]
        self.assertEqual(self.edges_of(png(0, rows, 6)), self.edges_of(png(0, turned)))
        self.assertEqual(self.edges_of(webp()), self.edges_of(png(0, [b"\xff\xff\0\0"] * 2)))
        self.assertEqual(self.edges_of(webp(6)), self.edges_of(png(0, [b"\xff\xff"] * 2 + [b"\0\0"] * 2)))

    def test_a_format_that_is_not_read_is_named(self) -> None:
        folder = self.folder()
        for file, words in {
            b"\0\0\0\x18ftypheic" + bytes(40): "a HEIC image",
            b"\0\0\0\x1cftypavif" + bytes(40): "an AVIF image",
            b"II*\0" + bytes(40): "a TIFF image",
            jpeg(1).replace(b"\xff\xc0", b"\xff\xc9"): "a JPEG with arithmetic coding",
            b"<!DOCTYPE html><title>404</title>": "a web page",
            b"": "an empty file",
            b"plain words": "of an unknown format",
            webp()[:-6]: "damaged",
        }.items():
            (folder / "a.jpg").write_bytes(file)
            status, _, diagnostics = run("edges", folder / "a.jpg", folder / "out.png")
            self.assertEqual(status, 1)
            self.assertIn(f"a.jpg: it is {words}", diagnostics)

    def test_bad_files_are_named_and_nothing_is_overwritten(self) -> None:
        folder = self.folder()
        photo, cut, output = folder / "photo.png", folder / "cut.png", folder / "out.png"
        photo.write_bytes(png(0, [b"\x80"]))
        cut.write_bytes(photo.read_bytes()[:40])
        output.write_text("earlier")
        before = {path: path.read_bytes() for path in folder.iterdir()}
        for source, target, words in [
            (folder / "missing.png", output, "missing.png: No such file"),
            (cut, output, "cut.png: it is damaged"),
            (folder, output, "Is a directory"),
            (photo, photo, "would overwrite"),
            (photo, folder / "missing/out.png", "cannot write"),
        ]:
            status, _, diagnostics = run("edges", source, target)
            self.assertEqual(status, 1)
            self.assertIn(words, diagnostics)
        self.assertEqual({path: path.read_bytes() for path in folder.iterdir()}, before)


class Fit(ProgramTest):
    def test_gradient_descent_finds_the_curve(self) -> None:
        # The program compares its parameters with the true ones, and fails if they are 5% apart.
        status, output, diagnostics = run("fit")
        self.assertEqual(status, 0, diagnostics)
        self.assertIn("the data came from", output)
