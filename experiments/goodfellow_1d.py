"""The first GAN in one dimension, where the densities and the discriminator can be drawn.

Source: Figure 1 and Algorithm 1 of Goodfellow et al. 2014. The figure is a sketch, so the sizes and rates are ours.

    jaxgan train goodfellow_1d
    jaxgan train goodfellow_1d updates.critic_steps=2 loss=non_saturating

The generator starts as a standard normal, and the data has mean 1 and deviation 0.5. Expect the discriminator near
p_data / (p_data + p_g) by step 200, and the generator on its way at step 400. At the end the two densities agree,
the discriminator is near 1/2, and its loss is near log 4.

One departure: the sketch's z is uniform, and this one is normal. A small network turns a uniform z into a density
with hard edges and spikes, which is not the bell that the sketch shows.
"""

import flax.linen as nn
import jax.numpy as jnp
import optax
from jax import Array

from jaxgan import Alternating, Call, Experiment, Normal, Player, losses
from jaxgan.errors import require
from jaxgan.networks import DenseDiscriminator, with_labels


class Generator(nn.Module):
    """z plus a correction that starts at 0. A random start often folds the line over, and training keeps the fold."""

    hidden: int = 4

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        require(z.shape[1:] == shape == (1,), "This generator takes one number to one. Start from wgan_gp_toy.")
        require(self.hidden > 0, "The hidden layer needs at least 1 unit.")
        x = with_labels(z, labels)
        x = jnp.concatenate([x, nn.tanh(nn.Dense(self.hidden)(x))], axis=1)
        return z + nn.Dense(1, kernel_init=nn.initializers.zeros_init(), name="output")(x)


# The generator's rate falls, or the players would circle the solution for ever.
falling = Call(optax.cosine_decay_schedule, init_value=1e-3, decay_steps=3_000, alpha=0.01)

experiment = Experiment(
    data="gaussian_1d",
    generator=Player(Generator(), Call(optax.adam, learning_rate=falling, b1=0.5)),
    discriminator=Player(DenseDiscriminator((32, 32), nn.tanh), Call(optax.adam, learning_rate=2e-3, b1=0.5)),
    loss=losses.minimax,
    latent=Normal(1),
    updates=Alternating(critic_steps=1),
    batch_size=256,
    steps=3_000,
    log_every=20,
    sample_every=200,
)
