"""Adaptive discriminator augmentation (ADA): more augmentation while the discriminator overfits."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from jaxgan.errors import require


@dataclass(frozen=True)
class Adaptive:
    """A probability that starts at 0, and moves at each update of the discriminator to hold r_t at `target`.

    r_t = E[sign(D(real))] is equation 1 of Karras et al. 2020, https://arxiv.org/abs/2006.06676.

    Attributes:
        updates: how many it would take to go from 0 to 1.
        most: the largest probability. Near 1, the augmentations may show in the samples.
        threshold: the logit above which an example passes for real. None stands for the middle between the mean
            real and the mean fake logit, which suits any loss. The paper's 0 means nothing to a relativistic or
            Wasserstein loss, which ignores a shift of all logits.
        images: in place of `updates`, how many reals it would take. The paper has 500,000, and 100,000 to fine-tune.
    """

    target: float = 0.6
    updates: int = 8_000
    most: float = 0.8
    threshold: float | None = None
    images: int | None = None

    def __post_init__(self) -> None:
        require(
            0 < self.target < 1 and 0 < self.most <= 1 and self.updates > 0,
            "Adaptive takes a target and a most between 0 and 1, and at least 1 update.",
        )
        require(
            self.images is None or (self.images > 0 and self.updates == Adaptive.updates),
            "Adaptive takes its speed as updates or as images above 0, and not as both.",
        )

    def r_t(self, real: Array, fake: Array) -> Array:
        """Measures overfitting from the logits: 0 for a discriminator that guesses, 1 for one that knows every real."""
        threshold = (real.mean() + fake.mean()) / 2 if self.threshold is None else self.threshold
        return jnp.mean(jnp.sign(real - threshold))

    def update(self, probability: Array, r_t: Array, batch_size: int) -> Array:
        updates = self.updates if self.images is None else self.images / batch_size
        return jnp.clip(probability + jnp.sign(r_t - self.target) / updates, 0, self.most)
