"""InfoGAN: a code that finds the ten digits with no labels, and two continuous ones for their style.

Source: Chen et al. 2016, with their codes: one of 10 categories, and 2 continuous. The networks are `quickstart`'s.

    jaxgan train infogan_mnist
    jaxgan reproduce codes/infogan  # which shows what each code does

Expect most values of the code to stand for one digit each. On some seeds a pair, such as 3 and 5, shares two of them.

Departures, without which the code sorted digits by their slant or hid in their details: the discriminator sees digits
slanted at random, the noise has 6 numbers in place of 62, and the categorical code weighs more than the others.
"""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxgan import Alternating, Call, Coded, Evaluation, Experiment, MutualInformation, Player, losses
from jaxgan.networks import ConvDiscriminator, ConvGenerator


def slant(key: Array, image: Array, probability: Array, most: float = 0.4) -> Array:
    """Shifts each row by up to `most` times its distance from the middle one. What comes into view is black."""
    chance, draw = jax.random.uniform(key, (2,))
    rows, columns = jnp.arange(image.shape[0]) - (image.shape[0] - 1) / 2, jnp.arange(image.shape[1])
    sources = columns + (chance < probability) * most * (2 * draw - 1) * rows[:, None]
    return jnp.einsum("yxw,ywc->yxc", nn.relu(1 - abs(sources[..., None] - columns)), image + 1) - 1


adam = Call(optax.adam, learning_rate=2e-3, b1=0.5, b2=0.99)
latent = Coded(6, categories=(10,), continuous=2)
terms: dict = {"information": MutualInformation(weight=2.0, deviation=2.0)}

experiment = Experiment(
    data="mnist",
    generator=Player(ConvGenerator((32, 16, 8), dense=256), adam, terms),
    discriminator=Player(
        ConvDiscriminator((16, 32), dense=256, activation=nn.leaky_relu, norm="layer", codes=latent.code_size),
        adam,
        terms,
    ),
    loss=partial(losses.non_saturating, real_target=0.9),
    latent=latent,
    updates=Alternating(fresh=False),
    augment=slant,
    ema=0.998,
    batch_size=32,
    steps=6_000,
    sample_every=1_000,
    evaluation=Evaluation(),
    evaluate_every=2_000,
)
