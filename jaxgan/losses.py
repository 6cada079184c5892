"""Adversarial losses: formulas on the discriminator's logits for the real and the fake examples.

`real` and `fake` are logits of shape (N,), or (N, ...) for a discriminator of patches, and E is the mean over all of
them. Each function returns two scalar losses to minimise: the generator's, L_G, and the discriminator's, L_D. Where
it can, L_D comes as the parts {"real": ..., "fake": ...}, which add up. They are logged apart, and a phase can update
on one of them alone.
"""

import jax.numpy as jnp
from jax import Array
from jax.nn import relu, softplus

from jaxgan.config.schedules import Scalar, known_values
from jaxgan.errors import require

__all__ = ["hinge", "least_squares", "minimax", "non_saturating", "relativistic", "relativistic_average", "wasserstein"]

Losses = tuple[Array, dict[str, Array]]


def minimax(real: Array, fake: Array) -> Losses:
    """The original game, with D = sigmoid(logit). Goodfellow et al. 2014, equation 1: https://arxiv.org/abs/1406.2661.

    L_G = E[log(1 - D(fake))]
    L_D = -E[log D(real)] - E[log(1 - D(fake))]
    """
    return _means(-softplus(fake), softplus(-real), softplus(fake))


def non_saturating(real: Array, fake: Array, real_target: Scalar = 1.0) -> Losses:
    """The original game, with a generator's loss whose gradient stays large while the discriminator is winning.

    L_G = -E[log D(fake)]
    L_D = -E[t log D(real) + (1 - t) log(1 - D(real))] - E[log(1 - D(fake))]

    D is sigmoid(logit). See Goodfellow et al. 2014, section 3: https://arxiv.org/abs/1406.2661. t is `real_target`,
    which under 1 is the one-sided label smoothing of Salimans et al. 2016: https://arxiv.org/abs/1606.03498.
    """
    for target in known_values(real_target):
        require(0 < target <= 1, f"real_target must be above 0 and at most 1, not {target}.")
    cross_entropy = real_target * softplus(-real) + (1 - real_target) * softplus(real)
    return _means(softplus(-fake), cross_entropy, softplus(fake))


def least_squares(real: Array, fake: Array) -> Losses:
    """LSGAN's loss, with the targets 1 for real and 0 for fake. Mao et al. 2017: https://arxiv.org/abs/1611.04076.

    L_G = E[(fake - 1)^2] / 2
    L_D = E[(real - 1)^2] / 2 + E[fake^2] / 2
    """
    return _means((fake - 1) ** 2 / 2, (real - 1) ** 2 / 2, fake**2 / 2)


def wasserstein(real: Array, fake: Array) -> Losses:
    """WGAN's loss. Arjovsky et al. 2017, equation 3: https://arxiv.org/abs/1701.07875.

    L_G = -E[fake]
    L_D = E[fake] - E[real]

    -L_D estimates the Wasserstein distance if clipping or a gradient penalty keeps the critic Lipschitz.
    """
    return _means(-fake, -real, fake)


def hinge(real: Array, fake: Array) -> Losses:
    """The hinge loss, which asks for a margin of 1 on each side. Lim and Ye 2017: https://arxiv.org/abs/1705.02894.

    L_G = -E[fake]
    L_D = E[max(0, 1 - real)] + E[max(0, 1 + fake)]
    """
    return _means(-fake, relu(1 - real), relu(1 + fake))


def relativistic(real: Array, fake: Array) -> tuple[Array, Array]:
    """Judges each fake against one real (RSGAN). Jolicoeur-Martineau 2019: https://arxiv.org/abs/1807.00734.

    L_G = -E[log sigmoid(fake - real)]
    L_D = -E[log sigmoid(real - fake)]

    With the penalties R1 and R2, this is R3GAN's loss. Huang et al. 2024: https://arxiv.org/abs/2501.05441.
    """
    return jnp.mean(softplus(real - fake)), jnp.mean(softplus(fake - real))


def relativistic_average(real: Array, fake: Array) -> Losses:
    """Judges each example against the other side's mean (RaSGAN), with r = real - E[fake] and f = fake - E[real].

    L_G = -E[log sigmoid(f)] - E[log(1 - sigmoid(r))]
    L_D = -E[log sigmoid(r)] - E[log(1 - sigmoid(f))]

    See Jolicoeur-Martineau 2019: https://arxiv.org/abs/1807.00734.
    """
    real, fake = real - jnp.mean(fake), fake - jnp.mean(real)
    return _means(softplus(real) + softplus(-fake), softplus(-real), softplus(fake))


def _means(generator: Array, real: Array, fake: Array) -> Losses:
    return jnp.mean(generator), {"real": jnp.mean(real), "fake": jnp.mean(fake)}
