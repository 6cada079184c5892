"""The one to start with for your own folder of images. It is conditional if the folder has classes."""

import optax

from jaxgan import Adaptive, Alternating, Call, DiffAugment, Experiment, Normal, Player, losses
from jaxgan.networks import ImageDiscriminator, ImageGenerator

experiment = Experiment(
    data="fashion_mnist",
    conditional=None,
    generator=Player(ImageGenerator(), Call(optax.adam, learning_rate=5e-4, b1=0.0, b2=0.99)),
    discriminator=Player(ImageDiscriminator(), Call(optax.adam, learning_rate=5e-4, b1=0.0, b2=0.99)),
    loss=losses.hinge,
    latent=Normal(64),
    updates=Alternating(fresh=False),
    augment=DiffAugment(),
    augment_probability=Adaptive(updates=2_000),
    ema=0.998,
    batch_size=32,
    steps=20_000,
    sample_every=1_000,
)
