"""Digits as soon as two CPU cores can make them: near the quality of `tfgan_mnist`, in an eighth of its time.

Ours, tuned for the Fréchet distance in the bundled classifier's features. The networks are small, the loss needs no
second derivative, and one pass of the generator serves both updates. Smoothed targets and a slower discriminator
keep the game steady at a high rate, which then falls.

    jaxgan train mnist_fast

Expect digits of all ten kinds, some of them malformed. For better ones, widen the networks and lengthen the rates.
"""

from functools import partial

import flax.linen as nn
import optax

from jaxgan import Alternating, Call, Evaluation, Experiment, Normal, Player, losses
from jaxgan.networks import ConvDiscriminator, ConvGenerator


def adam(first_rate: float) -> Call:
    rate = Call(optax.linear_schedule, init_value=first_rate, end_value=2e-4, transition_steps=4_000)
    return Call(optax.adam, learning_rate=rate, b1=0.5, b2=0.99)


experiment = Experiment(
    data="mnist",
    generator=Player(ConvGenerator(channels=(32, 16, 8), dense=128), adam(2e-3)),
    discriminator=Player(
        ConvDiscriminator(channels=(8, 16), dense=128, activation=nn.leaky_relu, norm="layer"), adam(1e-3)
    ),
    loss=partial(losses.non_saturating, real_target=0.9),
    latent=Normal(32),
    updates=Alternating(fresh=False),
    ema=0.997,
    batch_size=32,
    steps=4_000,
    sample_every=1_000,
    evaluation=Evaluation(),
)
