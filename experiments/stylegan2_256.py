"""StyleGAN2-ADA in the preset `paper256`, for faces and cats at 256x256. It has not been run at full length.

Source: Karras et al. 2020, who report an FID of 21.29 on 1,000 images of FFHQ, and 4.30 on all 70,000.

    jaxgan train stylegan2_256 data=~/ffhq

It wants several GPUs for days. Its departures are those of `stylegan2`, but for the batch size and the rate.
"""

from dataclasses import replace

from jaxgan.experiments.stylegan2 import adam
from jaxgan.experiments.stylegan2 import experiment as auto

from jaxgan import R1, HalfLife, PathLength, Player
from jaxgan.networks import StyleGAN2Discriminator, StyleGAN2Generator

experiment = replace(
    auto,
    data="ffhq",
    image_size=256,
    generator=Player(StyleGAN2Generator(16384, mapping_layers=8), adam, terms={"path_length": PathLength()}),
    discriminator=Player(StyleGAN2Discriminator(16384, group_size=8), adam, terms={"r1": R1(1.0)}),
    ema=HalfLife(20_000),
    batch_size=64,
    steps=25_000_000 // 64,
)
