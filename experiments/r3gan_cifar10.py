"""Conditional R3GAN on CIFAR-10, at the paper's size. It has not yet been run at full length.

Source: Huang et al. 2024, who report an FID of 1.96. The schedules count images, so `batch_size` does not bend
them. They burn in over the first 20 million of the paper's 250 million, which a short run never leaves.

    jaxgan train r3gan_cifar10
    jaxgan eval runs/r3gan_cifar10 --metrics fid --count 50000

It wants several GPUs for days. On a CPU, add precision=float32. Departures: those of `ADA`, and the generator adds up
its blocks in float32. The 64 examples at a time that each of the authors' 8 GPUs takes are microbatches here, so on
8 devices set microbatches=1.
"""

import optax

from jaxgan import ADA, R1, R2, Call, Experiment, HalfLife, Normal, Player, Ramp, losses
from jaxgan.networks import R3GANDiscriminator, R3GANGenerator

BATCH = 512


def burn_in(start: float, end: float) -> Ramp:
    return Ramp(start, end, images=20_000_000, cosine=True)


adam = Call(optax.adam, learning_rate=burn_in(2e-4, 5e-5), b1=0.0, b2=burn_in(0.9, 0.99))
gamma = burn_in(0.05, 0.005)

experiment = Experiment(
    data="cifar10",
    conditional=True,
    generator=Player(R3GANGenerator(), adam),
    discriminator=Player(R3GANDiscriminator(), adam, terms={"r1": R1(gamma), "r2": R2(gamma)}),
    loss=losses.relativistic,
    latent=Normal(64),
    ema=HalfLife(burn_in(0, 5_000_000)),
    precision="bfloat16",
    flip=True,
    augment=ADA(colour=0.5, cutout=1.0),
    augment_probability=burn_in(0.0, 0.55),
    batch_size=BATCH,
    microbatches=8,
    steps=250_000_000 // BATCH,
    sample_every=2_500,
    checkpoint_every=2_500,
)
