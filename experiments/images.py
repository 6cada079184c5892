"""The one to start with for your own images, at any size. It is conditional if the folder has classes.

Ours. The discriminator is spectrally normalised, which leaves no penalty to tune, and its augmentation grows only if
it begins to know the data by heart. Nothing is mirrored, since that would spoil text: add flip=True where it does not.

    jaxgan train images data=~/photos
    jaxgan train images data=~/photos image_size=128 steps=1e5 flip=True

At 32x32 it takes under 10 minutes on two CPU cores. Expect clear clothes or digits by then, and of photographs the
colours and the rough shapes. Those go on improving with more steps.
"""

import optax

from jaxgan import Adaptive, Alternating, Call, DiffAugment, Experiment, Normal, Player, losses
from jaxgan.networks import ImageDiscriminator, ImageGenerator

adam = Call(optax.adam, learning_rate=1e-3, b1=0.0, b2=0.99)

experiment = Experiment(
    data="fashion_mnist",
    conditional=None,
    generator=Player(ImageGenerator(width=48), adam),
    discriminator=Player(ImageDiscriminator(width=48), adam),
    loss=losses.hinge,
    latent=Normal(64),
    updates=Alternating(fresh=False),
    augment=DiffAugment(),
    augment_probability=Adaptive(updates=2_000),
    ema=0.999,
    batch_size=32,
    steps=24_000,
    sample_every=1_000,
)
