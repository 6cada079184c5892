"""Terms on the discriminator's other heads. Both players take them."""

from dataclasses import dataclass

import jax.numpy as jnp
import optax
from jax import Array
from jax.scipy.stats import norm

from jaxgan.config.schedules import Scalar
from jaxgan.errors import InputError, require
from jaxgan.game.terms import Outputs, Record, Weighted


@dataclass(frozen=True)
class Classification(Weighted):
    """AC-GAN (Odena et al. 2017): the cross-entropy of the head "classes", on the reals plus on the fakes."""

    weight: Scalar = 1.0
    real: bool = True
    fake: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.real or self.fake, "Classification needs the reals, the fakes or both.")

    def __call__(self, record: Record) -> Array:
        labels = record.labels
        if labels is None:
            raise InputError("Classification needs labels. Set conditional=True.")
        sides = [record.real_outputs] * self.real + [record.fake_outputs] * self.fake
        logits = [_head(outputs, "classes", labels.shape[1]) for outputs in sides]
        return self.weight * jnp.sum(jnp.array([optax.softmax_cross_entropy(side, labels).mean() for side in logits]))


@dataclass(frozen=True)
class MutualInformation(Weighted):
    """InfoGAN (Chen et al. 2016): minus the log-probability that the head "codes" gives a `Coded` latent's codes.

    The head has logits for each categorical code, and then the mean of a Gaussian for each continuous one. As
    in TF-GAN, each categorical code is one part, all the continuous ones are another, and the parts are averaged.
    """

    weight: Scalar = 1.0
    deviation: Scalar = 1.0  # of that Gaussian. A smaller one weighs the continuous codes more

    def __call__(self, record: Record) -> Array:
        latent = record.latent
        require(hasattr(latent, "codes"), "MutualInformation needs a latent with codes, such as Coded(62).")
        *categories, continuous = latent.codes(record.z)
        *logits, means = latent.codes(_head(record.fake_outputs, "codes", latent.code_size))
        parts = [optax.softmax_cross_entropy(*pair).mean() for pair in zip(logits, categories, strict=True)]
        parts += [-norm.logpdf(continuous, means, self.deviation).mean()] if continuous.size else []
        return self.weight * jnp.mean(jnp.array(parts))


def _head(outputs: Outputs, name: str, size: int) -> Array:
    found = f"one of shape {outputs[name].shape[1:]}" if name in outputs else "none"
    require(
        name in outputs and outputs[name].shape[1:] == (size,),
        f'The discriminator must return a head "{name}" with {size} outputs, and it has {found}.',
    )
    return outputs[name]
