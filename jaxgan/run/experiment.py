"""An experiment: a game, its data, and how long and how often to do things."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import jax
import numpy as np
from jax import Array

from jaxgan.augmentations import DiffAugment
from jaxgan.config.settings import build
from jaxgan.data.dataset import Dataset
from jaxgan.data.encoding import Coding, Pixels
from jaxgan.data.named import is_name
from jaxgan.data.spec import DataSpec
from jaxgan.errors import check_integer, require
from jaxgan.game.phases import PLAYERS
from jaxgan.game.players import Batch, Game, State
from jaxgan.game.step import initial_state
from jaxgan.metrics.evaluation import Evaluation

# These do not change the state at any step, so a run may be resumed with other values.
PACING = ("steps", "log_every", "sample_every", "checkpoint_every", "evaluate_every")
WATCHING = (*PACING, "snapshot_every", "evaluation")


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment(DataSpec, Game):
    """Everything that a run depends on. Every field, at any depth, can be overridden by its dotted path."""

    conditional: bool | None = False  # whether the networks get the data's labels; None: if it has several classes
    pixels: Coding = field(default=Pixels())
    evaluation: Evaluation | None = None  # scores during training, by which the best checkpoint is kept
    start_from: str | Path | None = None  # a run, or one of its checkpoints, whose weights are copied where they fit
    seed: int = 0
    deterministic: bool = True  # False lets a GPU use kernels whose results differ from run to run
    batch_size: int = 64  # over all devices
    steps: int = 10_000
    log_every: int = 100
    sample_every: int = 500
    checkpoint_every: int = 1_000
    evaluate_every: int = 1_000
    snapshot_every: int | str | None = "auto"  # keeps the generator; "auto" keeps 20 spread over the run, and the last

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

    @property
    def data_path(self) -> str | None:
        """Where the data is, if it is a file or a folder of the user's."""
        is_path = isinstance(self.data, str) and not is_name(self.data) and not self.data.startswith("tfds:")
        return str(Path(str(self.data)).expanduser().absolute()) if is_path else None

    def augmented(self, key: Array, example: Array, probability: Array) -> Array:
        """Tells DiffAugment the range of `pixels`."""
        if not isinstance(self.augment, DiffAugment) or self.augment.value_range or self.pixels == Pixels():
            return super().augmented(key, example, probability)
        black_and_white = np.resize(np.array([0, 255], np.uint8), (1, *example.shape))
        coded = self.pixels.encode(jax.numpy.asarray(black_and_white))
        return replace(self.augment, value_range=(coded.min(), coded.max()))(key, example, probability)  # type: ignore[arg-type]

    def load_data(self) -> Dataset:
        dataset = self.load()
        require(
            dataset.classes or not self.conditional,
            f"The experiment is conditional, and {dataset.name} has no labels. Set conditional=False.",
        )
        require(dataset.summary.is_images or self.pixels == Pixels(), "pixels does not apply to vectors.")
        return dataset

    def is_conditional(self, classes: int) -> bool:
        return classes > 1 if self.conditional is None else self.conditional

    def batch(self, examples: Array, labels: Array | None, classes: int) -> Batch:
        """What the networks see of a data set's examples and integer labels."""
        one_hot = jax.nn.one_hot(labels, classes) if self.is_conditional(classes) and labels is not None else None
        return Batch(build(self.pixels).encode(examples) if examples.dtype == "uint8" else examples, one_hot)

    def initial_state(self, dataset: Dataset, seed: int | Array) -> State:
        """Call this under `jax.jit` or `jax.eval_shape`."""
        examples = jax.numpy.zeros((self.batch_size, *dataset.examples.shape[1:]), dataset.examples.dtype)
        labels = jax.numpy.zeros(self.batch_size, "int32")
        mean = None
        if any(
            hasattr(build(getattr(self, player).network, 0), "adapt") for player in PLAYERS
        ):  # it reads all the data
            mean = jax.numpy.asarray(dataset.examples.mean(axis=0, dtype="float64"), "float32")
            mean = build(self.pixels).encode(mean) if dataset.summary.is_images else mean
        return initial_state(self, self.batch(examples, labels, len(dataset.classes)), seed, mean)
