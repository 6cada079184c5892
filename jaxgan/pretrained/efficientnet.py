"""timm's EfficientNet-Lite. Layers are named as in its files."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxgan.errors import require
from jaxgan.layers import Conv
from jaxgan.pretrained.image_network import TimmNetwork, normalise, torch_conv, torch_norm
from jaxgan.pretrained.weights import Arrays, Weights, find_file

_LAYER = re.compile(
    r"(params|stats\.batch_stats)\.(conv_stem|conv_head|classifier|bn[12]|blocks\.[0-6]\.\d+\.(conv_(dw|pwl?)|bn[1-3]))\.\w+"
)
_STRIDES = (1, 2, 2, 2, 1, 2, 1)  # of each stage's first block


@dataclass(frozen=True)
class EfficientNet(TimmNetwork):
    """EfficientNet-Lite: Tan and Le 2019 (https://arxiv.org/abs/1905.11946), with ReLU6 and no squeeze-excitation.

    It returns the maps "stem" and "stage1" to "stage7", at 1/2, 1/2, 1/4, 1/8, 1/16, 1/16, 1/32 and 1/32 of the image's
    size; "features", the mean over pixels of the head, or of "stage7" if the file has no head; and "logits", if the
    file has a classifier.

    Attributes:
        weights: as for `Frozen`, with the tensors named as in timm. They give the depths, widths and kernel sizes.
            The models that timm converted from TensorFlow (`tf_efficientnet_lite0`) are refused.
        size: images are first resized to this square, bilinearly. With None they go in at their own size.
    """

    weights: str = "timm/efficientnet_lite0.ra_in1k"
    _name = "efficientnet"

    def _read(self) -> Weights:
        def refuse_tensorflows(description: str) -> None:
            require(
                "tf_efficientnet" not in description,
                f"{self.weights} was trained in TensorFlow, with another padding, epsilon and range of inputs, which "
                f"EfficientNet does not have. Use {EfficientNet.weights}.",
            )

        # Their tensors have the same names and shapes, so only the model's name or its config.json can tell.
        refuse_tensorflows(self.weights)
        if (config := find_file(self.weights).with_name("config.json")).is_file():
            refuse_tensorflows(config.read_text(errors="replace"))
        return super()._read()

    def _module(self, arrays: Arrays) -> nn.Module:
        wrong = f"{self.weights} is not an EfficientNet-Lite as timm names it"
        for name in arrays:  # EfficientNet-B0 has all the tensors of Lite0, and would run wrongly
            require(_LAYER.fullmatch(name), f"{wrong}: it has {name}.")

        def has(layer: str) -> bool:
            return f"params.{layer}.kernel" in arrays

        def shape(layer: str) -> tuple[int, ...]:
            require(has(layer), f"{wrong}: it has no {layer}.weight.")
            return arrays[f"params.{layer}.kernel"].shape

        def stage(index: int) -> Stage:
            depth = len({key.split(".")[3] for key in arrays if key.startswith(f"params.blocks.{index}.")})
            last = "conv_pwl" if index else "conv_pw"
            return Stage(depth, shape(f"blocks.{index}.0.conv_dw")[0], shape(f"blocks.{index}.0.{last}")[-1])

        head, classes = (shape(layer)[-1] if has(layer) else None for layer in ("conv_head", "classifier"))
        return LiteNetwork(shape("conv_stem")[-1], tuple(map(stage, range(7))), head, classes, parent=None)


class Stage(NamedTuple):
    depth: int  # the number of blocks
    kernel_size: int
    width: int


class LiteNetwork(nn.Module):
    """From RGB pixels in 0..255 to the outputs that `EfficientNet` lists."""

    stem_width: int
    stages: tuple[Stage, ...]
    head_width: int | None
    classes: int | None

    @nn.compact
    def __call__(self, pixels: Array) -> dict[str, Array]:
        x = nn.relu6(_layer(normalise(pixels), "conv_stem", "bn1", self.stem_width, 3, 2))
        outputs = {"stem": x}
        for index, ((depth, size, width), stride) in enumerate(zip(self.stages, _STRIDES, strict=True)):
            for block in range(depth):
                x = Block(index > 0, size, width, 1 if block else stride, name=f"blocks.{index}.{block}")(x)
            outputs[f"stage{index + 1}"] = x
        if self.head_width is not None:
            x = nn.relu6(_layer(x, "conv_head", "bn2", self.head_width, 1))
        outputs["features"] = x.mean(axis=(1, 2))
        if self.classes is not None:
            outputs["logits"] = nn.Dense(self.classes, name="classifier")(outputs["features"])
        return outputs


class Block(nn.Module):
    """An inverted residual block: 1x1 to six times the width if it `expands`, a depthwise convolution, and 1x1."""

    expands: bool
    kernel_size: int
    width: int
    stride: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        norms = iter(("bn1", "bn2", "bn3"))
        y = nn.relu6(_layer(x, "conv_pw", next(norms), 6 * x.shape[3], 1)) if self.expands else x
        y = _stored_relu6(_layer(y, "conv_dw", next(norms), y.shape[3], self.kernel_size, self.stride, y.shape[3]))
        y = _layer(y, "conv_pwl" if self.expands else "conv_pw", next(norms), self.width, 1)
        return x + y if self.stride == 1 and x.shape == y.shape else y


def _layer(x: Array, conv_name: str, norm_name: str, width: int, size: int, stride: int = 1, groups: int = 1) -> Array:
    """A convolution and its batch norm. Folding the two into one is no quicker."""
    if stride == 1:  # "SAME" then pads as PyTorch does, and has a quicker gradient
        x = Conv(width, size, use_bias=False, groups=groups, name=conv_name)(x)
    else:
        x = torch_conv(x, width, size, stride, conv_name, groups)
    return torch_norm(x, norm_name)


@jax.custom_jvp
def _stored_relu6(x: Array) -> Array:
    """A ReLU6 whose derivative reads its stored output. XLA would otherwise convolve twice more to find its input."""
    return lax.optimization_barrier(nn.relu6(x))


_stored_relu6.defjvps(lambda tangent, y, _: jnp.where((y > 0) & (y < 6), tangent, 0))
