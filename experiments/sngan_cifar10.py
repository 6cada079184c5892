"""SNGAN's ResNet on CIFAR-10. It has not yet been run at full length.

Source: Miyato et al. 2018, as the mimicry library builds and trains it, for an FID of 16.77. Unlike the paper's, its
generator doubles bilinearly, and its discriminator's shortcuts carry rectified inputs.

    jaxgan train sngan_cifar10
    jaxgan train sngan_cifar10 conditional=True  # conditional batch normalisation and a projection
    jaxgan eval runs/sngan_cifar10 --metrics fid --count 50000

It wants a GPU. Departures: biases start at 0, those that normalisation would cancel are left out, and sampling
measures the batch statistics anew.
"""

import optax

from jaxgan import Alternating, Call, Experiment, Normal, Player, Ramp, losses
from jaxgan.networks import SNGANDiscriminator, SNGANGenerator

adam = Call(optax.adam, learning_rate=Ramp(2e-4, 0.0, 100_000), b1=0.0, b2=0.9)

experiment = Experiment(
    data="cifar10",
    generator=Player(SNGANGenerator(bilinear=True), adam),
    discriminator=Player(SNGANDiscriminator(rectify_shortcuts=True), adam),
    loss=losses.hinge,
    latent=Normal(128),
    updates=Alternating(critic_steps=5),
    batch_size=64,
    steps=100_000,
    sample_every=2_500,
    checkpoint_every=2_500,
)
