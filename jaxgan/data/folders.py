"""Finding the splits and classes of images from the names of their folders."""

import re
from collections.abc import Collection

from jaxgan.data.source import Picture, Pictures, Stored, check_split
from jaxgan.data.trees import Name, Tree
from jaxgan.errors import require

MAX_FILE_BYTES = 2 * 2**30
SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["test", "testing", "t10k"], "test"),
    **dict.fromkeys(["validation", "valid", "val"], "validation"),
}
# What users call the folders of the two sides of image-to-image data.
A_NAMES = ("a", "input", "inputs", "source", "src", "x", "lr", "lq", "low", "noisy", "blur", "label", "labels")
B_NAMES = ("b", "target", "targets", "output", "outputs", "gt", "y", "hr", "hq", "high", "clean", "sharp", "img")
_SPLIT, _SIDE = "|".join(SPLITS), "|".join((*A_NAMES, *B_NAMES))
NO_LABELS = "There are no labels, since "
STRAY = ", which hold nearly all the images."  # ends the note when a few stray files have cost the labels
PARTS = ("fit", "held_out")  # the parts into which train is divided if there is no test split
Places = dict[Name, Name]  # for each file, what is left of its name once wrappers and splits are taken out


def read_images(tree: Tree, split: str) -> Stored:
    """Returns one split's images. They have labels if every one of them is in a class's folder."""
    splits = _by_split(_with_sides_apart(_unwrapped({name: name for name in tree})))
    skipped = dict.fromkeys(map("/".join, splits.pop("", {})), "outside the folders of the splits")
    reserved = " and ".join(PARTS)
    require(splits.keys().isdisjoint(PARTS), f"{reserved} name parts of the split train. Rename that folder.")
    check_split(split, splits)
    # Classes are numbered alike in every split, even one that lacks some.
    class_folders = [_folders(_unwrapped(places)) for places in splits.values()]
    classes = sorted({name for folders in class_folders if len(folders) > 1 for name in folders})
    places = _unwrapped(splits[split], keep=classes)
    names = sorted(places)
    row = {name: number for number, name in enumerate(names)}

    def read(number: int) -> Picture:
        file = tree[names[number]]
        if file.path:
            return file.path
        require(file.size <= MAX_FILE_BYTES, f"{'/'.join(names[number])} is over 2 GiB, the limit for one image.")
        with file.open() as opened:
            return opened.read()

    pictures = Pictures([row[name] for name in tree if name in row], read, lambda number: "/".join(names[number]))
    stored = Stored(pictures, skipped=skipped, places=[places[name] for name in names])
    loose = [name for name in names if len(places[name]) == 1]  # in no class's folder
    if not loose:
        numbers = {name: number for number, name in enumerate(classes)}
        stored.labels, stored.classes = [numbers[places[name][0]] for name in names], classes
    elif len(loose) < len(names):
        ending = STRAY if len(classes) > 1 and 20 * len(loose) <= len(names) else "."
        stored.notes.append(f"{NO_LABELS}{'/'.join(loose[0])} is outside the class folders{ending}")
    if others := sorted(splits.keys() - {split}):
        stored.notes.append(f"Its other splits are {', '.join(others)}.")
    return stored


def split_and_side(folder: str) -> tuple[str | None, str]:
    """Reads a folder's name such as trainA, test_B, input_val or test. Any other names a side, and no split."""
    for pattern in (f"(?P<split>{_SPLIT})[-_ ]?(?P<side>{_SIDE}|)", f"(?P<side>{_SIDE})[-_ ](?P<split>{_SPLIT})"):
        if match := re.fullmatch(pattern, folder, re.IGNORECASE | re.ASCII):
            return SPLITS[match["split"].lower()], match["side"]
    return None, folder


def _with_sides_apart(places: Places) -> Places:
    """Reads the folders trainA, testB and the like as train/A and test/B, unless all are for training."""
    found = {folder: split_and_side(folder) for folder in _folders(places)}
    renamed = {folder: (split, side) for folder, (split, side) in found.items() if split and side}
    if len({side for _, side in renamed.values()}) < 2 or {split for split, _ in found.values()} <= {None, "train"}:
        return places
    return {name: (*renamed.get(place[0], place[:1]), *place[1:]) for name, place in places.items()}


def _folders(places: Places, depth: int = 0) -> set[str]:
    """Returns the names of the folders at this depth."""
    return {place[depth] for place in places.values() if len(place) > depth + 1}


def _unwrapped(places: Places, keep: Collection[str] = ()) -> Places:
    """Strips each outer folder that holds all the files, unless its name is in `keep`."""
    while len(folders := _folders(places)) == 1 and folders.isdisjoint(keep) and min(map(len, places.values())) > 1:
        places = {name: place[1:] for name, place in places.items()}
    return places


def _by_split(places: Places) -> dict[str, Places]:
    """Sorts files into splits, from the layout SPLIT/CLASS or CLASS/SPLIT. Files beside the splits go under ""."""
    top, second = _folders(places), _folders(places, 1)
    named = {SPLITS[folder.lower()] for folder in top if folder.lower() in SPLITS}
    if named:
        others = sorted(folder for folder in top if folder.lower() not in SPLITS)
        loose = sum(len(place) == 1 for place in places.values())
        require(
            len(named) > 1 or not (others or 2 * loose > len(places)),
            f"The folder {min(top - set(others))} may be a split or a class, beside {', '.join(others[:3]) or 'images'}"
            ". Rename it, or name the one folder that you mean.",
        )
    elif not second or not all(folder.lower() in SPLITS for folder in second):
        hinted = [{SPLITS[word] for word in re.split("[^a-z]+", folder.lower()) if word in SPLITS} for folder in top]
        require(
            not all(hinted) or len(set().union(*hinted)) < 2,
            f"The folders {', '.join(sorted(top))} look like splits. Rename them train and test, or name one of them.",
        )
        return {"train": places}
    depth = 0 if named else 1
    splits: dict[str, Places] = {}
    for name, place in places.items():
        split = SPLITS.get(place[depth].lower(), place[depth]) if len(place) > depth + 1 else ""
        splits.setdefault(split, {})[name] = place[:depth] + place[depth + 1 :]
    return splits
