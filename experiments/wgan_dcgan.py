"""The Wasserstein GAN with weight clipping, and convolutional networks, on MNIST.

Source: Arjovsky et al. 2017. This is `wgan_mlp` with the paper's own pixels and rates, and the DCGAN of their
code: 4x4 kernels and no biases.

    jaxgan train wgan_dcgan

Minus `discriminator/loss` is the estimate of the Wasserstein distance, up to a factor that differs from
`wgan_mlp`'s. Expect it to fall as the digits take shape.

Departures. The paper trains on bedrooms at 64x64, for far longer. These are its code's networks for 32x32, with
maps of 4, 7, 14 and 28 pixels, so that the digits need no resizing. Normalisation's scales start at exactly 1.
"""

from dataclasses import replace

from jaxgan.experiments import wgan_mlp

from jaxgan import Pixels, Player
from jaxgan.networks import DCGANDiscriminator, DCGANGenerator

base = wgan_mlp.experiment

experiment = replace(
    base,
    pixels=Pixels(),
    generator=Player(DCGANGenerator((256, 128, 64), kernel_size=4, use_bias=False), wgan_mlp.optimizer()),
    discriminator=replace(
        base.discriminator, network=DCGANDiscriminator((64, 128, 256), kernel_size=4, use_bias=False)
    ),
    steps=10_000,
    log_every=5,
    sample_every=500,
    checkpoint_every=1_000,
    evaluate_every=500,
)
