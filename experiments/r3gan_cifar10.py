"""Conditional R3GAN on CIFAR-10, at the paper's size. It has not yet been run at full length.

Source: Huang et al. 2024, who report an FID of 1.96. Their lengths are in images, 512 to a step.

    jaxgan train r3gan_cifar10
    jaxgan eval runs/r3gan_cifar10 --metrics fid --count 50000

It wants several GPUs for days. Departures: the augmentations are DiffAugment's, where the paper has those of Karras
et al. 2020, and the average of the generator is debiased.
"""

import optax
from jaxgan.experiments.r3gan_stacked_mnist import BATCH, decay

from jaxgan import R1, R2, Call, DiffAugment, Experiment, Normal, Player, Ramp, losses
from jaxgan.networks import R3GANDiscriminator, R3GANGenerator


def burn_in(start: float, end: float) -> Ramp:
    return Ramp(start, end, 20_000_000 // BATCH, cosine=True)


adam = Call(optax.adam, learning_rate=burn_in(2e-4, 5e-5), b1=0.0, b2=burn_in(0.9, 0.99))
gamma = burn_in(0.05, 0.005)

experiment = Experiment(
    data="cifar10",
    conditional=True,
    generator=Player(R3GANGenerator(), adam),
    discriminator=Player(R3GANDiscriminator(), adam, terms={"r1": R1(gamma), "r2": R2(gamma)}),
    loss=losses.relativistic,
    latent=Normal(64),
    ema=Call(decay, half_life=burn_in(0.0, 5_000_000 / BATCH)),
    flip=True,
    augment=DiffAugment(),
    augment_probability=burn_in(0.0, 0.55),
    batch_size=BATCH,
    microbatches=8,
    steps=250_000_000 // BATCH,
    sample_every=2_500,
    checkpoint_every=2_500,
)
