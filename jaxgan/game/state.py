"""The arrays of training: a batch of data, and the state that each step carries on."""

from typing import Any, NamedTuple

import optax
from jax import Array

Tree = Any


class Batch(NamedTuple):
    """Real examples and their condition, both as floats in the networks' range.

    Attributes:
        real: (N, H, W, C) images, (N, L, C) signals or (N, D) vectors.
        labels: None, or one for each example: a one-hot class, attributes, numbers or an image.
    """

    real: Array
    labels: Array | None = None


class Weights(NamedTuple):
    """A network's Flax variables."""

    params: Tree
    stats: Tree  # its other collections, such as batch statistics


class PlayerState(NamedTuple):
    params: Tree
    stats: Tree
    optimizer: optax.OptState
    terms: dict[str, Tree]  # the states of the terms that have one

    @property
    def weights(self) -> Weights:
        return Weights(self.params, self.stats)


class Pool(NamedTuple):
    fakes: tuple[Array, Tree]  # old ones, and their labels
    filled: Array  # how many places are in use


class State(NamedTuple):
    """All that changes in training. It has no device axis, and holds a seed rather than a running key."""

    seed: Array
    step: Array  # steps done
    phase: Array  # phases done of the step under way
    generator: PlayerState
    discriminator: PlayerState
    ema: Tree | None  # the exponential moving average of the generator's parameters
    augment_probability: Array | None = None  # where it adapts
    ema_weight: Array | None = None  # where `ema` is a schedule: 1 minus the product of the decays so far
    pool: Pool | None = None
