"""Reads labelled images, as uint8 [size, size, 3], from the user's folders or from Fashion-MNIST."""

import gzip
import sys
from pathlib import Path

import numpy as np
from labelled import DataError, Labelled
from PIL import Image, ImageOps

FASHION = Path("/usr/share/datasets/fashion-mnist")
FASHION_CLASSES = [
    "t-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "boot",
]
FASHION_EXAMPLES = 4000


def square(image: Image.Image, size: int) -> np.ndarray:
    """The middle of the picture, upright and on white."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        # Pillow would clip these instead of scaling them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    opaque = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    pixels: np.ndarray = np.array(ImageOps.fit(opaque.convert("RGB"), (size, size)))
    return pixels


def read_fashion(size: int) -> Labelled:
    """The first of its pictures of clothes. Fashion-MNIST is Zalando Research's."""
    if not FASHION.exists():
        raise DataError(f"{FASHION} is missing; install the package dataset-fashion-mnist, or use --data")
    with (
        gzip.open(FASHION / "train-images-idx3-ubyte.gz") as pixels,
        gzip.open(FASHION / "train-labels-idx1-ubyte.gz") as labels,
    ):
        # Past the headers.
        pixels.seek(16)
        labels.seek(8)
        names = [FASHION_CLASSES[label] for label in labels.read(FASHION_EXAMPLES)]
        return Labelled(
            [square(Image.frombytes("L", (28, 28), pixels.read(28 * 28)), size) for _ in names], names
        )


def read_folders(root: Path, size: int) -> Labelled:
    """Each folder in `root` is a class, with its images at any depth."""
    items: list[np.ndarray] = []
    names, skipped = [], []
    for folder in sorted(root.iterdir()):
        if not folder.is_dir() or folder.name.startswith((".", "__MACOSX")):
            continue
        count = len(items)
        for path in sorted(folder.rglob("*")):
            if path.is_dir() or any(part.startswith(".") for part in path.relative_to(folder).parts):
                continue
            if Image.registered_extensions().get(path.suffix.lower()) not in Image.OPEN:
                skipped.append(path)
                continue
            try:
                with Image.open(path) as image:
                    items.append(square(image, size))
            except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
                raise DataError(f"cannot read the image {path}: {error}") from error
            names.append(folder.name)
        if len(items) == count:
            raise DataError(f"{folder} holds no image in a format that Pillow reads")
    if not items:
        raise DataError(
            f"{root} holds no folders; it needs one for each class, as in cats/1.jpg and dogs/2.jpg"
        )
    if "train" in names and {"val", "valid", "validation", "test"} & set(names):
        raise DataError(f"the folders in {root} are not classes; use --data {root / 'train'}")
    if skipped:
        print(f"left out {len(skipped)} files that are not images, such as {skipped[0]}", file=sys.stderr)
    return Labelled(items, names)
