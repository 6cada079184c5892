"""An experiment: a game, its data, and how long and how often to do things."""

from dataclasses import dataclass, field
from numbers import Integral

import jax
from jax import Array

from jaxgan.data import named
from jaxgan.data.dataset import Dataset
from jaxgan.errors import require
from jaxgan.game.players import Batch, Game, State
from jaxgan.game.step import init
from jaxgan.pictures import Pixels

# These do not change the state at any step, so a run may be resumed with other values.
PACING = ("steps", "log_every", "sample_every", "checkpoint_every")


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment(Game):
    """Everything that a run depends on. Every field, at any depth, can be overridden by its dotted path."""

    data: str | Dataset
    split: str = "train"
    conditional: bool = False  # whether the networks get the data's labels
    pixels: Pixels = field(default=Pixels())
    seed: int = 0
    batch_size: int = 64  # over all devices
    steps: int = 10_000
    log_every: int = 100
    sample_every: int = 500
    checkpoint_every: int = 1_000

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("batch_size", *PACING):
            check_integer(name, getattr(self, name), 1, 2**31 - 1)
        check_seed(self.seed)

    def load_data(self) -> Dataset:
        dataset = named.load(self.data, self.split)
        require(
            dataset.classes or not self.conditional,
            f"The experiment is conditional, and {dataset.name} has no labels. Set conditional=False.",
        )
        return dataset

    def batch(self, images: Array, labels: Array | None, classes: int) -> Batch:
        """What the networks see of uint8 images and integer labels."""
        one_hot = jax.nn.one_hot(labels, classes) if self.conditional and labels is not None else None
        return Batch(self.pixels.encode(images), one_hot)

    def initial_state(self, dataset: Dataset) -> State:
        """Call this under `jax.jit` or `jax.eval_shape`."""
        images = jax.numpy.zeros((self.batch_size, *dataset.images.shape[1:]), "uint8")
        labels = jax.numpy.zeros(self.batch_size, "int32")
        return init(self, self.batch(images, labels, len(dataset.classes)), self.seed)


def check_integer(name: str, value: object, low: int, high: int) -> None:
    require(
        isinstance(value, Integral) and low <= int(value) <= high,
        f"{name} must be a whole number from {low} to {high:,}, not {value!r}.",
    )


def check_seed(seed: object) -> None:
    check_integer("seed", seed, 0, 2**32 - 1)
