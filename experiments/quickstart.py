"""A small WGAN-GP on 5,000 bundled digits: no download, and under 90 s on two CPU cores.

The networks of `tfgan_mnist` at a quarter of their width, with a higher rate and an average of the generator.
The critic has layer normalisation: batch normalisation, taken over reals and fakes apart, hides whatever all the
fakes share, and on colour photographs the generator then collapses to a pattern.

    jaxgan train quickstart

Expect recognisable digits of all ten kinds. On photographs, networks this small give blurs of the right colours.
"""

import optax

from jaxgan import Call, Evaluation, Experiment, GradientPenalty, Normal, Player, losses
from jaxgan.networks import ConvDiscriminator, ConvGenerator

adam = Call(optax.adam, learning_rate=5e-4, b1=0.5, b2=0.99)

experiment = Experiment(
    data="mnist_5k",
    generator=Player(ConvGenerator(channels=(32, 16, 8), dense=256), optimizer=adam),
    discriminator=Player(
        ConvDiscriminator(channels=(16, 32), dense=256, norm="layer"),
        optimizer=adam,
        terms={"gradient_penalty": GradientPenalty(weight=1.0)},
    ),
    loss=losses.wasserstein,
    latent=Normal(32),
    ema=0.998,
    batch_size=32,
    steps=4_000,
    evaluation=Evaluation(),
    evaluate_every=1_000,
)
