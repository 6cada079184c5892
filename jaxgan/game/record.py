"""The record of one forward pass, which is all that a loss term reads.

A term is a function from a `Record` to a scalar. One with a state is an object with `init() -> state` and
`__call__(record, state) -> (value, state)`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxgan.config.schedules import known_values
from jaxgan.errors import require
from jaxgan.game.apply import BoundNetwork
from jaxgan.game.state import Tree
from jaxgan.shard import Shard, fold_in

Heads = dict[str, Array]  # the discriminator's outputs: "logits", and any others that it has


@dataclass(frozen=True)
class Record:
    """One forward pass, on this device's N examples. What no term reads is never computed.

    Attributes:
        real, fake, labels, fake_labels, outputs: the `Pass` that the forward pass returned. `labels` are the reals'.
        z: (N, ...) latents, drawn from `latent`.
        real_outputs, fake_outputs: the discriminator's heads.
        generator: `generator(z, labels)` makes examples, and `generator.name(...)` calls any other method. Each call
            draws its own dropout and noise, unless two are given one `key=`. `params=` puts in other parameters.
        discriminate: `discriminate(x, labels, key=None)` returns the heads, through any augmentation.
        input_gradients: `input_gradients()` returns the gradients of the logits by `real` and by `fake`.
        params: the parameters of the player whose term this is.
        step: the steps done.
        key: this term's own, and the same on every device.
    """

    real: Array
    fake: Array
    labels: Tree
    fake_labels: Tree
    outputs: dict[str, Tree]
    z: Array
    real_outputs: Heads
    fake_outputs: Heads
    generator: BoundNetwork
    discriminate: Callable[..., Heads]
    input_gradients: Callable[[], tuple[Array, Array]]
    latent: Any
    params: Tree
    step: Array
    key: Array
    shard: Shard

    @property
    def real_logits(self) -> Array:
        return self.real_outputs["logits"]

    @property
    def fake_logits(self) -> Array:
        return self.fake_outputs["logits"]

    @property
    def keys(self) -> Array:
        """One key for each example."""
        return self.shard.keys(fold_in(self.key, "examples"), len(self.real))

    def generate(self, z: Array, labels: Tree = None, key: Array | None = None, params: Tree = None) -> Array:
        return self.generator(z, labels, key=key, params=params)

    def slopes(self) -> tuple[Array, Array]:
        return self.input_gradients()

    def mean(self, x: Array) -> Array:
        """Averages the first axis over the global batch or microbatch, for terms that couple the examples."""
        return self.shard.average(jnp.mean(x, axis=0))


class WeightedTerm:
    """A term whose first field is its weight."""

    def __post_init__(self) -> None:
        name, weight = next(iter(vars(self).items()))
        for value in known_values(weight):
            require(value >= 0, f"{type(self).__name__}'s {name} must be 0 or more, not {value}.")
