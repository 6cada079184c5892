"""Builds on a bundled experiment, as the README advises, which itself builds on another."""

from dataclasses import replace

import jax.numpy as jnp
from jaxgan.experiments.wgan_dcgan import experiment

from jaxgan import R1, Alternating, DiffAugment, Lazy, Ramp
from jaxgan.experiments.quickstart import adam

WEIGHT = 1.0


def absolute(real, fake):
    return WEIGHT * jnp.abs(fake - 1).mean(), jnp.abs(real - 1).mean() + jnp.abs(fake).mean()


generator, critic = (replace(p.network, channels=(2,)) for p in (experiment.generator, experiment.discriminator))
experiment = replace(
    experiment,
    data="mnist_5k",
    max_examples=40,
    image_size=4,
    generator=replace(experiment.generator, network=generator),
    discriminator=replace(experiment.discriminator, network=critic, optimizer=adam, terms={"r1": R1()}, clip=None),
    loss=absolute,
    updates=Lazy(Alternating(), ("r1",), every=1),
    ema=Ramp(0.5, 0.9, 8),
    augment=DiffAugment(),
    evaluation=None,
    batch_size=4,
    steps=4,
)
