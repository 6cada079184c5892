import numpy as np
import optax

import jaxgan
from jaxgan.networks import R3GANDiscriminator, R3GANGenerator

images = np.random.RandomState(0).randint(0, 256, (8, 6, 5, 1), np.uint8)
sgd = jaxgan.Call(optax.sgd, learning_rate=jaxgan.Ramp(0.2, 0.1, 4))

experiment = jaxgan.Experiment(
    data=jaxgan.Dataset(images, np.arange(8) % 2, ("even", "odd")),
    conditional=True,
    generator=jaxgan.Player(R3GANGenerator((2, 2), 1, 4), sgd),
    discriminator=jaxgan.Player(R3GANDiscriminator((2, 2), 1, 4), sgd),
    loss=jaxgan.losses.relativistic,
    latent=jaxgan.Normal(3),
    updates=jaxgan.Simultaneous(),
    batch_size=4,
    steps=2,
    snapshot_every=None,
)
