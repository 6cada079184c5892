"""Distributions of the generator's input. Each is a function from a key to one latent."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgan.errors import require


@dataclass(frozen=True)
class _Latent:
    size: int

    def __post_init__(self) -> None:
        require(self.size > 0, f"A latent's size must be at least 1, not {self.size}.")

    def truncate(self, z: Array, factor: Array) -> Array:
        """Draws a batch of latents toward their mean, which trades variety for typical samples."""
        return factor * z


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


@dataclass(frozen=True)
class Coded(_Latent):
    """InfoGAN's: a one-hot code for each of `categories`, `continuous` ones on (-1, 1), then `size` normal numbers."""

    categories: tuple[int, ...] = (10,)
    continuous: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            min(self.categories, default=2) > 1 and self.continuous >= 0 and self.code_size,
            "Coded needs a code, and a categorical one needs at least 2 categories.",
        )

    @property
    def code_size(self) -> int:
        return sum(self.categories) + self.continuous

    def __call__(self, key: Array) -> Array:
        noise, continuous, *keys = jax.random.split(key, 2 + len(self.categories))
        codes = [jax.nn.one_hot(jax.random.randint(k, (), 0, n), n) for k, n in zip(keys, self.categories, strict=True)]
        codes.append(jax.random.uniform(continuous, (self.continuous,), minval=-1))
        return jnp.concatenate([*codes, jax.random.normal(noise, (self.size,))])

    def truncate(self, z: Array, factor: Array) -> Array:
        return z.at[:, self.code_size :].multiply(factor)

    def codes(self, z: Array) -> list[Array]:
        """Of a batch of latents: each categorical code, and last the continuous ones."""
        return jnp.split(z, np.cumsum([*self.categories, self.continuous]), axis=1)[:-1]
