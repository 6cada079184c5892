"""Small bundled classifiers, so that digits and clothes are scored offline in seconds.

`benchmarks/train_classifier.py` trains them.
"""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import unflatten_dict
from jax import Array

from jaxgan.layers import Conv
from jaxgan.metrics.metric import Extractor, Features
from jaxgan.pretrained.frozen import jit_for_scores

SIDE, BATCH_SIZE = 28, 250


class Classifier(nn.Module):
    """A small CNN from uint8 NHWC images of any size to features, (N, 128), and logits, (N, 10)."""

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> tuple[Array, Array]:
        x = images.astype("float32").mean(axis=-1, keepdims=True) / 127.5 - 1
        x = jax.image.resize(x, (len(x), SIDE, SIDE, 1), "bilinear")
        for features, size in ((32, 5), (64, 3), (64, 3)):
            x = nn.relu(Conv(features, size, strides=2, kernel_init=nn.initializers.he_normal())(x))
        x = nn.Dense(128)(nn.Dropout(0.2, deterministic=not train)(x.reshape(len(x), -1)))
        # Unscaled, noise and blank images fall near the origin, among the doubtful reals, and get a precision of 1.
        return nn.RMSNorm(use_scale=False)(x), nn.Dense(10)(nn.relu(x))


_apply = jit_for_scores(Classifier().apply)


def classify(params: Any, images: Array | np.ndarray) -> Any:
    return _apply({"params": params}, images)


@dataclass(frozen=True)
class MNIST:
    """The features, (N, 128), and logits, (N, 10), of a bundled classifier of white digits on black."""

    name: ClassVar[str] = "mnist"

    def load(self) -> Extractor:
        content = Path(__file__).with_name(f"{self.name}.npz").read_bytes()
        with np.load(io.BytesIO(content)) as arrays:
            params = unflatten_dict({path: array.astype(np.float32) for path, array in arrays.items()}, sep="/")
        protocol = {
            "features": self.name,
            "layer": "the hidden dense one, before its ReLU, scaled to a mean square of 1",
            "weights": hashlib.sha256(content).hexdigest(),
            "resize": f"the mean of the channels, then antialiased bilinear to {SIDE}x{SIDE}",
        }
        return Extractor(lambda images: Features(*map(np.asarray, classify(params, images))), BATCH_SIZE, protocol)


@dataclass(frozen=True)
class FashionMNIST(MNIST):
    """The features and logits of the same network as `MNIST`, trained on Fashion-MNIST."""

    name: ClassVar[str] = "fashion_mnist"


@dataclass(frozen=True)
class StackedMNIST:
    """Applies `MNIST` to each channel. The features are (N, channels * 128), and the logits (N, channels, 10)."""

    def load(self) -> Extractor:
        digit = MNIST().load()

        def apply(images: np.ndarray) -> Features:
            vectors, logits = zip(*map(digit.apply, np.split(images, images.shape[-1], axis=-1)), strict=True)
            return Features(np.hstack(vectors), np.stack(logits, axis=1))

        resize = f"each channel alone, antialiased bilinear to {SIDE}x{SIDE}"
        return Extractor(apply, BATCH_SIZE, digit.protocol | {"features": "stacked_mnist", "resize": resize})
