"""The learned perceptual distance between two images."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgan.errors import require
from jaxgan.metrics.extraction import batches, filled
from jaxgan.metrics.paired import Comparer, PairedMetric
from jaxgan.pretrained import VGG
from jaxgan.pretrained.frozen import jit_for_scores, using
from jaxgan.pretrained.vgg import MIN_SIZE
from jaxgan.pretrained.weights import Arrays, Weights, find_file, read_weights, standard_weights

FILE, SHA256 = "vgg.pth", "a78928a0af1e5f0fcb1f3b9e8f8c3a2a5a3de244d830ad5c1feddc79b8432868"
MAPS = ("relu1_2", "relu2_2", "relu3_3", "relu4_3", "relu5_3")
MAX_BATCH, BATCH_PIXELS = 16, 2**17


@jax.tree_util.register_static  # so that one compiled program serves every call
@dataclass(frozen=True)
class LPIPS(PairedMetric):
    """LPIPS 0.1 on VGG-16: equation 1 of Zhang et al. 2018, https://arxiv.org/abs/1801.03924. Nothing is resized.

    Attributes:
        backbone: the VGG-16.
        weights: a file with the linear layers, which weigh the channels. None takes the authors' vgg.pth from
            $JAXGAN_DATA/lpips, or else downloads it.
    """

    backbone: VGG = field(default=VGG())
    weights: str | None = None

    def __post_init__(self) -> None:
        require(isinstance(self.backbone, VGG), f"LPIPS's backbone is a VGG(...), not {self.backbone!r}.")

    def load(self, shape: tuple[int, ...]) -> Comparer:
        self._need(MIN_SIZE, shape)
        linear, backbone = self._linear_layers(), self.backbone.load()
        _check_fit(self, linear.arrays)
        size = int(np.clip(BATCH_PIXELS // (shape[0] * shape[1]), 1, MAX_BATCH))

        def apply(fake: np.ndarray, real: np.ndarray) -> np.ndarray:
            pairs = zip(batches([fake], size), batches([real], size), strict=True)
            arrays = self, linear.arrays, backbone.arrays
            found = [np.asarray(_distances(*arrays, filled(x, size), filled(y, size))) for x, y in pairs]
            return np.concatenate(found, dtype=np.float64)[: len(fake)]

        channels = "RGB" if shape[2] == 3 else "grey, as RGB"
        protocol = {"range": "-1 to 1", "channels": channels, **self.backbone.protocol()}
        return Comparer(apply, protocol | {"linear_weights": linear.sha256})

    def _linear_layers(self) -> Weights:
        if self.weights is None:
            return standard_weights("lpips", FILE, SHA256)
        return read_weights(find_file(self.weights))


@jit_for_scores
def _distances(metric: LPIPS, linear: Arrays, backbone: Arrays, fake: Array, real: Array) -> Array:
    with using({metric.backbone: backbone}):
        maps = metric.backbone.from_pixels(jnp.concatenate([fake, real]))
    total = jnp.zeros(len(fake))
    for number, name in enumerate(MAPS):
        x, y = jnp.split(maps[name] / (jnp.linalg.norm(maps[name], axis=-1, keepdims=True) + 1e-10), 2)
        total += (jnp.square(x - y) @ linear[_layer(number)].ravel()).mean(axis=(1, 2))
    return total


def _layer(number: int) -> str:
    return f"params.lin{number}.model.1.kernel"


def _check_fit(metric: LPIPS, linear: Arrays) -> None:
    maps = jax.eval_shape(metric.backbone, np.zeros((1, MIN_SIZE, MIN_SIZE, 3), np.float32))
    require(MAPS[-1] in maps and "relu5_4" not in maps, f"LPIPS needs a VGG-16, and {metric.backbone.weights} is none.")
    for number, name in enumerate(MAPS):
        require(
            _layer(number) in linear and linear[_layer(number)].size == maps[name].shape[-1],
            f"{metric.weights or FILE} does not hold LPIPS's linear layers for {metric.backbone.weights}.",
        )
