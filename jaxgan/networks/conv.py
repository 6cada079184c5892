"""Small networks for digits, with a wide dense layer beside the convolutions, as TF-GAN and InfoGAN have."""

import math
from collections.abc import Callable
from typing import Any, Literal

import flax.linen as nn
from jax import Array

from jaxgan.errors import require
from jaxgan.layers import Conv, ConvTranspose
from jaxgan.networks.labels import with_labels

_GLOROT = nn.initializers.glorot_uniform()


def map_sizes(shape: tuple[int, ...], doublings: int) -> list[tuple[int, int]]:
    """Returns each feature map's (height, width), from the smallest to the image's. Odd sizes round up when halved."""
    require(len(shape) == 3, "The data is vectors, and this generator makes images. Start from grid25 or wgan_gp_toy.")
    return [(math.ceil(shape[0] / 2**up), math.ceil(shape[1] / 2**up)) for up in range(doublings, -1, -1)]


class _ConvNetwork(nn.Module):
    channels: tuple[int, ...]
    dense: int = 1024
    kernel_size: int = 4
    activation: Callable[[Array], Array] = nn.relu
    norm: Literal["batch", "layer"] = "batch"
    norm_scale: bool = True
    norm_momentum: float = 0.9
    norm_epsilon: float = 1e-3

    def __post_init__(self) -> None:
        sizes = (*self.channels, self.dense, self.kernel_size)
        require(self.channels and min(sizes) > 0, "channels, dense and kernel_size must all be at least 1.")
        require(self.norm in ("batch", "layer"), f'norm is "batch" or "layer", not {self.norm!r}.')
        super().__post_init__()

    @nn.nowrap
    def _norm_and_activate(self, x: Array, train: bool) -> Array:
        options: dict[str, Any] = {"epsilon": self.norm_epsilon, "use_scale": self.norm_scale}
        if self.norm == "layer":
            return self.activation(nn.LayerNorm(**options)(x))
        return self.activation(nn.BatchNorm(not train, momentum=self.norm_momentum, **options)(x))


class ConvGenerator(_ConvNetwork):
    """Makes images (N, H, W, C) in (-1, 1) by two dense layers, and transposed convolutions that each double the size.

    Every hidden layer is normalised. If the doublings overshoot the image's size, the result is cropped. This is
    the MNIST generator of TF-GAN's tutorial, after InfoGAN's (Chen et al. 2016: https://arxiv.org/abs/1606.03657).

    Attributes:
        channels: those of the first feature map, and then of each doubled one.
        dense: the units of the first dense layer.
    """

    channels: tuple[int, ...] = (128, 64, 32)

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        first = (*map_sizes(shape, len(self.channels) - 1)[0], self.channels[0])
        height, width, colours = shape
        x = with_labels(z, labels)
        for features in (self.dense, math.prod(first)):
            x = self._norm_and_activate(nn.Dense(features, use_bias=False, kernel_init=_GLOROT)(x), train)
        x = x.reshape(-1, *first)
        for features in self.channels[1:]:
            x = ConvTranspose(features, self.kernel_size, 2, use_bias=False, kernel_init=_GLOROT)(x)
            x = self._norm_and_activate(x, train)
        x = x[:, :height, :width]
        return nn.tanh(Conv(colours, self.kernel_size, kernel_init=_GLOROT, name="output")(x))


class ConvDiscriminator(_ConvNetwork):
    """Gives logits (N,) for images, by convolutions that each halve the size and one normalised dense layer.

    With a head, it returns a dict of "logits" and each head's output.

    Attributes:
        channels: the outputs of each convolution.
        classify: adds AC-GAN's head "classes" (N, K). The network then does not see the labels. See Odena et al.
            2017: https://arxiv.org/abs/1610.09585.
        codes: the size of InfoGAN's head "codes" (N, codes), or 0 for none.
    """

    channels: tuple[int, ...] = (64, 128)
    classify: bool = False
    codes: int = 0

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array | dict[str, Array]:
        require(labels is not None or not self.classify, "classify needs labels. Set conditional=True.")
        sizes = {"classes": 0, "codes": self.codes}
        if labels is not None and self.classify:
            require(labels.ndim == 2, f"classify needs a vector of labels for each example, not {labels.shape[1:]}.")
            sizes["classes"], labels = labels.shape[1], None
        x = with_labels(x, labels)
        for features in self.channels:
            x = self.activation(Conv(features, self.kernel_size, 2, kernel_init=_GLOROT)(x))
        x = with_labels(x.reshape(len(x), -1), labels)
        x = self._norm_and_activate(nn.Dense(self.dense, use_bias=False, kernel_init=_GLOROT)(x), train)
        logits = nn.Dense(1, kernel_init=_GLOROT, name="output")(x)[:, 0]
        heads = {name: nn.Dense(size, kernel_init=_GLOROT, name=name)(x) for name, size in sizes.items() if size}
        return {"logits": logits, **heads} if heads else logits
