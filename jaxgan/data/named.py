"""Data sets by name. Each is bundled, generated, found under $JAXGAN_DATA, or downloaded."""

import os
import re
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import quote

import numpy as np

from jaxgan.data import toys
from jaxgan.data.download import cache_folder, download, own_folder
from jaxgan.data.paths import open_path
from jaxgan.data.source import Source, Stored, check_split
from jaxgan.errors import InputError

ADDRESSES = {
    "mnist": "https://storage.googleapis.com/cvdf-datasets/mnist/",
    "fashion_mnist": "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    "cifar10": "https://www.cs.toronto.edu/~kriz/",
    "quickdraw": "https://storage.googleapis.com/quickdraw_dataset/full/numpy_bitmap/",
    "inception": "https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/",  # the weights for FID
    "lpips": "https://raw.githubusercontent.com/richzhang/PerceptualSimilarity/master/lpips/weights/v0.1/",
}
SHA256 = {
    "mnist": {
        "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    },
    "fashion_mnist": {
        "train-images-idx3-ubyte.gz": "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "train-labels-idx1-ubyte.gz": "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "t10k-images-idx3-ubyte.gz": "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "t10k-labels-idx1-ubyte.gz": "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    },
    "cifar10": {"cifar-10-binary.tar.gz": "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
}
NAMES = ("mnist_5k", *SHA256, "stacked_mnist", *toys.NAMES, "quickdraw/CATEGORY")
_FASHION = ("t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot")


def is_name(text: str) -> bool:
    return text in NAMES or bool(re.fullmatch(r"quickdraw/[\w -]+", text))


def open_named(name: str, closing: ExitStack) -> Source:
    if name in toys.NAMES:
        return Source(partial(toys.read, name))
    if name == "mnist_5k":
        return Source(_read_mnist_5k)
    if name == "stacked_mnist":
        digits = open_named("mnist", closing)
        place = f"stacked {digits.place}"
        return digits._replace(read=lambda split: toys.stacked(digits.read(split), split), place=place)
    source = open_path(_locate(name), closing)
    if name != "fashion_mnist":
        return source

    def with_class_names(split: str) -> Stored:
        stored = source.read(split)
        return replace(stored, classes=stored.classes or _FASHION)

    return source._replace(read=with_class_names, place=f"{name} {source.place}")


def _read_mnist_5k(split: str) -> Stored:
    check_split(split, ["train"])
    with np.load(Path(__file__).with_name("mnist_5k.npz")) as arrays:
        return Stored([arrays["images"]], arrays["labels"])


def _locate(name: str) -> Path:
    """Returns the user's own copy of a data set, or else downloads it into the cache."""
    family, _, category = name.partition("/")
    # Quick, Draw! publishes no checksums.
    sums: dict[str, str | None] = {f"{category}.npy": None} if category else dict(SHA256[family])
    own = own_folder(family)
    candidates = [own / file for file in sums if len(sums) == 1]
    if not category:
        candidates.append(own)
    for path in candidates:
        if os.environ.get("JAXGAN_DATA") and (path.is_file() or any(path.glob("*"))):
            return path
    folder = cache_folder(family)
    paths = [_download(ADDRESSES[family] + quote(file), sha256, folder / file, own) for file, sha256 in sums.items()]
    return paths[0] if len(paths) == 1 else folder


def _download(address: str, sha256: str | None, path: Path, own: Path) -> Path:
    download(address, sha256, path, f"Put the set's files in {own} or {path.parent}.")
    if sha256 is None:
        with path.open("rb") as file:
            is_array = file.read(6) == b"\x93NUMPY"
        if not is_array:  # such as a hotel network's sign-in page, which must not stay in the cache
            path.unlink()
            raise InputError(f"{address} did not give an array.\nPut the file in {own} or {path.parent}.")
    return path
