"""The first GAN, on MNIST: a dense generator against a maxout discriminator, trained by SGD.

Source: Goodfellow et al. 2014, with the settings of their code, which updates both players at once. The second
command is the paper's Algorithm 1 with k = 2, and the third has the generator minimise log(1 - D).

    jaxgan train goodfellow_mnist
    jaxgan train goodfellow_mnist updates=alternating updates.critic_steps=2
    jaxgan train goodfellow_mnist loss=minimax

Expect grainy digits. The score is the Parzen estimate on 2,000 of the 10,000 images that training leaves out, and
the best checkpoint by it is kept. On a smaller data set, add `split=train evaluation=None`.

Departures. The source halves the discriminator's loss. Here its rate is halved instead, which under SGD is the
same, so `discriminator/loss` is minus the paper's value V. Momentum rises at each update, not at each epoch.
The source gives no length: this is 1,400 epochs.
"""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxgan import Call, Evaluation, Experiment, Pixels, Player, Simultaneous, Uniform, losses
from jaxgan.errors import require
from jaxgan.metrics import Parzen, RawPixels
from jaxgan.networks import with_labels

EPOCH = 500


def dense(features: int, bound: float, name: str | None = None) -> nn.Dense:
    """A layer whose weights start uniform on (-bound, bound)."""
    require(features > 0, "Every hidden layer needs at least 1 unit.")

    def init(key: Array, shape: Any, dtype: Any = float) -> Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return nn.Dense(features, kernel_init=init, name=name)


class Generator(nn.Module):
    hidden: tuple[int, ...] = (1200, 1200)

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        x = with_labels(z, labels)
        for features in self.hidden:
            x = nn.relu(dense(features, 0.05)(x))
        return nn.sigmoid(dense(math.prod(shape), 0.05, "output")(x)).reshape(-1, *shape)

    @nn.nowrap
    def adapt(self, params: dict[str, Any], mean: Array) -> dict[str, Any]:
        """Starts the output near the mean image. Some pixels are always black, and 0 has no logit."""
        bias = jax.scipy.special.logit(mean.ravel().clip(1e-7, 1 - 1e-7))
        return params | {"output": params["output"] | {"bias": bias}}


class MaxoutDiscriminator(nn.Module):
    """Each unit is the largest of several linear pieces (Goodfellow et al. 2013)."""

    hidden: tuple[int, ...] = (240, 240)
    pieces: int = 5
    input_dropout: float = 0.2
    dropout: float = 0.5

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        x = with_labels(nn.Dropout(self.input_dropout, deterministic=not train)(x.reshape(len(x), -1)), labels)
        for units in self.hidden:
            x = dense(self.pieces * units, 0.005)(x).reshape(len(x), self.pieces, units).max(axis=1)
            x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return dense(1, 0.005, "output")(x)


def annealed_sgd(learning_rate: float, ramp: int, divisor: float = 1.000004) -> optax.GradientTransformation:
    """The rate is divided at each update, and momentum rises from 0.5 to 0.7 over the first `ramp` of them."""
    return optax.inject_hyperparams(optax.sgd)(
        # Not a power of the divisor, which is too near 1 for float32.
        learning_rate=lambda count: learning_rate * jnp.exp(-math.log(divisor) * count),
        momentum=optax.linear_schedule(0.5, 0.7, ramp),
    )


experiment = Experiment(
    data="mnist",
    split="train[:50000]",
    pixels=Pixels(0, 1),
    generator=Player(Generator(), Call(annealed_sgd, learning_rate=0.1, ramp=250 * EPOCH)),
    discriminator=Player(MaxoutDiscriminator(), Call(annealed_sgd, learning_rate=0.1 / 2, ramp=250 * EPOCH)),
    loss=losses.non_saturating,
    latent=Uniform(100, bound=math.sqrt(3)),
    updates=Simultaneous(),
    batch_size=100,
    steps=1_400 * EPOCH,
    log_every=2 * EPOCH,
    sample_every=20 * EPOCH,
    checkpoint_every=40 * EPOCH,
    evaluation=Evaluation(features=RawPixels(), metrics={"parzen": Parzen()}, count=10_000, split="train[50000:52000]"),
    evaluate_every=40 * EPOCH,
)
