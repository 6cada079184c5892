"""All 1,000 combinations of three digits, unconditionally, on two CPU cores.

Ours: R3GAN's loss (Huang et al. 2024) on plain convolutional networks, which know nothing of how the three channels
came about. `r3gan_stacked_mnist` is the paper's own model.

    jaxgan train stacked_mnist

Expect every combination, and digits of which about one in six is unclear.
"""

import optax

from jaxgan import R1, R2, Alternating, Call, Evaluation, Experiment, Normal, Player, Ramp, losses
from jaxgan.metrics import ModeKL, Modes
from jaxgan.networks import ImageDiscriminator, ImageGenerator

STEPS = 24_000
adam = Call(optax.adam, learning_rate=Ramp(1e-3, 5e-5, STEPS, cosine=True), b1=0.0, b2=0.99)
gamma = Ramp(0.2, 0.1, STEPS, cosine=True)

experiment = Experiment(
    data="stacked_mnist",
    generator=Player(ImageGenerator(48), adam),
    discriminator=Player(ImageDiscriminator(48, spectral=False), adam, terms={"r1": R1(gamma), "r2": R2(gamma)}),
    loss=losses.relativistic,
    latent=Normal(64),
    updates=Alternating(fresh=False),
    ema=0.999,
    batch_size=32,
    steps=STEPS,
    sample_every=2_000,
    evaluation=Evaluation(metrics={"mode_kl": ModeKL(), "modes": Modes()}, count=26_000, split="test"),
    evaluate_every=4_000,
)
