"""All 1,000 combinations of three digits, on two CPU cores."""

import optax

from jaxgan import Alternating, Call, Evaluation, Experiment, Normal, Player, losses
from jaxgan.metrics import ModeKL, Modes
from jaxgan.networks import ImageDiscriminator, ImageGenerator

adam = Call(optax.adam, learning_rate=1e-3, b1=0.0, b2=0.99)

experiment = Experiment(
    data="stacked_mnist",
    generator=Player(ImageGenerator(32), adam),
    discriminator=Player(ImageDiscriminator(32), adam),
    loss=losses.relativistic,
    latent=Normal(64),
    updates=Alternating(fresh=False),
    ema=0.998,
    batch_size=32,
    steps=20_000,
    sample_every=2_000,
    evaluation=Evaluation(metrics={"mode_kl": ModeKL(), "modes": Modes()}, count=26_000, split="test"),
    evaluate_every=10_000,
)
