"""DCGAN on photographs of flowers, at 64x64 or any other size.

Source: Radford et al. 2016, in the layout of carpedm20's DCGAN-tensorflow, which updates the generator twice on
each batch of latents. TensorFlow Datasets fetches the flowers, and needs jaxgan's `tensorflow` extra for that.

    jaxgan train dcgan
    jaxgan train dcgan data=~/photos image_size=48x80

Expect patches of colour within some hundreds of steps, and rough flowers at the end. The whole run wants a GPU.

Departures. The source's 25 epochs were of a set 55 times as large. Of these 3,670 images they are only 1,434
steps, so this runs for longer. A bias that batch normalisation would cancel is left out.
"""

import optax

from jaxgan import Alternating, Call, Experiment, Player, Uniform, losses
from jaxgan.networks import DCGANDiscriminator, DCGANGenerator

adam = Call(optax.adam, learning_rate=2e-4, b1=0.5)

experiment = Experiment(
    data="tfds:tf_flowers",
    image_size=64,
    generator=Player(DCGANGenerator(), optimizer=adam),
    discriminator=Player(DCGANDiscriminator(), optimizer=adam),
    loss=losses.non_saturating,
    latent=Uniform(100),
    updates=Alternating(generator_steps=2, fresh=False),
    batch_size=64,
    steps=8_000,
    log_every=25,
    sample_every=250,
)
