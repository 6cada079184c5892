"""An experiment: a game, its data, and how long and how often to do things."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgan.augmentations import ADA, DiffAugment
from jaxgan.config.settings import build, replace_at
from jaxgan.data.dataset import Dataset, Summary
from jaxgan.data.encoding import Coding, Pixels, Standardization, Unchanged
from jaxgan.data.named import is_name
from jaxgan.data.reading import LEFT_OUT
from jaxgan.data.spec import DataSpec
from jaxgan.errors import check_integer, require
from jaxgan.game.game import Game, check_takes
from jaxgan.game.phases import PLAYERS
from jaxgan.game.state import Batch, State
from jaxgan.game.step import initial_state
from jaxgan.metrics.evaluation import Evaluation
from jaxgan.run import migrations
from jaxgan.run.checkpoints import Checkpoint, unflatten

# These do not change the state at any step, so a run may be resumed with other values.
PACING = ("steps", "log_every", "sample_every", "checkpoint_every", "evaluate_every")
WATCHING = (*PACING, "snapshot_every", "evaluation", "callbacks")
Callback = Callable[[dict[str, Any]], object]


class Callbacks(tuple[Callback, ...]):
    """A tuple that the settings do not look into, so that a run records nothing of what its callbacks hold."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment(DataSpec, Game):
    """Everything that a run depends on. Every field, at any depth, can be overridden by its dotted path.

    Besides the fields of a `Game`, and those that say which data to read, it has these.

    Attributes:
        conditional: whether the networks get the data's labels. None stands for "if it has several classes".
        pixels: maps uint8 images to the networks' range, and back.
        standardize: whether vectors, signals and labels that are numbers get mean 0 and deviation 1 on the way in.
            None stands for "unless they are at about that scale already".
        evaluation: scores during training, by which the best checkpoint is kept.
        callbacks: functions that get each logged row, score and grid, as a dict with its "step".
        start_from: a run, or one of its checkpoints, whose weights are copied where they fit.
        deterministic: False lets a GPU use kernels whose results differ from run to run.
        batch_size: over all devices.
        snapshot_every: steps between kept copies of the generator. "auto" keeps 20 spread over the run, and the last.
    """

    conditional: bool | None = False
    pixels: Coding = field(default=Pixels())
    standardize: bool | None = None
    evaluation: Evaluation | None = None
    callbacks: Any = None
    start_from: str | Path | None = None
    seed: int = 0
    deterministic: bool = True
    batch_size: int = 64
    steps: int = 10_000
    log_every: int = 100
    sample_every: int = 500
    checkpoint_every: int = 1_000
    evaluate_every: int = 1_000
    snapshot_every: int | str | None = "auto"

    def __post_init__(self) -> None:
        Game.__post_init__(self)
        DataSpec.__post_init__(self)
        for name in ("batch_size", "microbatches", *PACING):
            check_integer(name, getattr(self, name), 1, 2**31 - 1)
        check_integer("seed", self.seed, 0)
        if self.snapshot_every not in ("auto", None):
            check_integer("snapshot_every, unless it is auto or None,", self.snapshot_every, 1, 2**31 - 1)
        if isinstance(self.start_from, Path):
            object.__setattr__(self, "start_from", str(self.start_from))
        require(isinstance(self.evaluation, Evaluation | None), "evaluation is an Evaluation(...), or None.")
        if self.callbacks is not None:
            callbacks = Callbacks(self.callbacks if isinstance(self.callbacks, Iterable) else [self.callbacks])
            for callback in callbacks:
                check_takes("A callback", callback, "row")
            object.__setattr__(self, "callbacks", callbacks or None)

    @property
    def data_path(self) -> str | None:
        """Where the data is, if it is a file or a folder of the user's."""
        return _path_of(self.data)

    @property
    def inputs_path(self) -> str | None:
        """Where the inputs are, if they are a second file or folder."""
        return _path_of(self.inputs)

    @property
    def diagnostics(self) -> set[str]:
        """The names in the log of the terms that are only logged."""
        return {f"{player}/{name}" for player in PLAYERS for name in getattr(self, player).diagnostics}

    def with_kept_settings(self, config: dict[str, Any]) -> "Experiment":
        """Applies the old defaults that a run's config lists, so that it goes on as it began."""
        experiment = self
        for path, value in config.get("kept_settings", {}).items():
            experiment = replace_at(experiment, path, tuple(value) if isinstance(value, list) else value)
        return experiment

    def augmented(self, key: Array, example: Array, probability: Array) -> Array:
        """Tells ADA and DiffAugment the range of `pixels`."""
        if not isinstance(self.augment, ADA | DiffAugment) or self.augment.value_range or self.pixels == Pixels():
            return super().augmented(key, example, probability)
        coded = self.pixels.encode(jnp.asarray(np.resize(np.array([0, 255], np.uint8), (1, *example.shape))))
        return replace(self.augment, value_range=(coded.min(), coded.max()))(key, example, probability)

    def load_data(self) -> Dataset:
        dataset = self.load()
        cause = "".join(f" {note}" for note in dataset.notes if note.startswith(LEFT_OUT))
        require(
            dataset.labels is not None or not self.conditional,
            f"The experiment is conditional, and {dataset.name} has no labels.{cause} "
            "Give it some, such as a folder for each class, or set conditional=False.",
        )
        has_images = dataset.summary.is_images or (dataset.labels is not None and dataset.labels.dtype == np.uint8)
        require(has_images or self.pixels == Pixels(), "pixels does not apply to vectors.")
        return dataset

    def is_conditional(self, data: Summary) -> bool:
        return len(data.classes) > 1 if self.conditional is None else self.conditional

    def coding(self, data: Summary) -> Coding:
        """Returns the map between the data's examples and the networks' range."""
        return build(self.pixels) if data.is_images else self.scaling(data.standardization)

    def encoded_labels(self, labels: Any, data: Summary) -> Array | None:
        """Returns labels as the networks get them: one-hot classes, standardised numbers, or images in `pixels`."""
        if not self.is_conditional(data):
            return None
        if data.condition is None:
            return jax.nn.one_hot(labels, len(data.classes))
        numbers = data.condition.standardization
        return (self.scaling(numbers) if numbers else build(self.pixels)).encode(labels)

    def batch(self, examples: Any, labels: Any, data: Summary) -> Batch:
        """Returns what the networks see of some of the data's examples and labels."""
        return Batch(self.coding(data).encode(examples), self.encoded_labels(labels, data))

    def blank_batch(self, data: Summary, size: int | None = None) -> Batch:
        """Returns a batch that only has the right shapes."""
        return self.batch(*data.zeros(size or self.batch_size, jnp.zeros), data)

    def initial_state(self, dataset: Dataset, seed: int | Array) -> State:
        """Call this under `jax.jit` or `jax.eval_shape`."""
        mean = None
        if any(hasattr(build(getattr(self, player).network, 0), "adapt") for player in PLAYERS):
            mean = jnp.asarray(dataset.examples.mean(axis=0, dtype="float64"), "float32")  # which reads all the data
            mean = self.coding(dataset.summary).encode(mean)
        return initial_state(self, self.blank_batch(dataset.summary), seed, mean)

    def state_shapes(self, data: Summary) -> State:
        return jax.eval_shape(lambda: initial_state(self, self.blank_batch(data), 0, None))

    def restored_state(self, data: Summary, checkpoint: Checkpoint) -> State:
        """Returns a checkpoint's arrays as a state on the host. They must fit the experiment exactly."""
        like, arrays = self.state_shapes(data), checkpoint.arrays
        if like.ema_weight is not None and ("ema_weight",) not in arrays:
            arrays = arrays | {("ema_weight",): migrations.ema_weight(self.ema, checkpoint.step)}
        return unflatten(arrays, like)

    def standardizes_unasked(self, data: Summary) -> bool:
        """Says whether the default changes the networks' units, which weights from elsewhere may not expect."""
        labels = data.condition.standardization if data.condition and self.conditional else None
        return self.standardize is None and any(self.scaling(x) is x for x in (data.standardization, labels))

    def scaling(self, measured: Standardization | None) -> Coding:
        is_wanted = measured and not measured.is_unit_scale if self.standardize is None else self.standardize
        return measured if measured and is_wanted else Unchanged()


def _path_of(source: Any) -> str | None:
    is_path = isinstance(source, str) and not is_name(source) and not source.startswith("tfds:")
    return str(Path(source).expanduser().absolute()) if is_path else None
