"""The ImageNet VGGs of timm and torchvision, without their classifiers. Layers are named as in their files."""

import re
from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxgan.errors import require
from jaxgan.layers import Conv
from jaxgan.pretrained.image_network import TimmNetwork, normalise
from jaxgan.pretrained.weights import Arrays, Weights, find_file, read_weights

MIN_SIZE = 16  # which the four pools take to one pixel


@dataclass(frozen=True)
class VGG(TimmNetwork):
    """The convolutions of a VGG (Simonyan and Zisserman 2015, table 1, https://arxiv.org/abs/1409.1556).

    It returns each one's map before its ReLU, from "conv1_1" on, and after it, from "relu1_1" on. The first number is
    the stage, 1 to 5, whose maps are 1 to 1/16 of the image's size. "features" is the last map's mean over its pixels.

    Attributes:
        weights: as for `Frozen`, with the tensors named as in timm and torchvision. They give the depth and widths.
        size: images are first resized to this square, bilinearly. With None they go in at their own size.
    """

    weights: str = "timm/vgg16.tv_in1k"
    _name = "vgg"

    def _read(self) -> Weights:
        return read_weights(find_file(self.weights), "features.")  # nine tenths of the file are its classifier

    def _module(self, arrays: Arrays) -> nn.Module:
        wrong = f"{self.weights} is not a plain VGG as timm and torchvision name it"
        for name in arrays:
            require(re.fullmatch(r"params\.features\.\d+\.(kernel|bias)", name), f"{wrong}: it has {name}.")
        widths = {int(name.split(".")[2]): x.shape[-1] for name, x in arrays.items() if name.endswith("kernel")}
        stages: list[list[tuple[int, int]]] = []
        for index in sorted(widths):
            if index - 2 not in widths:  # the file's numbers count the ReLUs and the pools too
                stages.append([])
            stages[-1].append((index, widths[index]))
        require(len(stages) == 5, f"{wrong}: it has {len(stages)} stages of convolutions, and not 5.")
        return Convolutions(tuple(map(tuple, stages)), parent=None)


class Convolutions(nn.Module):
    """From RGB pixels in 0..255 to the outputs that `VGG` lists."""

    stages: tuple[tuple[tuple[int, int], ...], ...]  # each convolution's number in the file, and its width

    @nn.compact
    def __call__(self, pixels: Array) -> dict[str, Array]:
        size = "x".join(map(str, pixels.shape[1:3]))
        require(min(pixels.shape[1:3]) >= MIN_SIZE, f"VGG needs images of {MIN_SIZE}x{MIN_SIZE} or more, not {size}.")
        x, outputs = normalise(pixels), {}
        for stage, layers in enumerate(self.stages, 1):
            x = _max_pool(x) if stage > 1 else x
            for number, (index, width) in enumerate(layers, 1):
                x = outputs[f"conv{stage}_{number}"] = Conv(width, 3, name=f"features.{index}")(x)
                x = outputs[f"relu{stage}_{number}"] = nn.relu(x)
        return outputs | {"features": x.mean(axis=(1, 2))}


def _max_pool(x: Array) -> Array:
    """A 2x2 pool that drops an odd row or column. XLA's own has a slow gradient on CPU."""
    count, height, width, channels = x.shape
    blocks = x[:, : height // 2 * 2, : width // 2 * 2].reshape(count, height // 2, 2, width // 2, 2, channels)
    return jnp.max(blocks, axis=(2, 4))
