"""Inception-v3 (Szegedy et al. 2016) as TensorFlow's graph of 2015-12-05 has it, which is the one that defines FID.

It differs from the later versions in its resize, its 1,008 classes, its average pools, which leave the padding out,
and its last block, which pools by the maximum. Layers are named as in the weights file.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgan.pretrained.image_network import ImageNetwork
from jaxgan.pretrained.weights import Arrays, Weights, standard_weights

FILE = "weights-inception-2015-12-05-6726825d.pth"
SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
SIZE = 299
ROW7, COLUMN7 = (1, 7), (7, 1)


@dataclass(frozen=True)
class Inception(ImageNetwork):
    """The Inception-v3 that defines FID (Szegedy et al. 2016, https://arxiv.org/abs/1512.00567).

    It resizes images to 299x299, and returns the pooled "features", (N, 2048), and "logits" without a bias, (N, 1008).

    Attributes:
        weights: as for `Frozen`. None takes the standard file from $JAXGAN_DATA/inception, or else downloads it.
    """

    weights: str | None = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.weights is not None:
            super().__post_init__()

    def resize(self, pixels: Array) -> Array:
        return resize(pixels)

    def protocol(self) -> dict[str, Any]:
        sha256, method = self.load().sha256, f"bilinear to {SIZE}x{SIZE}, as in TensorFlow 1"
        return {"features": "inception", "weights": sha256, "standard": sha256 == SHA256, "resize": method}

    def _read(self) -> Weights:
        return standard_weights("inception", FILE, SHA256) if self.weights is None else super()._read()

    def _module(self, arrays: Arrays) -> nn.Module:
        return InceptionV3(parent=None)


def resize(pixels: Array) -> Array:
    """NHWC images to float32 RGB of 299x299, as TensorFlow 1 did it: bilinear, from the corner, never smoothed."""
    x = jnp.asarray(pixels, jnp.float32)
    for axis in (2, 1):
        if x.shape[axis] == SIZE:
            continue
        places = np.arange(SIZE, dtype=np.float32) * np.float32(x.shape[axis] / SIZE)
        before = places.astype(np.int32)
        left, right = (jnp.take(x, index, axis, mode="clip") for index in (before, before + 1))
        x = left + (right - left) * np.expand_dims(places % 1, tuple(range(1, 4 - axis)))
    return jnp.broadcast_to(x, (len(x), SIZE, SIZE, 3))


class InceptionV3(nn.Module):
    """From RGB pixels in 0..255 to the 2,048 features and the logits, which the Inception Score takes unbiased."""

    @nn.compact
    def __call__(self, images: Array) -> dict[str, Array]:
        x = Unit(32, (3, 3), 2, "VALID", name="Conv2d_1a_3x3")((images - 128) / 128)
        x = Unit(32, (3, 3), 1, "VALID", name="Conv2d_2a_3x3")(x)
        x = _max_pool(Unit(64, (3, 3), name="Conv2d_2b_3x3")(x), stride=2)
        x = Unit(80, name="Conv2d_3b_1x1")(x)
        x = _max_pool(Unit(192, (3, 3), 1, "VALID", name="Conv2d_4a_3x3")(x), stride=2)
        for letter, pooled in zip("bcd", (32, 64, 64), strict=True):
            x = Mixed35(pooled, name=f"Mixed_5{letter}")(x)
        x = Reduce35(name="Mixed_6a")(x)
        for letter, inner in zip("bcde", (128, 160, 160, 192), strict=True):
            x = Mixed17(inner, name=f"Mixed_6{letter}")(x)
        x = Reduce17(name="Mixed_7a")(x)
        x = Mixed8(_mean_pool, name="Mixed_7b")(x)
        x = Mixed8(_max_pool, name="Mixed_7c")(x)
        features = x.mean(axis=(1, 2))
        return {"features": features, "logits": nn.Dense(1008, use_bias=False, name="fc")(features)}


class Unit(nn.Module):
    width: int
    window: tuple[int, int] = (1, 1)
    stride: int = 1
    padding: str = "SAME"

    @nn.compact
    def __call__(self, x: Array) -> Array:
        settings = (self.width, self.window, self.stride, self.padding)
        x = nn.Conv(*settings, use_bias=False, conv_general_dilated=_convolve, name="conv")(x)
        return nn.relu(nn.BatchNorm(use_running_average=True, epsilon=1e-3, name="bn")(x))


class Mixed35(nn.Module):
    pooled: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return _join(
            Unit(64, name="branch1x1")(x),
            _branch(x, "branch5x5", (48,), (64, (5, 5))),
            _branch(x, "branch3x3dbl", (64,), (96, (3, 3)), (96, (3, 3))),
            Unit(self.pooled, name="branch_pool")(_mean_pool(x)),
        )


class Reduce35(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        return _join(
            Unit(384, (3, 3), 2, "VALID", name="branch3x3")(x),
            _branch(x, "branch3x3dbl", (64,), (96, (3, 3)), (96, (3, 3), 2, "VALID")),
            _max_pool(x, stride=2),
        )


class Mixed17(nn.Module):
    inner: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        narrow, row, column = (self.inner,), (self.inner, ROW7), (self.inner, COLUMN7)
        return _join(
            Unit(192, name="branch1x1")(x),
            _branch(x, "branch7x7", narrow, row, (192, COLUMN7)),
            _branch(x, "branch7x7dbl", narrow, column, row, column, (192, ROW7)),
            Unit(192, name="branch_pool")(_mean_pool(x)),
        )


class Reduce17(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        return _join(
            _branch(x, "branch3x3", (192,), (320, (3, 3), 2, "VALID")),
            _branch(x, "branch7x7x3", (192,), (192, ROW7), (192, COLUMN7), (192, (3, 3), 2, "VALID")),
            _max_pool(x, stride=2),
        )


class Mixed8(nn.Module):
    pool: Callable[[Array], Array]

    @nn.compact
    def __call__(self, x: Array) -> Array:
        single = _branch(x, "branch3x3", (384,))
        double = _branch(x, "branch3x3dbl", (448,), (384, (3, 3)))
        return _join(
            Unit(320, name="branch1x1")(x),
            Unit(384, (1, 3), name="branch3x3_2a")(single),
            Unit(384, (3, 1), name="branch3x3_2b")(single),
            Unit(384, (1, 3), name="branch3x3dbl_3a")(double),
            Unit(384, (3, 1), name="branch3x3dbl_3b")(double),
            Unit(192, name="branch_pool")(self.pool(x)),
        )


def _branch(x: Array, name: str, *units: tuple[Any, ...]) -> Array:
    """One `Unit` after another, each given by its fields."""
    for number, fields in enumerate(units, 1):
        x = Unit(*fields, name=f"{name}_{number}")(x)
    return x


def _join(*branches: Array) -> Array:
    return jnp.concatenate(branches, axis=-1)


def _convolve(x: Array, kernel: Array, *args: Any, **kwargs: Any) -> Array:
    if kernel.shape[:2] == (1, 1):  # faster on CPU as a matrix product
        return (x.reshape(-1, x.shape[-1]) @ kernel[0, 0]).reshape(*x.shape[:-1], -1)
    return jax.lax.conv_general_dilated(x, kernel, *args, **kwargs)


def _max_pool(x: Array, stride: int = 1) -> Array:
    return reduce(jnp.maximum, _windows(x, stride))  # zeros can pad, since nothing is negative after a ReLU


def _mean_pool(x: Array) -> Array:
    inside = np.convolve(np.ones(x.shape[1], np.float32), np.ones(3, np.float32), "same")
    return reduce(jnp.add, _windows(x, 1)) / np.outer(inside, inside)[..., None]


def _windows(x: Array, stride: int) -> list[Array]:
    """The nine taps of a 3x3 pool, padded at stride 1. On CPU they are far faster than XLA's own pooling."""
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))) if stride == 1 else x
    taps = [slice(start, x.shape[1] - 2 + start, stride) for start in range(3)]
    return [x[:, rows, columns] for rows in taps for columns in taps]
