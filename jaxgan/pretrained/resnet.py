"""The ImageNet ResNets of timm and torchvision. Layers are named as in their files."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from jaxgan.errors import require
from jaxgan.pretrained.image_network import TimmNetwork, normalise, torch_conv, torch_norm
from jaxgan.pretrained.weights import Arrays

_LAYER = re.compile(
    r"(params|stats\.batch_stats)\.(conv1|bn1|fc|layer[1-4]\.\d+\.((conv|bn)[1-3]|downsample\.[01]))\.\w+"
)


@dataclass(frozen=True)
class ResNet(TimmNetwork):
    """A ResNet of basic or bottleneck blocks (He et al. 2016, table 1, https://arxiv.org/abs/1512.03385).

    It returns the maps "stem" (before the max pool) and "layer1" to "layer4", at 1/2 to 1/32 of the image's size;
    "features", the mean of "layer4" over its pixels; and "logits", if the file has a classifier.

    Attributes:
        weights: as for `Frozen`, with the tensors named as in timm and torchvision. They give the depth and widths.
        size: images are first resized to this square, bilinearly. With None they go in at their own size.
    """

    weights: str = "timm/resnet18.a1_in1k"
    _name = "resnet"

    def _module(self, arrays: Arrays) -> nn.Module:
        wrong = f"{self.weights} is not a plain ResNet as timm and torchvision name it"
        # A variant with more layers, such as an SE-ResNet, has all the tensors of a plain one, and would run wrongly.
        for name in arrays:
            require(_LAYER.fullmatch(name), f"{wrong}: it has {name}.")

        def has(layer: str) -> bool:
            return f"params.{layer}.kernel" in arrays

        def width(layer: str) -> int:
            require(has(layer), f"{wrong}: it has no {layer}.weight.")
            return arrays[f"params.{layer}.kernel"].shape[-1]

        def stage(name: str) -> Stage:
            depth = len({key.split(".")[2] for key in arrays if key.startswith(f"params.{name}.")})
            convolutions = ("conv1", "conv2", "conv3") if has(f"{name}.0.conv3") else ("conv1", "conv2")
            return Stage(depth, tuple(width(f"{name}.0.{conv}") for conv in convolutions))

        stages = tuple(stage(f"layer{number}") for number in (1, 2, 3, 4))
        return ResidualNetwork(width("conv1"), stages, width("fc") if has("fc") else None, parent=None)


class Stage(NamedTuple):
    depth: int  # the number of blocks
    widths: tuple[int, ...]  # of a block's convolutions: two in a basic block, and three in a bottleneck


class ResidualNetwork(nn.Module):
    """From RGB pixels in 0..255 to the outputs that `ResNet` lists."""

    stem_width: int
    stages: tuple[Stage, ...]
    classes: int | None

    @nn.compact
    def __call__(self, pixels: Array) -> dict[str, Array]:
        x = nn.relu(torch_norm(torch_conv(normalise(pixels), self.stem_width, 7, 2, "conv1"), "bn1"))
        outputs = {"stem": x}
        x = _max_pool(x)
        for number, (depth, widths) in enumerate(self.stages, 1):
            for index in range(depth):
                stride = 2 if number > 1 and index == 0 else 1
                x = Block(widths, stride, name=f"layer{number}.{index}")(x)
            outputs[f"layer{number}"] = x
        outputs["features"] = x.mean(axis=(1, 2))
        if self.classes is not None:
            outputs["logits"] = nn.Dense(self.classes, name="fc")(outputs["features"])
        return outputs


class Block(nn.Module):
    """relu(F(x) + x). A bottleneck strides in its 3x3 convolution, as in PyTorch, and not in the first as published."""

    widths: tuple[int, ...]
    stride: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        is_basic = len(self.widths) == 2
        windows = [(3, self.stride), (3, 1)] if is_basic else [(1, 1), (3, self.stride), (1, 1)]
        y = x
        for number, (width, (size, stride)) in enumerate(zip(self.widths, windows, strict=True), 1):
            if number > 1:
                y = nn.relu(y)
            y = torch_norm(torch_conv(y, width, size, stride, f"conv{number}"), f"bn{number}")
        if self.stride > 1 or x.shape[-1] != y.shape[-1]:
            x = torch_norm(torch_conv(x, y.shape[-1], 1, self.stride, "downsample.0"), "downsample.1")
        return nn.relu(x + y)


def _max_pool(x: Array) -> Array:
    """A 3x3 pool at a stride of 2, along the rows and then the columns. XLA's own has a slow gradient on CPU."""
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))  # zeros can pad, since nothing is negative after a ReLU
    for axis in (2, 1):
        x, *others = [lax.slice_in_dim(x, start, x.shape[axis] - 2 + start, 2, axis) for start in range(3)]
        for other in others:
            x = jnp.where(other > x, other, x)  # the first of equal values gets the whole gradient, as in PyTorch
    return x
