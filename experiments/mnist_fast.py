"""Digits as soon as two CPU cores can make them: a better score than that of `tfgan_mnist`, in an eighth of its time.

Ours, tuned for the Fréchet distance in the bundled classifier's features. The networks are small, the loss needs no
second derivative, and one pass of the generator serves both updates. Spectral normalisation, and Adam without
momentum, keep the game steady at a high rate, which then falls.

    jaxgan train mnist_fast

Expect digits of all ten kinds, some of them malformed. For better ones, widen the networks and lengthen the rate.
"""

import optax

from jaxgan import Alternating, Call, Evaluation, Experiment, Normal, Player, losses
from jaxgan.networks import ImageDiscriminator, ImageGenerator

rate = Call(optax.linear_schedule, init_value=4e-3, end_value=4e-4, transition_steps=4_000)
adam = Call(optax.adam, learning_rate=rate, b1=0.0, b2=0.99)

experiment = Experiment(
    data="mnist",
    generator=Player(ImageGenerator(width=16), adam),
    discriminator=Player(ImageDiscriminator(width=16), adam),
    loss=losses.hinge,
    latent=Normal(32),
    updates=Alternating(fresh=False),
    ema=0.997,
    batch_size=32,
    steps=4_000,
    sample_every=1_000,
    evaluation=Evaluation(),
)
