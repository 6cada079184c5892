"""StyleGAN2-ADA in the preset `stylegan2`, which is config F at 1024x1024. It has not been run at full length.

Source: Karras et al. 2020. Without augmentation, as in the second command, they report an FID of 2.84 on FFHQ.

    jaxgan train stylegan2_1024 data=~/faces flip=True
    jaxgan train stylegan2_1024 data=~/ffhq flip=True augment=None augment_probability=0

It wants several GPUs for days. Its departures are those of `stylegan2`, but for the batch size and the rate.
"""

from dataclasses import replace

import optax
from jaxgan.experiments.stylegan2 import experiment as auto

from jaxgan import R1, Call, HalfLife, PathLength, Player
from jaxgan.networks import StyleGAN2Discriminator, StyleGAN2Generator

adam = Call(optax.adam, learning_rate=0.002, b1=0.0, b2=0.99)

experiment = replace(
    auto,
    data="ffhq",
    image_size=1024,
    generator=Player(StyleGAN2Generator(32768, mapping_layers=8), adam, terms={"path_length": PathLength()}),
    discriminator=Player(StyleGAN2Discriminator(32768), adam, terms={"r1": R1(10.0)}),
    ema=HalfLife(10_000),
)
