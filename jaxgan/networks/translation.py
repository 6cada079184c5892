"""The networks of pix2pix and CycleGAN. A generator's input image is its `labels`, and may have any size.

Each image is normalised by its own statistics, in training and in sampling alike, so its result does not depend on the
rest of the batch. At the papers' batch size of 1, that is what pix2pix's batch normalisation computes.
"""

from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxgan.errors import require
from jaxgan.layers import Conv, ConvTranspose, InstanceNorm
from jaxgan.networks.labels import with_labels

_NORMAL = nn.initializers.normal(0.02)
_conv, _conv_transpose = partial(Conv, kernel_init=_NORMAL), partial(ConvTranspose, kernel_init=_NORMAL)
_leaky = partial(nn.leaky_relu, negative_slope=0.2)


class UNetGenerator(nn.Module):
    """pix2pix's generator, from images (N, H, W, C) to (N, H, W, shape[-1]) in (-1, 1). It does not read z.

    Each level halves the size, and its map is joined to the decoder's of that size. See Isola et al. 2017, section
    6.1.1: https://arxiv.org/abs/1611.07004.

    Attributes:
        width: the channels of the first level. They double three times.
        levels: None takes as many as bring the training images down to one pixel, and at most the paper's 8.
        dropout: its only noise, which stays on in sampling. It acts from the fourth level to the last but two.
    """

    width: int = 64
    levels: int | None = None
    dropout: float = 0.5

    def __post_init__(self) -> None:
        require(self.width > 0 and (self.levels is None or self.levels > 0), "width and levels must be at least 1.")
        require(0 <= self.dropout < 1, f"dropout must be from 0 to under 1, not {self.dropout}.")
        super().__post_init__()

    @nn.compact
    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        image = _input_image(self, labels)
        levels = self._levels(image)
        x = _conv(self.width, 4, 2, use_bias=False, name="down_0")(image)
        skips = []
        for level in range(1, levels):
            skips.append(x)
            x = _conv(_widened(self.width, level), 4, 2, use_bias=False, name=f"down_{level}")(_leaky(x))
            if level < levels - 1:
                x = _norm(affine=True, name=f"down_norm_{level}")(x)
        for level, skip in reversed(list(enumerate(skips))):
            x = _conv_transpose(skip.shape[-1], 4, 2, use_bias=False, name=f"up_{level}")(nn.relu(x))
            x = _norm(affine=True, name=f"up_norm_{level}")(_cut_like(skip, x))
            if 3 <= level < levels - 2:
                x = nn.Dropout(self.dropout, deterministic=False)(x)
            x = jnp.concatenate([skip, x], axis=-1)
        return nn.tanh(_cut_like(image, _conv_transpose(shape[-1], 4, 2, name="output")(nn.relu(x))))

    @nn.nowrap
    def _levels(self, image: Array) -> int:
        if self.is_initializing():
            return self.levels or max(1, min(min(image.shape[1:3]).bit_length() - 1, 8))
        return sum(name.removeprefix("down_").isdecimal() for name in self.variables["params"])  # at any later size


class ResNetGenerator(nn.Module):
    """CycleGAN's generator, from images (N, H, W, C) to (N, H, W, shape[-1]) in (-1, 1). It does not read z.

    It halves the size twice, applies residual blocks, and doubles it twice. See Zhu et al. 2017, section 7.2:
    https://arxiv.org/abs/1703.10593.

    Attributes:
        width: the channels at the full size. The blocks have four times as many.
        blocks: the paper has 9 at 256 pixels, and 6 at 128.
    """

    width: int = 64
    blocks: int = 9

    def __post_init__(self) -> None:
        require(self.width > 0 and self.blocks >= 0, "width must be at least 1, and blocks at least 0.")
        super().__post_init__()

    @nn.compact
    def __call__(self, z: Array | None, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        def reflecting(x: Array, features: int, kernel_size: int, name: str) -> Array:
            return _conv(features, kernel_size, padding="REFLECT", name=name)(x)

        image = _input_image(self, labels)
        x = nn.relu(_norm()(reflecting(image, self.width, 7, "input")))
        for level in (0, 1):
            x = nn.relu(_norm()(_conv(2 * x.shape[-1], 3, 2, "VALID", name=f"down_{level}")(_padded(x))))
        for block in range(self.blocks):
            h = nn.relu(_norm()(reflecting(x, x.shape[-1], 3, f"block_{block}_0")))
            x = x + _norm()(reflecting(h, x.shape[-1], 3, f"block_{block}_1"))
        for level in (1, 0):
            x = _conv_transpose(x.shape[-1] // 2, 3, 2, "VALID", name=f"up_{level}")(x)
            x = nn.relu(_norm()(x[:, 1:, 1:]))
        return nn.tanh(reflecting(_cut_like(image, x), shape[-1], 7, "output"))


class PatchDiscriminator(nn.Module):
    """PatchGAN, which gives a logit for each overlapping patch of the images and their labels: (N, rows, columns).

    See Isola et al. 2017, section 6.1.2: https://arxiv.org/abs/1611.07004.

    Attributes:
        width: the channels of the first layer. They double three times.
        halvings: 0, 1, 3 and 5 give patches of 1, 16, 70 and 286 pixels. It stops early at a map under 8 pixels.
        affine: the normalisation has a scale and an offset, as pix2pix's has and CycleGAN's has not.
    """

    width: int = 64
    halvings: int = 3
    affine: bool = True

    def __post_init__(self) -> None:
        require(self.width > 0 and self.halvings >= 0, "width must be at least 1, and halvings at least 0.")
        super().__post_init__()

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        require(x.ndim == 4 and min(x.shape[1:3]) >= 8, f"PatchGAN takes images of 8x8 or more, not {x.shape[1:]}.")

        def layer(x: Array, features: int, stride: int, **options: Any) -> Array:
            if not self.halvings:
                return _conv(features, 1, **options)(x)
            return _conv(features, 4, stride, "VALID", **options)(_padded(x))

        halvings = min(self.halvings, min(x.shape[1:3]).bit_length() - 3) or 1
        x = _leaky(layer(with_labels(x, labels), self.width, 2, name="conv_0"))
        for level in range(1, halvings + 1):
            stride = 2 if level < halvings else 1
            x = layer(x, _widened(self.width, level), stride, use_bias=not self.affine, name=f"conv_{level}")
            x = _leaky(_norm(self.affine, f"norm_{level}")(x))
        return layer(x, 1, 1, name="output")[..., 0]


def _input_image(network: nn.Module, labels: Any) -> Array:
    require(
        getattr(labels, "ndim", 0) == 4,
        f"{type(network).__name__} translates images. It needs conditional=True, and data with an input side.",
    )
    return labels


def _norm(affine: bool = False, name: str | None = None) -> nn.Module:
    return InstanceNorm(epsilon=1e-5, use_scale=affine, use_bias=affine, scale_init=_about_one, name=name)


def _about_one(key: Array, shape: Any, dtype: Any = jnp.float32) -> Array:
    return 1 + _NORMAL(key, shape, dtype)


def _widened(width: int, level: int) -> int:
    return width * 2 ** min(level, 3)


def _padded(x: Array) -> Array:
    """Puts one row of zeros on every side, where "SAME" would put more of them at the end."""
    return jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))


def _cut_like(like: Array, x: Array) -> Array:
    """Takes off what doubling has added to an odd size."""
    return x[:, : like.shape[1], : like.shape[2]]
