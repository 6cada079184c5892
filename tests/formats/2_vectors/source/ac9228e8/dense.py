import optax

import jaxgan
from jaxgan.networks import DenseDiscriminator, DenseGenerator

sgd = jaxgan.Call(optax.sgd, learning_rate=1e-3)

experiment = jaxgan.Experiment(
    data="points.npz",
    generator=jaxgan.Player(DenseGenerator((3,)), sgd),
    discriminator=jaxgan.Player(DenseDiscriminator((3,)), sgd),
    loss=jaxgan.losses.non_saturating,
    latent=jaxgan.Normal(2),
    batch_size=8,
    steps=2,
)
