"""The term that compares each fake with its target as a pretrained network sees them."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jaxgan.config.schedules import Scalar
from jaxgan.errors import require, suggest
from jaxgan.game.record import Record, WeightedTerm


@dataclass(frozen=True)
class Perceptual(WeightedTerm):
    """weight * E[|f(fake) - f(real)|], summed over some maps f of a frozen network, in a task with pairs.

    See Johnson et al. 2016, equation 2 (https://arxiv.org/abs/1603.08155), here with ESRGAN's L1 distance.

    Attributes:
        network: from images in -1..1 to a dict of maps, as those of `jaxgan.pretrained` are.
        maps: the names of those to compare.
    """

    weight: Scalar
    network: Callable[[Array], dict[str, Array]]
    maps: tuple[str, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        require(isinstance(self.maps, tuple) and self.maps, 'maps is a tuple of names, such as ("layer2",).')

    def __call__(self, record: Record) -> Array:
        real, fake = self.network(record.real), self.network(record.fake)
        for name in self.maps:
            require(name in real, f"The perceptual term's network has no map {name}. {suggest(name, real)}")
        return self.weight * jnp.stack([jnp.abs(fake[name] - real[name]).mean() for name in self.maps]).sum()
