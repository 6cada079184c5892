"""Adversarial losses: formulas on the discriminator's logits for the real and the fake examples.

Each returns the generator's loss and the discriminator's. Where it can, the second comes in two parts that add
up, so that they are logged apart and a phase can update on one of them alone.
"""

import jax.numpy as jnp
from jax import Array
from jax.nn import relu, softplus

from jaxgan.config.schedules import Scalar, known_values
from jaxgan.errors import require

__all__ = ["hinge", "least_squares", "minimax", "non_saturating", "relativistic", "relativistic_average", "wasserstein"]

Losses = tuple[Array, dict[str, Array]]


def minimax(real: Array, fake: Array) -> Losses:
    """The original game (Goodfellow et al. 2014): G minimises log(1 - D(fake)), which D maximises."""
    return _means(-softplus(fake), softplus(-real), softplus(fake))


def non_saturating(real: Array, fake: Array, real_target: Scalar = 1.0) -> Losses:
    """G maximises log D(fake). A `real_target` under 1 is one-sided smoothing (Salimans et al. 2016)."""
    for target in known_values(real_target):
        require(0 < target <= 1, f"real_target must be above 0 and at most 1, not {target}.")
    cross_entropy = real_target * softplus(-real) + (1 - real_target) * softplus(real)
    return _means(softplus(-fake), cross_entropy, softplus(fake))


def least_squares(real: Array, fake: Array) -> Losses:
    """Squared distance from the targets 1 for real and 0 for fake (Mao et al. 2017)."""
    return _means((fake - 1) ** 2 / 2, (real - 1) ** 2 / 2, fake**2 / 2)


def wasserstein(real: Array, fake: Array) -> Losses:
    """Minus D's loss estimates the distance (Arjovsky et al. 2017), given clipping or a gradient penalty."""
    return _means(-fake, -real, fake)


def hinge(real: Array, fake: Array) -> Losses:
    """D keeps a margin of 1 on each side (Lim and Ye 2017)."""
    return _means(-fake, relu(1 - real), relu(1 + fake))


def relativistic(real: Array, fake: Array) -> tuple[Array, Array]:
    """Each fake is judged against one real (Jolicoeur-Martineau 2019). With R1 and R2, this is R3GAN's loss."""
    return jnp.mean(softplus(real - fake)), jnp.mean(softplus(fake - real))


def relativistic_average(real: Array, fake: Array) -> Losses:
    """Each example is judged against the mean of the other side (Jolicoeur-Martineau 2019)."""
    real, fake = real - jnp.mean(fake), fake - jnp.mean(real)
    return _means(softplus(real) + softplus(-fake), softplus(-real), softplus(fake))


def _means(generator: Array, real: Array, fake: Array) -> Losses:
    return jnp.mean(generator), {"real": jnp.mean(real), "fake": jnp.mean(fake)}
