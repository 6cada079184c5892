"""The TF-GAN tutorial's WGAN-GP on MNIST.

Source: the unconditional model of the TF-GAN tutorial; the loss is that of Gulrajani et al. 2017.

    jaxgan train tfgan_mnist

Expect digits of all ten kinds after the 5,000 steps, some of them malformed: that is under two epochs.

One departure: the tutorial samples with running batch statistics, whose decay of 0.999 leaves them a thousand
steps behind the weights. jaxgan measures them afresh for every picture. Training is the same either way.
"""

import optax

from jaxgan import L2, Alternating, Call, Evaluation, Experiment, GradientPenalty, Normal, Player, losses
from jaxgan.networks import ConvDiscriminator, ConvGenerator

adam = Call(optax.adam, learning_rate=1e-4, b1=0.5)

experiment = Experiment(
    data="mnist",
    generator=Player(
        ConvGenerator(channels=(128, 64, 32), dense=1024, norm_scale=False, norm_momentum=0.999),
        optimizer=adam,
        terms={"l2": L2(2.5e-5, skip=("output",))},
    ),
    discriminator=Player(
        ConvDiscriminator(channels=(64, 128), dense=1024, norm_scale=False, norm_momentum=0.999),
        optimizer=adam,
        terms={"gradient_penalty": GradientPenalty(weight=1.0), "l2": L2(2.5e-5, biases=True)},
    ),
    loss=losses.wasserstein,
    latent=Normal(64),
    updates=Alternating(generator_first=True),
    batch_size=16,
    steps=5_000,
    log_every=50,
    sample_every=200,
    evaluation=Evaluation(),
    evaluate_every=500,
)
