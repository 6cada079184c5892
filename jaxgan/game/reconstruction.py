"""The term that holds each fake to its own target, in a task with pairs."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jaxgan.config.schedules import Scalar
from jaxgan.game.record import Record, WeightedTerm


@dataclass(frozen=True)
class Reconstruction(WeightedTerm):
    """pix2pix's L1 term: weight * E[|fake - real|], over all pixels and channels, in the networks' range.

    Equation 3 of Isola et al. 2017, https://arxiv.org/abs/1611.07004.
    """

    weight: Scalar = 100.0

    def __call__(self, record: Record) -> Array:
        return self.weight * jnp.abs(record.fake - record.real).mean()
