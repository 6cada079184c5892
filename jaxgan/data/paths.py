"""Opening a path, and telling which format it holds."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from jaxgan.data import trees
from jaxgan.data.decode import SUFFIXES
from jaxgan.data.folders import read_images
from jaxgan.data.formats import read_cifar, read_idx, read_named_arrays, read_npy, role
from jaxgan.data.source import Source, Stored
from jaxgan.data.trees import File, Name, Tree
from jaxgan.errors import InputError, require
from jaxgan.system import outputs

_IDX = r".*[-._]idx\d[-._]ubyte(\.gz)?"
_MAX_PREVIEWS = 100
_CIFAR = r"(data_batch_\d+|test_batch)\.bin"


def open_path(path: Path, closing: ExitStack) -> Source:
    """Opens a folder, an archive or one file. An archive stays open until `closing` ends."""
    place, name = str(path.resolve()), path.name
    if path.is_dir():
        is_grids = Path(place).name in ("samples", "snapshots") and outputs.is_our_folder(Path(place).parent)
        require(
            not is_grids and not outputs.is_our_folder(path),
            "It is a run's or a sweep's own folder, whose pictures are grids.\nName one run to score it, or save its "
            "images with `jaxgan sample`.",
        )
        found = list(trees.walk(place))
    elif name.lower().endswith(trees.ARCHIVES):
        stamp = trees.stamp([place])
        return Source(lambda split: _read(closing.enter_context(trees.archive(path)), split), place, stamp, packed=True)
    else:
        found = _single_file(path)
    stamp = trees.stamp(path for _, path in found)
    return Source(lambda split: _read({name: File(path) for name, path in found}, split), place, stamp)


def _single_file(path: Path) -> list[tuple[Name, str]]:
    """Gives one file, and any IDX labels beside it, standard names. It is the whole set, whatever split it names."""
    require(not is_image(path.name), "It is one image. Name the folder that it is in.")
    if not re.fullmatch(_IDX, path.name):
        plain = {".npy": "images.npy", ".bin": "data_batch_1.bin"}.get(path.suffix.lower(), path.name)
        return [((plain,), str(path))]
    labels = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
    found: list[tuple[Name, str]] = [(("images-idx3-ubyte",), str(path))]
    if labels != path and labels.exists():
        found.append((("labels-idx1-ubyte",), str(labels)))
    return found


def _read(tree: Tree, split: str) -> Stored:
    """Reads the first format that the files hold: IDX, CIFAR-10's batches, images, or .npy arrays."""
    images = {name: file for name, file in tree.items() if is_image(name[-1])}
    others = {name: file for name, file in tree.items() if name not in images}

    def matching(test: Callable[[str], object]) -> Tree:
        return {name: file for name, file in others.items() if test(name[-1].lower())}

    arrays = matching(lambda name: name.endswith(".npy"))
    if used := matching(re.compile(_IDX).fullmatch):
        stored = read_named_arrays(used, split, read_idx)
    elif used := matching(re.compile(_CIFAR).fullmatch):
        stored = read_cifar(used, split)
    elif len(images) > len(arrays) or len(images) == len(arrays) > 1:  # not a preview among arrays
        whole = matching(lambda name: name.endswith(".npz") or (name.endswith(".npy") and role((name,)) == "examples"))
        # A few pictures beside an array of examples are more likely its previews than the data.
        if whole and len(images) <= _MAX_PREVIEWS:
            array = "/".join(min(whole))
            raise InputError(f"It holds {len(images)} images and {array}. Name the array, or move it away.")
        used, stored = images, read_images(images, split)
    elif used := arrays:
        stored = read_named_arrays(arrays, split, read_npy)
    else:
        require(
            not matching(re.compile(r"data_batch_\d|.*\.(pkl|pickle|pt|pth)(\.gz)?").fullmatch),
            "It holds pickles, which can run code. Save the data as .npz, or use CIFAR-10's binary version.",
        )
        if inner := matching(lambda name: name.endswith(trees.ARCHIVES)):
            raise InputError(f"It holds archives but no images. Name one of them, such as {'/'.join(min(inner))}.")
        raise InputError("It holds no images, .npy arrays, IDX files or CIFAR-10 batches, outside any run's folder.")
    reason = "not an image" if used is images else "not one of the arrays"
    return replace(stored, skipped=stored.skipped | dict.fromkeys(map("/".join, sorted(tree.keys() - used)), reason))


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)
