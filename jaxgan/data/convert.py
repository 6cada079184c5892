"""From what a source stores to uint8 images of one shape, or to float32 vectors, written row by row to a file."""

import math
import os
import shutil
import statistics
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from types import MappingProxyType
from typing import IO, NamedTuple

import numpy as np

from jaxgan.data import cache
from jaxgan.data.decode import Decoded, Size, decode_all, end_with, with_channels
from jaxgan.data.source import Half, Picture, Pictures
from jaxgan.errors import require
from jaxgan.system import files
from jaxgan.system.console import progress

USUAL_SIDE, LARGEST_KEPT_SIDE = 64, 128
_SURVEYED, _THUMBNAIL = 64, (16, 16)


class Converted(NamedTuple):
    examples: np.ndarray
    unreadable: dict[int, str]  # by row; these rows are not among the examples
    notes: list[str]
    is_resized: bool = False
    stored_size: tuple[int, ...] | None = None  # of images that were arrays, and so all of one size
    is_channels_first: bool = False  # as they were stored
    originals: Mapping[int, Size] = MappingProxyType({})  # the sizes of the pictures that could be read, by row


def convert(
    pictures: Pictures,
    size: Size | None,
    channels: int | None,
    file: IO[bytes],
    without: Collection[int] = (),
    maps: bool = False,
) -> Converted:
    """Decodes into `file`. What is not given is chosen: a size from a survey, and one channel if all are grey.

    The rows in `without` are left out, as are those that cannot be read. `maps` is as in `decode_all`.
    """
    notes, count = [], len(pictures.order)
    seen = survey(pictures).values()
    is_chosen, size = size is None, size or choose_size([found.original for found in seen])
    is_colour = any(len(found.pixels) > math.prod(_THUMBNAIL) for found in seen)
    shape = (*size, channels or (3 if is_colour else 1))
    free, needed = shutil.disk_usage(files.cache_root()).free, count * math.prod(shape)
    require(
        needed < free, f"It needs {needed / 1e9:.1f} GB in {files.cache_root()}. Lower image_size, or set JAXGAN_CACHE."
    )

    unreadable, originals, length = {}, {}, math.prod(shape)
    decoded = _decoded(pictures, pictures.order, size, maps)
    for row, found in progress(decoded, "Decoding", count):
        if isinstance(found, str):
            unreadable[row] = found
            continue
        originals[row] = found.original
        if len(found.pixels) > length and channels is None:  # the survey saw only grey ones
            decoded.close()
            return convert(pictures, None if is_chosen else size, 3, file, without, maps)
        _write(file, row * length, with_channels(found.pixels, size, shape[2]))
    resized = sum(original != size for original in originals.values())
    if resized and is_chosen:
        notes.append(f"{resized:,} images were cropped and resized to {size[0]}x{size[1]}. Set image_size to choose.")
    _close_gaps(file, count, length, gaps := {*unreadable, *without})
    examples = cache.mapped(file, (count - len(gaps), *shape), "uint8")
    return Converted(examples, unreadable, notes, resized > 0, originals=originals)


def survey(pictures: Pictures) -> dict[int, Decoded]:
    """Returns thumbnails of some rows. They go by name, so that a folder and its archive agree."""
    rows = {len(pictures.order) * i // _SURVEYED for i in range(_SURVEYED)}
    decoded = _decoded(pictures, [row for row in pictures.order if row in rows], _THUMBNAIL)
    return {row: found for row, found in decoded if not isinstance(found, str)}


def copy(blocks: Iterable[np.ndarray], file: IO[bytes]) -> np.ndarray:
    """Writes blocks of rows one after another, and maps the result."""
    count = offset = 0
    for block in blocks:
        _write(file, offset, block.tobytes())
        count, offset = count + len(block), offset + block.nbytes
    return cache.mapped(file, (count, *block.shape[1:]), block.dtype.str)


def choose_size(sizes: list[Size]) -> Size:
    """Chooses the size that most images have, if it is small; or else a square that enlarges few of them."""
    if not sizes:
        return USUAL_SIDE, USUAL_SIDE
    ((commonest, times),) = Counter(sizes).most_common(1)
    if 2 * times > len(sizes) and max(commonest) <= LARGEST_KEPT_SIDE:
        return commonest
    side = min(USUAL_SIDE, statistics.median_high(map(min, sizes)))
    return side, side


def _decoded(
    pictures: Pictures, rows: Sequence[int], size: Size, maps: bool = False
) -> Generator[tuple[int, Decoded | str], None, None]:
    import joblib

    # Processes, since small images spend their time in Python. joblib's do not run the user's script again.
    workers = min(joblib.cpu_count(), 16, 1 + len(rows) // 100)
    most = max(1, min(500, len(rows) // (4 * workers), 2**24 // (3 * math.prod(size))))
    options = {"idle_worker_timeout": 3, "initializer": end_with, "initargs": (os.getpid(),)}
    parallel = joblib.Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None, **options)
    batches = takewhile(lambda _: is_wanted, _batches(map(pictures.read, rows), most))
    is_wanted = True
    results = parallel(joblib.delayed(decode_all)(batch, size, maps) for batch in batches)
    try:
        yield from zip(rows, (found for batch in results for found in batch), strict=True)
    except GeneratorExit:
        is_wanted = False
        list(results)  # cancelling the jobs under way can crash a thread of joblib's


def _batches(pictures: Iterator[Picture], most: int) -> Iterator[list[Picture]]:
    """Lists of up to `most` pictures, and fewer where they are heavy."""
    batch, weight = [], 0
    for picture in pictures:
        batch.append(picture)
        whole = picture.whole if isinstance(picture, Half) else picture
        if not isinstance(whole, str):
            weight += len(whole) if isinstance(whole, bytes) else int(np.prod(whole.size))
        if len(batch) == most or weight > 2**24:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


def _close_gaps(file: IO[bytes], count: int, length: int, gaps: set[int]) -> None:
    first = min(gaps, default=count)
    for target, row in enumerate((row for row in range(first, count) if row not in gaps), first):
        file.seek(row * length)
        _write(file, target * length, file.read(length))


def _write(file: IO[bytes], offset: int, content: bytes) -> None:
    try:
        if file.tell() != offset:  # a seek would empty the buffer
            file.seek(offset)
        file.write(content)
    except OSError:
        with files.writing(files.cache_root()):
            raise
