"""StyleGAN2's networks, for images of any size. Karras et al. 2020: https://arxiv.org/abs/1912.04958."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxgan.convolution import conv, conv_transpose
from jaxgan.convolution.resampling import upfirdn
from jaxgan.errors import require
from jaxgan.layers import MinibatchStd, Noise, normal
from jaxgan.networks.conv import map_sizes
from jaxgan.networks.labels import flattened, with_image_labels
from jaxgan.shard import SHARED_RNG

CLAMP = 256  # the bound on a convolution's output
MAPPING_RATE = 0.01


def _activation(x: Array) -> Array:
    return math.sqrt(2) * nn.leaky_relu(x, 0.2)


def _clamped(x: Array) -> Array:
    return jnp.clip(x, -CLAMP, CLAMP)


def _normalized(x: Array) -> Array:
    return x * lax.rsqrt(jnp.mean(x**2, axis=1, keepdims=True) + 1e-8)


class _Dense(nn.Module):
    """A dense layer with an equalised learning rate: weights start at deviation 1 / rate, and are scaled in use."""

    features: int
    rate: float = 1.0  # multiplies the learning rate
    first_bias: float = 0.0

    @nn.compact
    def __call__(self, x: Array, labels: Array | None = None) -> Array:
        # Appended labels have a kernel of their own, so that an unconditional run's weights still fit.
        inputs = {"kernel": x} if labels is None else {"kernel": x, "label_kernel": labels}
        init = nn.initializers.normal(1 / self.rate)
        y = sum(part @ self.param(name, init, (part.shape[1], self.features)) for name, part in inputs.items())
        bias = self.param("bias", nn.initializers.constant(self.first_bias), (self.features,))
        return self.rate * (y / math.sqrt(sum(part.shape[1] for part in inputs.values())) + bias)


class _Mapping(nn.Module):
    """Maps latents, labels or both to (N, features)."""

    features: int
    layers: int

    @nn.compact
    def __call__(self, z: Array | None, labels: Array | None) -> Array:
        embedded = None if labels is None else _Dense(self.features, name="classes")(flattened(labels))
        inputs = [_normalized(x) for x in (z, embedded) if x is not None]
        for index in range(self.layers):
            inputs = [_activation(_Dense(self.features, MAPPING_RATE, name=f"dense{index}")(*inputs))]
        return inputs[0]


class _Convolution(nn.Module):
    features: int
    dtype: DTypeLike | None = None  # of the computation; the parameters are float32

    @nn.nowrap
    def _kernel(self, x: Array, size: int) -> Array:
        """Returns a kernel (size, size, C, features) for `x`, with an equalised learning rate."""
        shape = (size, size, x.shape[3], self.features)
        return self.param("kernel", nn.initializers.normal(1), shape) / math.sqrt(math.prod(shape[:3]))

    @nn.nowrap
    def _bias(self) -> Array:
        return self._cast(self.param("bias", nn.initializers.zeros_init(), (self.features,)))

    @nn.nowrap
    def _cast(self, x: Array) -> Array:
        return x if self.dtype is None else x.astype(self.dtype)

    @nn.nowrap
    def _modulated(self, x: Array, w: Array) -> tuple[Array, Array]:
        """Returns `x` with each channel scaled by its style, and the styles (N, C)."""
        style = _Dense(x.shape[3], first_bias=1.0, name="style")(w)
        return self._cast(x) * self._cast(style)[:, None, None], style


class _StyledConv(_Convolution):
    """A modulated and demodulated 3x3 convolution, with noise. Given a `size`, it doubles `x` and crops it to that."""

    @nn.compact
    def __call__(self, x: Array, w: Array, size: tuple[int, int] | None = None) -> Array:
        # Equations 1 to 3 give each image its own kernel. Scaling the input and the output equals that, and is faster.
        (x, style), kernel = self._modulated(x, w), self._kernel(x, 3)
        demodulation = lax.rsqrt(style**2 @ jnp.sum(kernel**2, axis=(0, 1)) + 1e-8)
        if size is None:
            x = conv(x, self._cast(kernel), (1, 1), "SAME")
        else:
            x = conv_transpose(x, self._cast(kernel).swapaxes(2, 3), (2, 2), "VALID")
            x, demodulation = upfirdn(x, pad=(1, 1))[:, : size[0], : size[1]], 4 * demodulation
        x = Noise(name="noise")(x * self._cast(demodulation)[:, None, None])
        return _clamped(_activation(x + self._bias()))


class _ToRGB(_Convolution):
    @nn.compact
    def __call__(self, x: Array, w: Array) -> Array:
        y = self._modulated(x, w)[0] @ self._cast(self._kernel(x, 1)[0, 0]) + self._bias()
        return _clamped(y).astype(w.dtype)


class _Conv(_Convolution):
    """One of the discriminator's convolutions. With `down` it blurs, and halves the size, rounding up."""

    size: int = 3
    down: bool = False
    linear: bool = False  # no bias and no activation

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x, kernel = self._cast(x), self._cast(self._kernel(x, self.size))
        if self.down:
            x = jnp.pad(x, [(0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)])
        if self.size == 1:
            x = (upfirdn(x, down=2) if self.down else x) @ kernel[0, 0]
        elif self.down:
            x = conv(upfirdn(x, pad=(2, 2)), kernel, (2, 2), "VALID")
        else:
            x = conv(x, kernel, (1, 1), "SAME")
        return x if self.linear else _clamped(_activation(x + self._bias()))


class _StyleGAN2Network(nn.Module):
    channel_base: int | None = None  # a map of side r has channel_base / r channels. None: 16384, or 32768 from 512 up
    widest: int = 512

    def __post_init__(self) -> None:
        for name in ("channel_base", "widest", "w_size", "mapping_layers", "group_size"):
            value = getattr(self, name, None)
            require(value is None or value > 0, f"{name} must be at least 1, not {value}.")
        super().__post_init__()

    @nn.nowrap
    def _channels(self, shape: tuple[int, ...]) -> dict[int, int]:
        """Returns each map's channels by its side, from 4 up. Other images count as the nearest square power of 2."""
        require(len(shape) == 3, f"StyleGAN2 takes images (H, W, C), and the data has the shape {shape}.")
        sides = [2**power for power in range(2, max(round(math.log2(shape[0] * shape[1]) / 2), 2) + 1)]
        base = self.channel_base or (16384 if sides[-1] < 512 else 32768)
        require(base >= sides[-1], f"channel_base={base} leaves no channels at the size {sides[-1]}. Raise it.")
        return {side: min(base // side, self.widest) for side in sides}


class StyleGAN2Generator(_StyleGAN2Network):
    """Makes images (N, H, W, C) from a learnt map, by convolutions that w = mapping(z, labels) modulates.

    The first map has the image's proportions and about 16 pixels. The output is linear.

    Attributes:
        mixing: the probability that, in training, the layers from a random one on take the w of a second, normal z.
    """

    w_size: int = 512
    mapping_layers: int = 2
    mixing: float = 0.9

    def __post_init__(self) -> None:
        require(0 <= self.mixing <= 1, f"mixing is a probability, from 0 to 1, not {self.mixing}.")
        super().__post_init__()

    def __call__(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        return self.synthesis(self.styles(z, labels, shape, train), shape)

    @nn.nowrap
    def num_styles(self, shape: tuple[int, ...]) -> int:
        """Returns L, the number of w that `synthesis` takes for images of this shape (H, W, C)."""
        return 2 * len(self._channels(shape))

    @nn.compact
    def mapping(self, z: Array, labels: Array | None) -> Array:
        """Returns w (N, w_size) for latents (N, Z)."""
        return _Mapping(self.w_size, self.mapping_layers, name="mapping")(z, labels)

    @nn.compact
    def styles(self, z: Array, labels: Array | None, shape: tuple[int, ...], train: bool) -> Array:
        """Returns a w for each layer, as (N, L, w_size). They are all one, except for style mixing in training."""
        count = self.num_styles(shape)
        styles = jnp.repeat(self.mapping(z, labels)[:, None], count, axis=1)
        if not train or not self.mixing:
            return styles
        # Dropout tosses the batch's coin, since it is off wherever batch statistics are measured for sampling.
        is_kept = nn.Dropout(self.mixing, (0,), deterministic=False, name="mixing")(jnp.ones(1)) > 0
        cut = jax.random.randint(self.make_rng(SHARED_RNG), (), 1, count)
        other = self.mapping(normal(self, z.shape), labels)
        return jnp.where((is_kept | (jnp.arange(count) < cut))[:, None], styles, other[:, None])

    @nn.compact
    def synthesis(self, styles: Array, shape: tuple[int, ...]) -> Array:
        """Returns images (N, *shape) for styles (N, L, w_size), which go from the coarsest layer to the finest."""
        channels, expected = self._channels(shape), (self.num_styles(shape), self.w_size)
        require(styles.shape[1:] == expected, f"synthesis takes a batch of styles {expected}, not {styles.shape}.")
        w, sizes = jnp.unstack(styles, axis=1), map_sizes(shape, len(channels) - 1)
        x = self.param("constant", nn.initializers.normal(1), (*sizes[0], channels[4]))[None]
        image: Any = None
        for level, ((side, features), size) in enumerate(zip(channels.items(), sizes, strict=True)):
            if level:
                x = _StyledConv(features, name=f"up{side}")(x, w[2 * level - 1], size)
            x = _StyledConv(features, name=f"conv{side}")(x, w[2 * level])
            rgb = _ToRGB(shape[2], name=f"to_rgb{side}")(x, w[2 * level + 1])  # which the next layer shares
            image = rgb if image is None else rgb + upfirdn(image, up=2)[:, : size[0], : size[1]]
        return image


class StyleGAN2Discriminator(_StyleGAN2Network):
    """Gives logits (N,) for images, by residual blocks that each halve the size, and the minibatch deviation.

    Labels go through a mapping of their own and enter by projection. An image condition enters as input channels.

    Attributes:
        group_size: the examples over which the minibatch deviation is taken.
        residual: False leaves out the skips, as Karras et al. do on CIFAR-10 (https://arxiv.org/abs/2006.06676).
    """

    group_size: int = 4
    residual: bool = True

    @nn.compact
    def __call__(self, x: Array, labels: Array | None, train: bool) -> Array:
        x, labels = with_image_labels(x, labels)
        channels = self._channels(x.shape[1:])
        x = _Conv(channels[max(channels)], size=1, name="from_rgb")(x)
        for side in list(channels)[:0:-1]:
            y = _Conv(channels[side], name=f"conv{side}")(x)
            y = _Conv(channels[side // 2], down=True, name=f"down{side}")(y)
            if self.residual:
                y = (y + _Conv(y.shape[3], size=1, down=True, linear=True, name=f"skip{side}")(x)) / math.sqrt(2)
            x = y
        features = channels[4]
        x = _Conv(features, name="conv4")(MinibatchStd(self.group_size)(x))
        x = _activation(_Dense(features, name="dense")(x.reshape(len(x), -1)))
        if labels is None:
            return _Dense(1, name="output")(x)[:, 0]
        embedding = _Mapping(features, 8, name="mapping")(None, labels)
        return jnp.sum(_Dense(features, name="projection")(x) * embedding, axis=1) / math.sqrt(features)
