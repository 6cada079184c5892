"""Files of arrays: NumPy's, IDX and CIFAR-10's batches. Nothing is ever unpickled."""

import gzip
import math
import re
from collections.abc import Callable
from contextlib import ExitStack
from tokenize import TokenError
from typing import Literal

import numpy as np

from jaxgan.data import cache
from jaxgan.data.folders import SPLITS
from jaxgan.data.source import Stored, check_split
from jaxgan.data.trees import File, Name, Tree
from jaxgan.errors import InputError, require
from jaxgan.system import files

MAX_IDX_BYTES = 16 * 2**30
CIFAR_CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_ROLES = {
    **dict.fromkeys(["x", "images", "image", "imgs", "data", "vectors", "signals", "arr0"], "examples"),
    **dict.fromkeys(["y", "labels", "label", "targets", "target", "arr1"], "labels"),
    "classes": "classes",
}


def read_named_arrays(tree: Tree, split: str, read: Callable[[File], np.ndarray]) -> Stored:
    """Arrays whose names give their split and role, as x_train does; or else one array for each class."""

    def load(name: Name) -> np.ndarray:
        try:
            return read(tree[name])
        except (ValueError, EOFError, SyntaxError, TokenError) as error:
            file, cause = tree[name].path or "/".join(name), str(error).partition(". ")[0].rstrip(".")
            raise InputError(f"{file} is not a whole array of numbers ({cause}).") from error

    # Quick, Draw! has a category named train, so a file's name gives its split only where that is the rule.
    by_name = 2 * sum(bool(_find(name[-1], SPLITS)) for name in tree) > len(tree) or any(map(role, tree))
    splits = {name: _find("/".join(name[-2:] if by_name else name[-2:-1]), SPLITS) or "train" for name in tree}
    check_split(split, set(splits.values()))
    chosen = [name for name in sorted(tree) if splits[name] == split or role(name) == "classes"]
    # The same IDX file is often there both packed and unpacked.
    names = list({re.sub(r"\.(?=idx\d)|\.gz$", "-", "/".join(name)).rstrip("-"): name for name in chosen}.values())
    roles = ("examples", "labels", "classes", None)
    examples, labels, classes, others = ([name for name in names if role(name) == kind] for kind in roles)
    if not examples and not labels and len(others) > 1:
        require(len({name[:-1] for name in others}) == 1, "Its arrays are in several folders. Name one of those.")
        return _one_class_each({name[-1].removesuffix(".npy"): load(name) for name in others})

    examples, others = (examples, others) if examples else (others, [])
    listing = ", ".join("/".join(name) for name in names[:8])
    require(len(examples) == 1 and len(labels) < 2, f"Cannot tell which of {listing} to use. Keep one, named images.")
    skipped = dict.fromkeys(map("/".join, others), "not named images or labels")
    class_names = load(classes[0]).ravel().astype(str).tolist() if classes else []
    stored = Stored([load(examples[0])], load(labels[0]) if labels else None, class_names, skipped=skipped)
    label_name = labels[0][-1].lower() if labels else ""
    stored.is_paired = "unpaired" not in label_name
    stored.labels_are = "targets" if "target" in label_name else "labels"
    return stored


def role(name: Name) -> str | None:
    return _find(name[-1].replace("arr_", "arr"), _ROLES)


def _find(text: str, meanings: dict[str, str]) -> str | None:
    """Returns the meaning of the last word in the text that has one."""
    return next((meanings[word] for word in re.split(r"[^a-z0-9]+", text.lower())[::-1] if word in meanings), None)


def _one_class_each(arrays: dict[str, np.ndarray]) -> Stored:
    require(
        len({(array.shape[1:], array.dtype) for array in arrays.values()}) == 1
        and min(array.ndim for array in arrays.values()) > 1,
        f"Cannot tell what {', '.join(list(arrays)[:8])} are. Name them images and labels, or make them alike.",
    )
    share = min(map(len, arrays.values()))
    labels, note = np.tile(np.arange(len(arrays)), share), f"Each array is a class, cut to its first {share:,} rows."
    return Stored([array[:share] for array in arrays.values()], labels, list(arrays), notes=[note])


def read_npy(file: File) -> np.ndarray:
    """Mapped, so that its size does not matter."""
    with file.open() as opened, ExitStack() as closing:
        is_short = np.lib.format.read_magic(opened) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0
        shape, is_fortran, dtype = read_header(opened)
        require(not dtype.hasobject, "it holds pickled objects, which can run code")
        content, offset = opened, opened.tell()
        if not file.path:
            content, offset = closing.enter_context(cache.scratch()), 0
            while block := opened.read(2**24):
                with files.writing(files.cache_root()):
                    content.write(block)
                    content.flush()
        order: Literal["C", "F"] = "F" if is_fortran else "C"
        return np.memmap(content, dtype, "r", offset, shape, order) if all(shape) else np.empty(shape, dtype)


def read_idx(file: File) -> np.ndarray:
    with file.open() as opened:
        # Browsers unpack a download and keep its name, so only the content says whether it is packed.
        is_packed = opened.read(2) == b"\x1f\x8b"
        opened.seek(0)
        stream = gzip.open(opened) if is_packed else opened  # noqa: SIM115
        start = stream.read(4)
        require(len(start) == 4 and start[:3] == b"\0\0\x08", "it does not start as an IDX file of bytes does")
        shape = np.frombuffer(stream.read(4 * start[3]), ">u4", count=start[3]).tolist()
        require(math.prod(shape) <= MAX_IDX_BYTES, "it is over 16 GiB, the limit for an IDX file")
        return np.frombuffer(stream.read(math.prod(shape) + 1), np.uint8).reshape(shape)


def read_cifar(tree: Tree, split: str) -> Stored:
    parts = {name: "test" if name[-1].lower().startswith("test") else "train" for name in tree}
    check_split(split, set(parts.values()))
    batches = {}
    for name in (name for name in tree if parts[name] == split):
        with tree[name].open() as opened:
            content = np.frombuffer(opened.read(3073 * 10**6), np.uint8)
        is_whole = content.size and content.size % 3073 == 0 and content[::3073].max() < 10
        require(is_whole, f"{tree[name].path or '/'.join(name)} is not a whole batch of CIFAR-10.")
        batches[name] = content.reshape(-1, 3073)  # a label, and then the red, green and blue planes
    rows = np.concatenate([batches[name] for name in sorted(batches)])
    return Stored([rows[:, 1:].reshape(-1, 3, 32, 32)], rows[:, 0], CIFAR_CLASSES, layout="NCHW")
