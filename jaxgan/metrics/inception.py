"""The features of FID, KID and the Inception Score."""

from dataclasses import dataclass

from jaxgan import pretrained
from jaxgan.metrics.extraction import frozen_extractor
from jaxgan.metrics.features import Extractor


@dataclass(frozen=True)
class Inception:
    """The 2,048 pooled features of the 2015 Inception-v3, and its 1,008 logits.

    By default the standard weights are taken from $JAXGAN_DATA/inception, or else downloaded. `weights` is the path
    of a PyTorch state dict to use instead. The protocol says whether the file is the "standard" one: with any other,
    the Fréchet distance is not FID.
    """

    weights: str | None = None

    def load(self) -> Extractor:
        return frozen_extractor(pretrained.Inception(self.weights))
