"""An experiment: a game, its data, and how long and how often to do things."""

from dataclasses import dataclass, field
from pathlib import Path

import jax
from jax import Array

from jaxgan.data.dataset import Dataset
from jaxgan.data.spec import DataSpec
from jaxgan.errors import InputError, check_integer, require
from jaxgan.game.phases import PLAYERS
from jaxgan.game.players import Batch, Game, State
from jaxgan.game.step import init
from jaxgan.metrics.evaluation import Evaluation
from jaxgan.pictures import Coding, Pixels
from jaxgan.settings import build

# These do not change the state at any step, so a run may be resumed with other values.
PACING = ("steps", "log_every", "sample_every", "checkpoint_every", "evaluate_every")
WATCHING = (*PACING, "evaluation")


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

    def __post_init__(self) -> None:
        Game.__post_init__(self)
        DataSpec.__post_init__(self)
        for name in ("batch_size", "microbatches", *PACING):
            check_integer(name, getattr(self, name), 1, 2**31 - 1)
        check_integer("seed", self.seed, 0)
        if isinstance(self.start_from, Path):
            object.__setattr__(self, "start_from", str(self.start_from))
        require(isinstance(self.evaluation, Evaluation | None), "evaluation is an Evaluation(...), or None.")

    def check_terms_are_used(self) -> None:
        """A term that no phase names would be ignored without a word."""
        unused = {(player, term) for player in PLAYERS for term in getattr(self, player).logged}
        updates = build(self.updates)
        for step in range(max(self.steps, 100_000)):  # a short trial need not reach a term that starts late
            for phase in updates(step):
                unused = {pair for pair in unused if not phase.uses(*pair)}
            if not unused:
                return
        player, term = min(unused)
        raise InputError(f"No phase of `updates` uses the {player}'s term {term}. Name it in one, or remove it.")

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
        return init(self, self.batch(examples, labels, len(dataset.classes)), seed, mean)
