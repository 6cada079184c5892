"""Distributions of the generator's input z. Each is a function from a key to one latent vector."""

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
        """Scales a batch of latents (N, size) toward their mean of 0, which trades variety for typical samples."""
        return factor * z


@dataclass(frozen=True)
class Normal(_Latent):
    """Draws z of shape (size,) from the standard normal distribution."""

    def __call__(self, key: Array) -> Array:
        return jax.random.normal(key, (self.size,))


@dataclass(frozen=True)
class Uniform(_Latent):
    """Draws z of shape (size,) uniformly from (-bound, bound)."""

    bound: float = 1.0

    def __call__(self, key: Array) -> Array:
        return jax.random.uniform(key, (self.size,), minval=-self.bound, maxval=self.bound)


@dataclass(frozen=True)
class Coded(_Latent):
    """Draws InfoGAN's latent: codes, and then noise. Chen et al. 2016: https://arxiv.org/abs/1606.03657.

    z has the shape (sum(categories) + continuous + size,), with its parts in that order.

    Attributes:
        size: the number of standard normal values, which are the noise.
        categories: the length of each one-hot code. Its category is drawn uniformly.
        continuous: the number of continuous codes, which are uniform on (-1, 1).
    """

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
        """Scales the noise alone, since a scaled code would mean something else."""
        return z.at[:, self.code_size :].multiply(factor)

    def codes(self, z: Array) -> list[Array]:
        """Splits a batch of latents into each one-hot code (N, categories[i]) and last the continuous codes."""
        return jnp.split(z, np.cumsum([*self.categories, self.continuous]), axis=1)[:-1]
