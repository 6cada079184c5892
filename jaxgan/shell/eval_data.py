"""Reading the two sets that `jaxgan eval` compares, at one size."""

from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxgan.data import derived
from jaxgan.data.dataset import Dataset, Summary
from jaxgan.data.decode import decode_all
from jaxgan.data.source import Pictures
from jaxgan.data.spec import DataSpec
from jaxgan.errors import InputError, require
from jaxgan.metrics.evaluation import Splits
from jaxgan.run.folder import DATA_SETTINGS
from jaxgan.run.reference import HELD_OUT, NOT_HELD_OUT, reference_for, takes_images
from jaxgan.sampling.generator import TrainedGenerator
from jaxgan.sampling.run import Run
from jaxgan.shell.overrides import apply

_BOTH = ("image_size", "channels", "skip_unreadable")
_OF_SIDES = ("direction", "paired", "inputs")  # these apply to the reference
READING = (*_BOTH, *_OF_SIDES, "source", "against")  # how overrides of the data start
_SURVEYED = 64


class Read(NamedTuple):
    """A data set, and the settings that read it."""

    spec: DataSpec
    dataset: Dataset


def read_as_stored(source: Any, reading: dict[str, str]) -> Read:
    """Training shrinks large pictures unless it is told a size. Here that would change the score."""
    spec = _overridden(DataSpec(data=source), "source", reading)
    dataset = spec.load()
    if (
        spec.image_size is not None
        or isinstance(source, Dataset)
        or not any("resized" in note for note in dataset.notes)
    ):
        return Read(spec, dataset)
    with ExitStack() as closing:
        pictures = spec._open(closing).read(spec._stored_split()).examples
        assert isinstance(pictures, Pictures)
        rows = pictures.order[:: max(len(pictures.order) // _SURVEYED, 1)]
        seen = [found for row in rows for found in decode_all([pictures.read(row)], (1, 1))]
    sizes = {found.original for found in seen if not isinstance(found, str)}
    require(len(sizes) == 1, f"The images of {dataset.name} differ in size. Choose one for both sets: image_size=256.")
    size = sizes.pop()
    return Read(spec, dataset if size == dataset.summary.shape[:2] else replace(spec, image_size=size).load())


def read_reference(spec: DataSpec, samples: Summary, split: Splits, reading: dict[str, str]) -> Read:
    """Loads the reference, cropped and resized to the samples' size, as training on it would."""
    spec = _overridden(replace(spec, split=_one(split)).like(samples), "against", reading)
    reference = spec.load()
    require(reference.summary.is_images == samples.is_images, f"Cannot compare ({samples}) with ({reference.summary}).")
    return Read(spec, reference)


def read_run_data(run: TrainedGenerator, against: Any, split: Splits, reading: dict[str, str]) -> Dataset:
    for key in reading:
        require(not key.startswith(("image_size", "source")), f"{key} does not apply to the samples of a run.")
    spec = run.experiment if isinstance(run, Run) else recorded_spec(run)
    if against is not None:
        return _read_for_run(run, spec, against, split, reading)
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


def _read_for_run(
    run: TrainedGenerator, own: DataSpec, against: Any, split: Splits, reading: dict[str, str]
) -> Dataset:
    """Reads other data as the run's was read. If it has two sides as that had, its held-out split is the default."""
    spec = DataSpec(data=against, channels=own.channels)
    if own._has_sides and run.data.condition:
        channels = own._swapped(run.data.condition.shape[-1], run.data.shape[-1])
        sided = replace(spec, direction=own.direction or "AtoB", inputs=own._derivation, channels=channels)
        sided = replace(sided, paired=run.data.condition.is_paired, layout="AB" if own.layout == "AB" else None)
        chosen = split or next((name for name in HELD_OUT if name and sided.has_split(name)), "train")
        if _has_two_sides(_overridden(replace(sided, split=_one(chosen)), "against", reading)):
            return read_reference(sided, run.data, chosen, reading).dataset
        spec = replace(spec, channels=run.data.shape[-1])
    return read_reference(spec, run.data, split, reading).dataset


def _has_two_sides(spec: DataSpec) -> bool:
    if spec._derivation or not spec.has_split(spec.split):
        return spec._derivation is not None
    with ExitStack() as closing:
        stored = spec._read(spec._sources(closing))
        return spec._found_sides(*stored) is not None or np.ndim(stored[0].labels) > 2


def _one(split: Splits) -> str:
    if isinstance(split, tuple):
        raise InputError(f"With --against, split is one name, not {split}.")
    return split or "train"


def recorded_spec(export: TrainedGenerator) -> DataSpec:
    settings = {"data": export.data_path or ""} | export.settings
    recorded = {name: settings[name] for name in DATA_SETTINGS if name in settings}
    recorded.update({name: tuple(value) for name, value in recorded.items() if isinstance(value, list)})
    home, _, name = str(settings.get("inputs")).rpartition(".")
    if home.startswith("jaxgan") and name.lower() in derived.NAMES:
        fields = {path.removeprefix("inputs."): x for path, x in settings.items() if path.startswith("inputs.")}
        recorded["inputs"] = derived.NAMES[name.lower()](**fields)
    return DataSpec(**recorded)


def _overridden(spec: DataSpec, side: str, reading: dict[str, str]) -> DataSpec:
    keys = (*_BOTH, *_OF_SIDES) if side == "against" else _BOTH
    shared = {f"{side}.{key}": text for key, text in reading.items() if key.partition(".")[0] in keys}
    own = {key: text for key, text in reading.items() if key.partition(".")[0] == side}
    return apply({side: spec}, [f"{key}={text}" for key, text in (shared | own).items()], {})[side]
