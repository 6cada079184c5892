"""Terms on the discriminator's other heads. Both players take them."""

from dataclasses import dataclass

import jax.numpy as jnp
import optax
from jax import Array
from jax.scipy.stats import norm

from jaxgan.config.schedules import Scalar
from jaxgan.errors import require
from jaxgan.game.record import Heads, Record, WeightedTerm


@dataclass(frozen=True)
class Classification(WeightedTerm):
    """AC-GAN's term: the cross-entropy of the head "classes", of shape (N, classes), on the reals plus the fakes.

    It is minus L_C, equation 3 of Odena et al. 2017, https://arxiv.org/abs/1610.09585. With `attributes`,
    each entry of a label is a yes or a no of its own, and their binary cross-entropies are added, as in StarGAN.
    """

    weight: Scalar = 1.0
    real: bool = True
    fake: bool = True
    attributes: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.real or self.fake, "Classification needs the reals, the fakes or both.")

    def __call__(self, record: Record) -> Array:
        require(record.labels is not None, "Classification needs labels. Set conditional=True.")

        def cross_entropy(heads: Heads, labels: Array) -> Array:
            logits = _head(heads, "classes", labels.shape[1])
            if self.attributes:  # "no" may be 0 or -1
                return optax.sigmoid_binary_cross_entropy(logits, labels > 0).sum(axis=1).mean()
            return optax.softmax_cross_entropy(logits, labels).mean()

        real = cross_entropy(record.real_outputs, record.labels) if self.real else 0
        fake = cross_entropy(record.fake_outputs, record.fake_labels) if self.fake else 0
        return self.weight * jnp.add(real, fake)


@dataclass(frozen=True)
class MutualInformation(WeightedTerm):
    """InfoGAN's term: minus the log-probability that the head "codes" gives a `Coded` latent's codes.

    That is minus the bound L_I, less a constant: equation 5 of Chen et al. 2016, https://arxiv.org/abs/1606.03657.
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


def _head(outputs: Heads, name: str, size: int) -> Array:
    found = f"one of shape {outputs[name].shape[1:]}" if name in outputs else "none"
    require(
        name in outputs and outputs[name].shape[1:] == (size,),
        f'The discriminator must return a head "{name}" with {size} outputs, and it has {found}.',
    )
    return outputs[name]
