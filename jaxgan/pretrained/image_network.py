"""What the pretrained image networks have in common."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgan.errors import check_integer, require
from jaxgan.layers import Conv
from jaxgan.pretrained.frozen import Frozen
from jaxgan.pretrained.weights import Arrays, Weights

_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # ImageNet's


@dataclass(frozen=True)
class ImageNetwork(Frozen):
    """A frozen network from images to a dict of arrays, in which "features" is one vector for each image: (N, D).

    Images are floats from -1 to 1, of shape (N, height, width, 1 or 3). The network resizes and normalises them.
    """

    network: Any = field(default=None, init=False, repr=False, compare=False)  # unused: see `_module`

    def __post_init__(self) -> None:
        self._check_weights()

    def __call__(self, images: Array | np.ndarray) -> dict[str, Array]:  # type: ignore[override]
        require(
            images.ndim == 4 and images.shape[3] in (1, 3) and jnp.issubdtype(images.dtype, jnp.floating),
            f"{type(self).__name__} takes float images from -1 to 1 of shape (N, height, width, 1 or 3), "
            f"not {images.dtype} of shape {images.shape}.",
        )
        return self.from_pixels((jnp.asarray(images, jnp.float32) + 1) * 127.5)

    def from_pixels(self, pixels: Array) -> dict[str, Array]:
        """The same outputs for pixels from 0 to 255, which spares uint8 images the rounding of two conversions."""
        module, variables = self._bind(self._arrays())
        x = self.resize(pixels)
        return module.apply(variables, jnp.broadcast_to(x, (*x.shape[:3], 3)))

    def load(self) -> Weights:
        """The arrays and the file's hash. Raises `InputError` if they are not this network's."""
        weights = self._read()
        self._bind(weights.arrays)
        return weights

    def resize(self, pixels: Array) -> Array:
        """The images as float32, at the size that the network takes."""
        raise NotImplementedError

    def protocol(self) -> dict[str, Any]:
        """What a score records of this network: its name under "features", its "weights" and its "resize"."""
        raise NotImplementedError

    def _module(self, arrays: Arrays) -> nn.Module:
        """The Flax module for these arrays. It takes resized RGB pixels from 0 to 255."""
        raise NotImplementedError

    def _read(self) -> Weights:
        return super().load()

    def _bind(self, arrays: Arrays) -> tuple[Any, dict[str, Any]]:
        module = self._module(arrays)
        # The variables are the same for any images, so one trace of `init` serves every call.
        example = jax.ShapeDtypeStruct((1, 299, 299, 3), jnp.float32)
        return module, Frozen(module, self.weights or str(self))._variables(arrays, example)


@dataclass(frozen=True)
class TimmNetwork(ImageNetwork):
    """A convolutional network that takes images at their own size, or resized bilinearly to the square of `size`."""

    size: int | None = None
    _name: ClassVar[str]  # in a score's protocol

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size is not None:
            check_integer(f"{type(self).__name__}'s size", self.size, 1)

    def resize(self, pixels: Array) -> Array:
        return resize_square(pixels, self.size, "bilinear")

    def protocol(self) -> dict[str, Any]:
        resize = "none" if self.size is None else f"antialiased bilinear to {self.size}x{self.size}"
        return {"features": self._name, "weights": self.load().sha256, "resize": resize}


def torch_conv(x: Array, width: int, size: int, stride: int, name: str, groups: int = 1) -> Array:
    """PyTorch pads both sides alike. At a stride of 2, "SAME" would pad an even image less before than after."""
    margin = (size // 2, size // 2)
    x = jnp.pad(x, ((0, 0), margin, margin, (0, 0)))
    return Conv(width, size, stride, "VALID", use_bias=False, groups=groups, name=name)(x)


def torch_norm(x: Array, name: str) -> Array:
    """PyTorch's batch norm in inference mode."""
    return nn.BatchNorm(use_running_average=True, epsilon=1e-5, name=name)(x)


def normalise(pixels: Array) -> Array:
    """RGB pixels from 0 to 255, standardised by ImageNet's mean and deviation."""
    return (pixels / 255 - _MEAN) / _DEVIATION


def resize_square(pixels: Array, size: int | None, method: str) -> Array:
    """Float32 images of size x size, antialiased where they shrink. With no size they stay as they are."""
    x = jnp.asarray(pixels, jnp.float32)
    return x if size is None else jax.image.resize(x, (len(x), size, size, x.shape[3]), method)
