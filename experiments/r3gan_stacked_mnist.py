"""R3GAN on Stacked MNIST, at the paper's size. It has not yet been run at full length.

Source: Huang et al. 2024, who report all 1,000 modes and a KL of 0.029. The schedules count images, so
`batch_size` does not bend them. The paper's length is 10 million images.

    jaxgan train r3gan_stacked_mnist
    jaxgan train r3gan_stacked_mnist microbatches=32  # the same batch on a small device

It wants GPUs; `stacked_mnist` is for a CPU. On a CPU, add precision=float32. Departures: the digits are resized to
32x32, and the generator adds up its blocks in float32. The 64 examples at a time that each of the authors' 8 GPUs
takes are microbatches here, so on 8 devices set microbatches=1.
"""

import optax

from jaxgan import R1, R2, Call, Evaluation, Experiment, HalfLife, Normal, Player, Ramp, losses
from jaxgan.metrics import ModeKL, Modes
from jaxgan.networks import R3GANDiscriminator, R3GANGenerator

BATCH = 512


def burn_in(start: float, end: float) -> Ramp:
    return Ramp(start, end, images=2_000_000, cosine=True)


adam = Call(optax.adam, learning_rate=2e-4, b1=0.0, b2=burn_in(0.9, 0.99))
gamma = burn_in(1.0, 0.1)

experiment = Experiment(
    data="stacked_mnist",
    image_size=32,
    generator=Player(R3GANGenerator(), adam),
    discriminator=Player(R3GANDiscriminator(), adam, terms={"r1": R1(gamma), "r2": R2(gamma)}),
    loss=losses.relativistic,
    latent=Normal(64),
    ema=HalfLife(burn_in(0, 500_000)),
    precision="bfloat16",
    batch_size=BATCH,
    microbatches=8,
    steps=10_000_000 // BATCH,
    evaluation=Evaluation(metrics={"mode_kl": ModeKL(), "modes": Modes()}, count=26_000, split="test"),
)
