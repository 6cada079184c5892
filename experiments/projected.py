"""Projected GAN, which learns photographs quickly by judging them in a frozen EfficientNet's features. It wants a GPU.

Source: Sauer et al. 2021, https://arxiv.org/abs/2111.01007, as their code has it, with the generator `fastgan_lite`.
They advise the heavy one from 10,000 images. The backbone's weights are downloaded when they are first needed.

    jaxgan train projected data=~/photos
    jaxgan train projected data=~/photos generator.network.heavy=True

For a CPU, set image_size=64 batch_size=16 generator.network.width=16, and the discriminator's width=16 and min_size=64.
Their best FIDs on small sets come after 1 or 2 million images. This has not been run at that length. Since FID's
network was trained on ImageNet too, it flatters this model (Kynkäänniemi et al. 2023): score in other features.

Departures:
- The backbone is timm's own `efficientnet_lite0`, and not the one that it converted from TensorFlow.
- Batch normalisation sees the whole batch. Theirs sees 16 images at a time, as microbatches=4 gives.
- The generator takes any size. Theirs takes squares from 128 pixels.
- Biases that are trained start at 0.
- The average of the generator gets batch statistics of its own. Its half-life is 20,000 images at any batch size,
  where theirs is in proportion to that size.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import optax
from jax import Array

from jaxgan import Alternating, Call, DiffAugment, Experiment, HalfLife, Normal, Player, losses
from jaxgan.networks import FastGANGenerator, ProjectedDiscriminator
from jaxgan.pretrained import EfficientNet


@dataclass(frozen=True)
class Sphere(Normal):
    """Draws z with a mean square of 1. Scaling it in the generator, as the source does, would undo truncation."""

    def __call__(self, key: Array) -> Array:
        z = super().__call__(key)
        return z / jnp.sqrt(jnp.mean(z**2) + 1e-8)


LAZY = 16 / 17  # the source keeps StyleGAN2's correction for lazy regularisation, although it has no penalty

experiment = Experiment(
    data="tfds:tf_flowers",
    image_size=256,
    generator=Player(FastGANGenerator(), Call(optax.adam, learning_rate=2e-4, b1=0.0, b2=0.99)),
    discriminator=Player(
        ProjectedDiscriminator(EfficientNet()), Call(optax.adam, learning_rate=2e-4 * LAZY, b1=0.0, b2=0.99**LAZY)
    ),
    loss=losses.hinge,
    latent=Sphere(256),
    updates=Alternating(generator_first=True),
    augment=DiffAugment(cutout=0.2),
    flip=True,
    ema=HalfLife(20_000, ramp=0.05),
    batch_size=64,
    steps=10_000_000 // 64,
    sample_every=1_000,
    checkpoint_every=2_500,
)
