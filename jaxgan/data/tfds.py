"""Image data sets of TensorFlow Datasets. One that is prepared as ArrayRecord is read without TensorFlow."""

import importlib.util
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from jaxgan.data import trees
from jaxgan.data.indexed import read_items
from jaxgan.data.source import Source, Stored, check_split
from jaxgan.errors import InputError, require, suggest


def is_prepared(folder: Path) -> bool:
    """Tells if TFDS prepared this folder. Hugging Face writes a dataset_info.json too, whose splits are no list."""
    info = folder / "dataset_info.json"
    return info.is_file() and bool(re.search(rb'"splits":\s*\[', info.read_bytes()))


def open_tfds(name: str) -> Source:
    """Opens a data set by its name in TFDS, or by the folder that holds its dataset_info.json."""
    import tensorflow_datasets as tfds

    if Path(name, "dataset_info.json").is_file():
        builder = tfds.builder_from_directory(name)
    else:
        try:
            builder = tfds.core.read_only_builder.builder_from_files(name)  # which asks no server
        except tfds.core.DatasetNotFoundError:
            builder = _prepare(tfds, name)
        except ValueError as error:
            raise InputError(str(error).partition("\n")[0]) from error
    folder = str(builder.data_dir)
    stamp = trees.stamp(path for _, path in trees.walk(folder)) if Path(folder).is_dir() else ""
    return Source(partial(_read, tfds, builder), folder, stamp, packed=True)


def _prepare(tfds: Any, name: str) -> Any:
    known = tfds.list_builders(with_community_datasets=False)
    family = name.partition("/")[0].partition(":")[0]
    require(family in known, f"TFDS has no data set named {family}. {suggest(family, known, listing=False)}")
    _need_tensorflow(f"It is not prepared in {tfds.core.constants.DATA_DIR} (TFDS_DATA_DIR), and preparing it")
    try:
        builder = tfds.builder(name, file_format="array_record")
        builder.download_and_prepare()
    except Exception as error:  # each set has its own code, and its own ways to fail
        raise InputError(f"TFDS cannot prepare it: {' '.join(str(error).split())[:600]}") from error
    return builder


def _need_tensorflow(purpose: str) -> None:
    require(
        importlib.util.find_spec("tensorflow"),
        f"{purpose} needs TensorFlow.\nInstall jaxgan with its tensorflow extra: pip install '.[tensorflow]'",
    )
    import tensorflow as tf

    with suppress(RuntimeError):  # the user's own program has started it already
        tf.config.set_visible_devices([], "GPU")  # or it would take the memory that training needs


def _read(tfds: Any, builder: Any, split: str) -> Stored:
    info = builder.info
    check_split(split, list(info.splits))

    def feature(kind: type, usual: str, position: int) -> str | None:
        """Finds the feature of this kind: the one of the usual name, the supervised one, or the only one."""
        names = [name for name, found in info.features.items() if isinstance(found, kind)]
        preferred = [usual, *(info.supervised_keys or ())[position : position + 1]]
        return next((name for name in preferred if name in names), names[0] if len(names) == 1 else None)

    image, label = feature(tfds.features.Image, "image", 0), feature(tfds.features.ClassLabel, "label", 1)
    require(image, f"It has no one image among its features: {', '.join(info.features.keys())}.")
    decoders = {image: tfds.decode.SkipDecoding()}  # jaxgan decodes them, as it does any other files
    if info.file_format in (None, tfds.core.FileFormat.TFRECORD):
        _need_tensorflow("It is prepared as TFRecord, and reading that")
        records = builder.as_dataset(split, decoders=decoders, shuffle_files=False)
        read = _by_position(records.as_numpy_iterator)
    else:
        read = builder.as_data_source(split, decoders=decoders).__getitem__

    class Items:
        def __len__(self) -> int:
            return info.splits[split].num_examples

        def __getitem__(self, row: int) -> tuple[bytes, Any]:
            record = read(row)
            return bytes(record[image]), record.get(label)

    return read_items(Items(), info.features[label].names if label else ())


def _by_position(start: Callable[[], Iterator[Any]]) -> Callable[[int], Any]:
    """Returns a function that reads a stream's record by its index. Going backwards restarts the stream."""
    stream, position = enumerate(start()), -1

    def read(row: int) -> Any:
        nonlocal stream, position
        if row <= position:
            stream = enumerate(start())
        position = row
        return next(record for number, record in stream if number == row)

    return read
