"""Dense networks, for vectors or images."""

import math
from collections.abc import Callable

import flax.linen as nn
from jax import Array

from jaxgan.errors import require
from jaxgan.networks.labels import with_labels


class _DenseNetwork(nn.Module):
    hidden: tuple[int, ...] = (512, 512, 512)
    activation: Callable[[Array], Array] = nn.relu
    kernel_init: nn.initializers.Initializer = nn.initializers.he_uniform()

    @nn.nowrap
    def _layers(self, x: Array, labels: Array | None, outputs: int) -> Array:
        require(min(self.hidden, default=1) > 0, "Every hidden layer needs at least 1 unit.")
        x = with_labels(x.reshape(len(x), -1), labels)
        for features in self.hidden:
            x = self.activation(nn.Dense(features, kernel_init=self.kernel_init)(x))
        return nn.Dense(outputs, kernel_init=self.kernel_init, name="output")(x)


class DenseGenerator(_DenseNetwork):
    """Makes vectors or images (N, *shape) by dense layers of `hidden` units and a linear output."""

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        return self._layers(z, labels, math.prod(shape)).reshape(-1, *shape)


class DenseDiscriminator(_DenseNetwork):
    """Gives logits (N,) for examples of any shape, which it flattens, by dense layers of `hidden` units."""

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        return self._layers(x, labels, 1)[:, 0]
