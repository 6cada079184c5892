"""Conditional StyleGAN2-ADA on CIFAR-10, in the preset `cifar`. It has not been run at full length.

Source: Karras et al. 2020, who report an FID of 2.42, and 2.92 with conditional=False. It has no style mixing, no
path length penalty, and no skips in the discriminator.

    jaxgan train stylegan2_cifar10
    jaxgan eval runs/stylegan2_cifar10 --metrics fid --count 50000

It wants a GPU for days. Its departures are those of `stylegan2`, but for the batch size and the rate.
"""

from dataclasses import replace

import optax
from jaxgan.experiments.stylegan2 import adam, lazy_r1
from jaxgan.experiments.stylegan2 import experiment as auto

from jaxgan import R1, Call, HalfLife, Player
from jaxgan.networks import StyleGAN2Discriminator, StyleGAN2Generator

# The authors' code corrects Adam for a path length update at every fourth step, though this preset makes none.
slower_adam = Call(optax.adam, learning_rate=0.0025 * 4 / 5, b1=0.0, b2=0.99 ** (4 / 5))

experiment = replace(
    auto,
    conditional=True,
    generator=Player(StyleGAN2Generator(32768, mixing=0.0), slower_adam),
    discriminator=Player(StyleGAN2Discriminator(32768, group_size=32, residual=False), adam, terms={"r1": R1(0.01)}),
    updates=lazy_r1,
    ema=HalfLife(500_000, ramp=0.05),
    batch_size=64,
    steps=100_000_000 // 64,
)
