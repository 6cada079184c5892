"""DINOv2's vision transformer (Oquab et al. 2023). Layers are named as in the files on Hugging Face."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgan.errors import InputError, check_integer, require
from jaxgan.layers import Conv
from jaxgan.pretrained.image_network import ImageNetwork, normalise, resize_square
from jaxgan.pretrained.weights import Arrays, Weights, cached_by_file, find_file

EPSILON = 1e-6
_SIZES = ("hidden_size", "num_hidden_layers", "num_attention_heads", "mlp_ratio", "patch_size", "image_size")
_FIXED = {"model_type": "dinov2", "use_swiglu_ffn": False, "hidden_act": "gelu", "layer_norm_eps": EPSILON}


@dataclass(frozen=True)
class DINOv2(ImageNetwork):
    """DINOv2's self-supervised vision transformer (Oquab et al. 2023, https://arxiv.org/abs/2304.07193).

    It returns the class token as "features", (N, D), and the patch tokens as the map "patches",
    (N, size / 14, size / 14, D). Both are taken after the last normalisation.

    Attributes:
        weights: as for `Frozen`, with the model's config.json beside the weights.
        size: images are first resized to this square, bicubically. It is a multiple of the patch size, 14.
    """

    weights: str = "facebook/dinov2-small"
    size: int = 224

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("DINOv2's size", self.size, 1)

    def resize(self, pixels: Array) -> Array:
        return resize_square(pixels, self.size, "bicubic")

    def protocol(self) -> dict[str, Any]:
        network = "width {hidden_size}, depth {num_hidden_layers}, {num_attention_heads} heads".format(**self._sizes())
        resize = f"antialiased bicubic to {self.size}x{self.size}"
        return {"features": "dinov2", "network": network, "weights": self.load().sha256, "resize": resize}

    def _read(self) -> Weights:
        self._sizes()  # refuses another kind of model before gigabytes of it are downloaded
        return super()._read()

    def _module(self, arrays: Arrays) -> nn.Module:
        return VisionTransformer(**self._sizes(), parent=None)

    def _sizes(self) -> dict[str, Any]:
        sizes = _read_sizes(find_file(self.weights, "config.json"))
        patch = sizes["patch_size"]
        require(self.size % patch == 0, f"DINOv2's size must be a multiple of {patch}, not {self.size}.")
        return sizes


@cached_by_file
def _read_sizes(path: Path) -> dict[str, Any]:
    try:
        config = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot read {path} as JSON.\nFetch it again.") from error
    wrong = [key for key, value in _FIXED.items() if config.get(key) != value]
    wrong += [key for key in _SIZES if type(config.get(key)) is not int or config[key] < 1]
    if wrong or config["hidden_size"] % config["num_attention_heads"]:
        key = wrong[0] if wrong else "num_attention_heads"
        raise InputError(f"{path} has {key}={config.get(key)!r}.\nUse facebook/dinov2-small, -base or -large.")
    return {key: config[key] for key in _SIZES}


class VisionTransformer(nn.Module):
    """From RGB pixels in 0..255 to the outputs that `DINOv2` lists. The fields are those of config.json."""

    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    mlp_ratio: int
    patch_size: int
    image_size: int

    @nn.compact
    def __call__(self, pixels: Array) -> dict[str, Array]:
        x = self._tokens(normalise(pixels))
        for layer in range(self.num_hidden_layers):
            x = Block(self.num_attention_heads, self.mlp_ratio, name=f"encoder.layer.{layer}")(x)
        norm, side = _norm("layernorm"), pixels.shape[1] // self.patch_size
        return {"features": norm(x[:, 0]), "patches": norm(x[:, 1:]).reshape(len(x), side, side, -1)}

    def _tokens(self, images: Array) -> Array:
        width, patch, trained = self.hidden_size, self.patch_size, self.image_size // self.patch_size
        token = self.param("embeddings.cls_token", nn.initializers.zeros, (1, 1, width))
        positions = self.param("embeddings.position_embeddings", nn.initializers.zeros, (1, 1 + trained**2, width))
        x = Conv(width, patch, patch, "VALID", name="embeddings.patch_embeddings.projection")(images)
        shrink = _bicubic(trained, x.shape[1])
        x += jnp.einsum("yi,xj,ijc->yxc", shrink, shrink, positions[0, 1:].reshape(trained, trained, width))
        first = jnp.broadcast_to(token + positions[:, :1], (len(x), 1, width))
        return jnp.concatenate([first, x.reshape(len(x), -1, width)], axis=1)


class Block(nn.Module):
    heads: int
    mlp_ratio: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        width = x.shape[-1]
        y = _norm("norm1")(x)
        query, key, value = (
            nn.Dense(width, name=f"attention.attention.{role}")(y).reshape(*x.shape[:2], self.heads, -1)
            for role in ("query", "key", "value")
        )
        y = nn.Dense(width, name="attention.output.dense")(nn.dot_product_attention(query, key, value).reshape(x.shape))
        x += y * self.param("layer_scale1.lambda1", nn.initializers.ones, (width,))
        y = nn.Dense(int(width * self.mlp_ratio), name="mlp.fc1")(_norm("norm2")(x))
        y = nn.Dense(width, name="mlp.fc2")(nn.gelu(y, approximate=False))
        return x + y * self.param("layer_scale2.lambda1", nn.initializers.ones, (width,))


def _norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(EPSILON, use_fast_variance=False, name=name)


def _bicubic(old: int, new: int) -> np.ndarray:
    """PyTorch's bicubic resampling as a matrix. `jax.image` has another cubic, and treats the edges differently."""
    places = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(places) + np.arange(-1, 3)
    far = abs(taps - places)
    weights = np.where(far <= 1, (1.25 * far - 2.25) * far**2 + 1, -0.75 * (far - 1) * (far - 2) ** 2)
    return np.einsum("nt,nto->no", weights, np.eye(old)[taps.clip(0, old - 1).astype(int)]).astype(np.float32)
