"""Loss terms: functions from the record of a forward pass to a scalar that a player minimises.

A term with a state is an object with `init() -> state` and `__call__(record, state) -> (value, state)`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict
from jax import Array

from jaxgan.config.schedules import Scalar, known_values
from jaxgan.errors import require, suggest
from jaxgan.game.players import Tree
from jaxgan.shard import Shard, fold_in

Outputs = dict[str, Array]  # the discriminator's: "logits", and any other heads that it has


@dataclass(frozen=True)
class Record:
    """One forward pass, on this device's part of the batch. What no term reads is never computed."""

    real: Array
    fake: Array
    z: Array
    labels: Array | None  # of the reals, and asked of the fakes
    real_outputs: Outputs
    fake_outputs: Outputs
    # Each call of these two draws its own dropout, augmentation and noise. Calls with the same `key` share them.
    generate: Callable[..., Array]  # (z, labels, key=None) -> examples
    discriminate: Callable[..., Outputs]  # (examples, labels, key=None) -> outputs
    slopes: Callable[[], tuple[Array, Array]]  # the gradients of this pass's logits, by the reals and by the fakes
    latent: Any  # the distribution of z
    params: Tree  # of the player whose term this is
    step: Array
    key: Array  # this term's own, and the same on every device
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

    def mean(self, x: Array) -> Array:
        """The mean over the global batch or microbatch, along the first axis: for terms that couple the examples."""
        return self.shard.average(jnp.mean(x, axis=0))


class Weighted:
    """A term whose first field is its weight."""

    def __post_init__(self) -> None:
        name, weight = next(iter(vars(self).items()))
        for value in known_values(weight):
            require(value >= 0, f"{type(self).__name__}'s {name} must be 0 or more, not {value}.")


@dataclass(frozen=True)
class GradientPenalty(Weighted):
    """weight * (|grad D(x)| - 1)^2, where x lies between a real and a fake (Gulrajani et al. 2017)."""

    weight: Scalar = 10.0
    one_sided: bool = False  # slopes under 1 go free (Petzka et al. 2018)

    def __call__(self, record: Record) -> Array:
        example_axes = tuple(range(1, record.real.ndim))
        mix = jnp.expand_dims(jax.vmap(jax.random.uniform)(record.keys), example_axes)
        x = record.real + mix * (record.fake - record.real)
        slope = jax.grad(lambda x: record.discriminate(x, record.labels)["logits"].sum())(x)
        # The root has no derivative at 0, where a constant critic sits.
        norm = jnp.sqrt(jnp.sum(slope**2, example_axes) + 1e-12)
        return self.weight * jnp.mean((jax.nn.relu(norm - 1) if self.one_sided else norm - 1) ** 2)


@dataclass(frozen=True)
class R1(Weighted):
    """gamma / 2 * |grad D(x)|^2 on the reals (Mescheder et al. 2018), through any augmentation."""

    gamma: Scalar = 1.0

    def __call__(self, record: Record) -> Array:
        return self.gamma / 2 * jnp.sum(record.slopes()[0] ** 2) / len(record.real)


@dataclass(frozen=True)
class R2(Weighted):
    """As `R1`, on the fakes."""

    gamma: Scalar = 1.0

    def __call__(self, record: Record) -> Array:
        return self.gamma / 2 * jnp.sum(record.slopes()[1] ** 2) / len(record.fake)


@dataclass(frozen=True)
class L2(Weighted):
    """weight * sum(w^2) / 2 over the layers that have a kernel, but for those named in `skip`."""

    weight: Scalar
    biases: bool = False
    skip: tuple[str, ...] = ()

    def __call__(self, record: Record) -> Array:
        params = flatten_dict(record.params)
        layers = [path[:-1] for path in params if path[-1] == "kernel"]
        require(layers, "L2 found no parameter named kernel in the network.")
        names = sorted({name for layer in layers for name in layer})
        for name in self.skip:
            require(name in names, f"L2 is to skip the layer {name}, and there is none. {suggest(name, names)}")
        kinds = ("kernel", "bias") if self.biases else ("kernel",)
        paths = [(*layer, kind) for layer in layers if set(layer).isdisjoint(self.skip) for kind in kinds]
        return self.weight / 2 * optax.tree.norm([params[path] for path in paths if path in params], squared=True)
