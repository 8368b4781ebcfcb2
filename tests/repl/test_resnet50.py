"""kiln-resnet50, with weights made here and a hub on the loopback address."""

import json
import math
import os
import re
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import ProgramTest, run
from test_examples import png

PROGRAM = "resnet50/kiln-resnet50"
WEIGHTS = "/timm/resnet50.a1_in1k/resolve/main/model.safetensors"
NAMES = "/microsoft/resnet-50/resolve/main/config.json"


def colour_weights() -> bytes:
    """As torchvision's. Only the shortcuts carry anything, so logit i < 3 is colour i after ReLU."""
    tensors: dict[str, tuple[list[int], bytes]] = {}

    def passing(name: str, shape: list[int], colours: int) -> None:
        data = bytearray(math.prod(shape))
        taps = math.prod(shape[2:])
        for colour in range(colours):
            data[(colour * shape[1] + colour) * taps + taps // 2] = 1
        tensors[name] = shape, bytes(data)

    def convolution(name: str, norm: str, shape: list[int], colours: int = 0) -> None:
        passing(f"{name}.weight", shape, colours)
        for part, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            tensors[f"{norm}.{part}"] = shape[:1], bytes([value]) * shape[0]

    convolution("conv1", "bn1", [64, 3, 7, 7], 3)
    channels = 64
    for layer, (width, blocks) in enumerate([(64, 3), (128, 4), (256, 6), (512, 3)], 1):
        convolution(
            f"layer{layer}.0.downsample.0", f"layer{layer}.0.downsample.1", [4 * width, channels, 1, 1], 3
        )
        for block in (f"layer{layer}.{index}" for index in range(blocks)):
            shapes = [[width, channels, 1, 1], [width, width, 3, 3], [4 * width, width, 1, 1]]
            for index, shape in enumerate(shapes, 1):
                convolution(f"{block}.conv{index}", f"{block}.bn{index}", shape)
            channels = 4 * width
    passing("fc.weight", [1000, 2048], 3)
    tensors["fc.bias"] = [1000], bytes(1000)

    header, end = {}, 0
    for name, (shape, data) in tensors.items():
        header[name] = {"dtype": "U8", "shape": shape, "data_offsets": [end, end + len(data)]}
        end += len(data)
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + b"".join(data for _, data in tensors.values())


def percentages(pixel: tuple[int, int, int]) -> list[float]:
    """Of the three colours' classes, the greatest first."""
    statistics = zip(pixel, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), strict=True)
    odds = [math.exp(max(0, (value / 255 - mean) / deviation)) for value, mean, deviation in statistics]
    return [round(100 * each / (sum(odds) + 997), 1) for each in sorted(odds, reverse=True)]


class ResNet50Test(ProgramTest):
    def setUp(self) -> None:
        self.home = self.folder()
        self.files: dict[str, bytes] = {}
        self.requests: list[str] = []
        test = self

        class Hub(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                test.requests.append(self.path)
                body = test.files.get(self.path, b"")
                self.send_response(200 if body else 404)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        self.endpoint = f"http://127.0.0.1:{server.server_port}/"

    def photo(self, name: str, *pixel: int) -> Path:
        path = self.home / name
        path.write_bytes(png({1: 0, 3: 2, 4: 6}[len(pixel)], [bytes(pixel) * 30] * 20))
        return path

    def classify(self, *arguments: str | Path) -> tuple[int, str, str]:
        # Only the downloads move; the kernels stay where the other tests have theirs.
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        kernels = os.environ.get("KILN_CACHE_DIR") or str(cache / "kiln")
        variables = {"XDG_CACHE_HOME": str(self.home), "KILN_CACHE_DIR": kernels, "no_proxy": "127.0.0.1"}
        return run(PROGRAM, "classify", *arguments, stdin=b"", HF_ENDPOINT=self.endpoint, **variables)

    def downloads(self) -> list[str]:
        return sorted(path.name for path in self.home.glob("kiln-resnet50/*/*/[!.]*"))

    def test_classify_downloads_once_and_names_the_classes_of_colour_grey_and_transparent_photos(
        self,
    ) -> None:
        labels = {str(i): name for i, name in enumerate(["red", "green", "blue", *["other"] * 997])}
        self.files = {WEIGHTS: colour_weights(), NAMES: json.dumps({"id2label": labels}).encode()}
        photos = [
            self.photo("a b;.png", 250, 140, 200),
            self.photo("grey.png", 220),
            self.photo("clear.png", 9, 9, 9, 0),
        ]
        status, output, diagnostics = self.classify(*photos)
        self.assertEqual(status, 0, diagnostics)
        self.assertIn("100.0%", diagnostics)
        lines = output.splitlines()
        self.assertEqual(lines[::6], [str(photo) for photo in photos])
        self.assertEqual([line.split()[1] for line in lines[1:6]], ["red", "blue", "green", "other", "other"])
        for first, pixel in [(1, (250, 140, 200)), (7, (220, 220, 220)), (13, (255, 255, 255))]:
            self.assertEqual(
                [float(line.split("%")[0]) for line in lines[first : first + 3]], percentages(pixel)
            )

        status, again, diagnostics = self.classify(self.home / "missing.png", photos[0])
        self.assertEqual((status, again.splitlines()), (1, lines[:6]))
        self.assertIn("missing.png", diagnostics)
        self.assertEqual(self.requests, [WEIGHTS, NAMES])
        self.assertEqual(self.downloads(), ["config.json", "model.safetensors"])

    def test_a_failed_or_damaged_download_leaves_nothing(self) -> None:
        for self.files in ({}, {WEIGHTS: b"<html>Please sign in</html>"}):
            status, output, diagnostics = self.classify(self.photo("a.png", 0))
            self.assertEqual((status, output, self.downloads()), (1, "", []))
            self.assertRegex(diagnostics, f"cannot download http.*{WEIGHTS}.*--weights")

    def test_local_weights_work_without_the_names(self) -> None:
        weights = self.home / "weights.safetensors"
        weights.write_bytes(colour_weights())
        status, output, diagnostics = self.classify(self.photo("a.png", 0, 255, 0), "--weights", weights)
        self.assertEqual((status, self.requests), (0, [NAMES]), diagnostics)
        self.assertRegex(output.splitlines()[1], "%  class 1$")

    def test_speed_prints_a_line_for_each_batch(self) -> None:
        small = ["--size", "33", "--iterations", "2", "--warmups", "0"]
        status, output, diagnostics = run(PROGRAM, "speed", "--batch", "2,1", *small)
        self.assertEqual(status, 0, diagnostics)
        line = r"kiln resnet50 time: (\d+\.\d)ms \(= (\d+\.\d)ms / 2, input_shape=\[(\d), 3, 33, 33\]\)\n"
        self.assertEqual([batch for _, _, batch in re.findall(line, output)], ["2", "1"])
        for each, total, _ in re.findall(line, output):
            self.assertAlmostEqual(float(each), float(total) / 2, delta=0.1)

        status, output, diagnostics = run(PROGRAM, "speed", "--inference", "--graph", *small)
        self.assertRegex(
            output, r"^kiln resnet50 latency: median .*ms, p99 .*\[1, 3, 33, 33\]\)\n$", diagnostics
        )

    def test_bad_options_are_refused(self) -> None:
        for option, value in [
            ("--batch", "4,0"),
            ("--dtype", "float16"),
            ("--iterations", "many"),
            ("--autocast", "float32"),
        ]:
            status, _, diagnostics = run(PROGRAM, "speed", option, value)
            self.assertEqual(status, 2)
            self.assertIn(option, diagnostics.splitlines()[0])
