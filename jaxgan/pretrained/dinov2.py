"""DINOv2's vision transformer (Oquab et al. 2023). Layers are named as in the files on Hugging Face."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

SIZE = 224
EPSILON = 1e-6
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # ImageNet's


class VisionTransformer(nn.Module):
    """RGB images in 0..255 to the class token after the last normalisation. The fields are those of config.json."""

    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    mlp_ratio: int
    patch_size: int
    image_size: int

    @nn.compact
    def __call__(self, images: Array) -> Array:
        x = self._tokens((images.astype(jnp.float32) / 255 - _MEAN) / _DEVIATION)
        for layer in range(self.num_hidden_layers):
            x = Block(self.num_attention_heads, self.mlp_ratio, name=f"encoder.layer.{layer}")(x)
        return _norm("layernorm")(x[:, 0])

    def _tokens(self, images: Array) -> Array:
        width, patch, trained = self.hidden_size, self.patch_size, self.image_size // self.patch_size
        token = self.param("embeddings.cls_token", nn.initializers.zeros, (1, 1, width))
        positions = self.param("embeddings.position_embeddings", nn.initializers.zeros, (1, 1 + trained**2, width))
        x = nn.Conv(width, (patch, patch), patch, "VALID", name="embeddings.patch_embeddings.projection")(images)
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
