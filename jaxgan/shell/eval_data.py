"""Reading the two sets that `jaxgan eval` compares, at one size."""

from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from typing import Any

from jaxgan.data.dataset import Dataset, Summary
from jaxgan.data.decode import decode_all
from jaxgan.data.source import Pictures
from jaxgan.data.spec import DataSpec
from jaxgan.errors import InputError, require
from jaxgan.metrics.evaluation import Splits
from jaxgan.run.folder import DATA_SETTINGS
from jaxgan.run.reference import NOT_HELD_OUT, reference_for, takes_images
from jaxgan.sampling.generator import TrainedGenerator
from jaxgan.sampling.run import Run
from jaxgan.shell.overrides import apply

_BOTH = ("image_size", "channels", "skip_unreadable")
READING = (*_BOTH, "source", "against")  # how overrides of the data start
_SURVEYED = 64


def read_as_stored(source: Any, reading: dict[str, str]) -> Dataset:
    """Training shrinks large pictures unless it is told a size. Here that would change the score."""
    spec = _overridden(DataSpec(data=source), "source", reading)
    dataset = spec.load()
    if (
        spec.image_size is not None
        or isinstance(source, Dataset)
        or not any("resized" in note for note in dataset.notes)
    ):
        return dataset
    with ExitStack() as closing:
        pictures = spec._open(closing).read(spec._stored_split()).examples
        assert isinstance(pictures, Pictures)
        rows = pictures.order[:: max(len(pictures.order) // _SURVEYED, 1)]
        seen = [found for row in rows for found in decode_all([pictures.read(row)], (1, 1))]
    sizes = {found.original for found in seen if not isinstance(found, str)}
    require(len(sizes) == 1, f"The images of {dataset.name} differ in size. Choose one for both sets: image_size=256.")
    size = sizes.pop()
    return dataset if size == dataset.summary.shape[:2] else replace(spec, image_size=size).load()


def read_reference(against: Any, samples: Summary, split: Splits, reading: dict[str, str]) -> Dataset:
    """Loads the reference, cropped and resized to the samples' size, as training on it would."""
    if isinstance(split, tuple):
        raise InputError(f"With --against, split is one name, not {split}.")
    reference = _overridden(DataSpec(data=against, split=split or "train").like(samples), "against", reading).load()
    require(reference.summary.is_images == samples.is_images, f"Cannot compare ({samples}) with ({reference.summary}).")
    return reference


def read_run_data(run: TrainedGenerator, against: Any, split: Splits, reading: dict[str, str]) -> Dataset:
    for key in reading:
        require(not key.startswith(("image_size", "source")), f"{key} does not apply to the samples of a run.")
    spec = run.experiment if isinstance(run, Run) else _recorded_spec(run)
    if against is not None:
        channels = {} if spec.channels is None else {"channels": str(spec.channels)}
        return read_reference(against, run.data, split, channels | reading)
    require(not reading, f"{', '.join(reading)} would change the run's own data. Name that data with --against.")
    require(spec.data, f"An export does not say where its data is. Name the data of {run.path} with --against.")
    try:
        data = spec.load()
    except InputError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{cause}\nName the data that {run.path} was trained on with --against.") from error
    require(
        data.summary.identity(run.is_conditional) == run.data.identity(run.is_conditional),
        f"{run.path} was trained on ({run.data}), which has changed since.\nName a reference with --against.",
    )
    reference = reference_for(spec, split, data)
    if reference is data and takes_images(run.data, run.is_conditional):
        reference = copy(data)
        reference.notes = [*data.notes, NOT_HELD_OUT]
    return reference


def _recorded_spec(export: TrainedGenerator) -> DataSpec:
    settings = {"data": export.data_path or ""} | export.settings
    recorded = {name: settings[name] for name in DATA_SETTINGS if name in settings}
    recorded.update({name: tuple(value) for name, value in recorded.items() if isinstance(value, list)})
    return DataSpec(**recorded)


def _overridden(spec: DataSpec, side: str, reading: dict[str, str]) -> DataSpec:
    shared = {f"{side}.{key}": text for key, text in reading.items() if key in _BOTH}
    own = {key: text for key, text in reading.items() if key.partition(".")[0] == side}
    return apply({side: spec}, [f"{key}={text}" for key, text in (shared | own).items()], {})[side]
