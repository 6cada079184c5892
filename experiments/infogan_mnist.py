"""InfoGAN: a code that finds the ten digits with no labels, and two that turn and widen them."""

import flax.linen as nn
import optax

from jaxgan import Alternating, Call, Coded, Evaluation, Experiment, MutualInformation, Player, losses
from jaxgan.networks import ConvDiscriminator, ConvGenerator

latent = Coded(6, categories=(10,), continuous=2)
terms: dict = {"information": MutualInformation(weight=2.0, deviation=2.0)}

experiment = Experiment(
    data="mnist",
    generator=Player(ConvGenerator((32, 16, 8), dense=256), Call(optax.adam, learning_rate=1e-3, b1=0.5), terms),
    discriminator=Player(
        ConvDiscriminator((16, 32), dense=256, activation=nn.leaky_relu, norm="layer", codes=latent.code_size),
        Call(optax.adam, learning_rate=5e-4, b1=0.5),
        terms,
    ),
    loss=losses.non_saturating,
    latent=latent,
    updates=Alternating(fresh=False),
    ema=0.998,
    batch_size=32,
    steps=5_000,
    sample_every=1_000,
    evaluation=Evaluation(),
    evaluate_every=2_000,
)
