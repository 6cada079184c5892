"""Data sets by name."""

import gzip
import os
import re
import sys
import zlib
from pathlib import Path

import numpy as np

from jaxgan.data.dataset import Dataset
from jaxgan.errors import InputError, require, suggest

MNIST_ADDRESS = "https://storage.googleapis.com/cvdf-datasets/mnist/"
MNIST_SHA256 = {
    "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}
SPLITS = {"mnist": ["train", "test"], "mnist_5k": ["train"]}


def load(data: str | Dataset, split: str = "train") -> Dataset:
    """A split, such as `test` or `train[:50000]`, of a named set or of one that is in memory already."""
    match = re.fullmatch(r"(\w+)(?:\[(-?\d+)?:(-?\d+)?\])?", split.replace(" ", ""))
    if not match:
        raise InputError(f"Cannot read split={split}. Write it as train, test or train[:50000].")
    part, *ends = match.groups()
    if isinstance(data, Dataset):
        name, splits = data.name, ["train"]
    else:
        require(data in SPLITS, f"There is no data set named {data}. {suggest(str(data), SPLITS)}")
        name, splits = data, SPLITS[data]
    require(part in splits, f"{name} has no split named {part}. {suggest(part, splits)}")
    whole = data if isinstance(data, Dataset) else _mnist(part) if data == "mnist" else _mnist_5k()
    start, stop = (None if end is None else int(end) for end in ends)
    require(
        max(abs(start or 0), abs(stop or 0)) <= len(whole),
        f"split={split} reaches past the {len(whole):,} images that {name} has in {part}.",
    )
    return whole.part(slice(start, stop), f"{name} {split}")


def _mnist_5k() -> Dataset:
    with np.load(Path(__file__).with_name("mnist_5k.npz")) as arrays:
        return Dataset(arrays["images"], arrays["labels"])


def _mnist(split: str) -> Dataset:
    prefix = {"train": "train", "test": "t10k"}[split]
    images, labels = (read_idx(_find(f"{prefix}-{kind}-ubyte.gz")) for kind in ("images-idx3", "labels-idx1"))
    return Dataset(images[..., None], labels, name="mnist")


def _find(file: str) -> Path:
    """The user's copy under $JAXGAN_DATA, packed or not, or else a checked download in the user's cache."""
    if root := os.environ.get("JAXGAN_DATA"):
        packed = Path(root).expanduser() / "mnist" / file
        for path in (packed, packed.with_suffix("")):
            if path.is_file():
                return path
    import pooch

    address, cache = MNIST_ADDRESS + file, pooch.os_cache("jaxgan") / "mnist"
    try:
        return Path(pooch.retrieve(address, MNIST_SHA256[file], file, cache, progressbar=sys.stderr.isatty()))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
        raise InputError(
            f"Cannot download {address} ({cause}).\nPut MNIST's files in {cache} or in $JAXGAN_DATA/mnist."
        ) from error


def read_idx(path: Path) -> np.ndarray:
    """An IDX file of bytes. Browsers unpack downloads and keep the name, so the content says if it is packed."""
    try:
        content = path.read_bytes()
        content = gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content
        require(len(content) > 4 and content[:3] == b"\0\0\x08", "it does not start as one")
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape.tolist())
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is not a whole IDX file ({error}). Replace it.") from error
