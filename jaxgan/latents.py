"""Distributions of the generator's input. Each is a function from a key to one latent."""

from dataclasses import dataclass

import jax
from jax import Array

from jaxgan.errors import require


@dataclass(frozen=True)
class _Latent:
    size: int

    def __post_init__(self) -> None:
        require(self.size > 0, f"A latent's size must be at least 1, not {self.size}.")


@dataclass(frozen=True)
class Normal(_Latent):
    """Standard normal."""

    def __call__(self, key: Array) -> Array:
        return jax.random.normal(key, (self.size,))


@dataclass(frozen=True)
class Uniform(_Latent):
    """Uniform on (-bound, bound)."""

    bound: float = 1.0

    def __call__(self, key: Array) -> Array:
        return jax.random.uniform(key, (self.size,), minval=-self.bound, maxval=self.bound)
