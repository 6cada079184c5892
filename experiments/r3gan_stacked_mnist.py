"""R3GAN on Stacked MNIST, at the paper's size. It has not yet been run at full length.

Source: Huang et al. 2024, who report all 1,000 modes and a KL of 0.029. Their lengths are in images, 512 to a step.

    jaxgan train r3gan_stacked_mnist
    jaxgan train r3gan_stacked_mnist microbatches=32  # the same batch on a small device

It wants GPUs; `stacked_mnist` is for a CPU. Departures: the digits are resized to 32x32, and the average of the
generator is debiased, which weighs recent steps a little more until a few half-lives have passed.
"""

import jax.numpy as jnp
import optax
from jax import Array

from jaxgan import R1, R2, Call, Evaluation, Experiment, Normal, Player, Ramp, losses
from jaxgan.metrics import ModeKL, Modes
from jaxgan.networks import R3GANDiscriminator, R3GANGenerator

BATCH = 512


def decay(half_life: Array) -> Array:
    """For each step, from a half-life in steps."""
    return 0.5 ** (1 / jnp.maximum(half_life, 1e-3))


def burn_in(start: float, end: float) -> Ramp:
    return Ramp(start, end, 2_000_000 // BATCH, cosine=True)


adam = Call(optax.adam, learning_rate=2e-4, b1=0.0, b2=burn_in(0.9, 0.99))
gamma = burn_in(1.0, 0.1)

experiment = Experiment(
    data="stacked_mnist",
    image_size=32,
    generator=Player(R3GANGenerator(), adam),
    discriminator=Player(R3GANDiscriminator(), adam, terms={"r1": R1(gamma), "r2": R2(gamma)}),
    loss=losses.relativistic,
    latent=Normal(64),
    ema=Call(decay, half_life=burn_in(0.0, 500_000 / BATCH)),
    batch_size=BATCH,
    microbatches=8,
    steps=10_000_000 // BATCH,
    evaluation=Evaluation(metrics={"mode_kl": ModeKL(), "modes": Modes()}, count=26_000, split="test"),
)
