"""The pretrained networks as the published protocols run them: those of FID and of FD-DINOv2."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from jaxgan import pretrained
from jaxgan.metrics.extraction import frozen_extractor
from jaxgan.metrics.metric import Extractor, Features
from jaxgan.plots.pictures import to_pillow

SIZE = 224  # of DINOv2's input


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


@dataclass(frozen=True)
class DINOv2:
    """DINOv2's class token, as FD-DINOv2 takes it (Stein et al. 2023, https://arxiv.org/abs/2306.04675).

    `model` is a name on Hugging Face, or a folder with that model's config.json and model.safetensors.
    """

    model: str = "facebook/dinov2-large"

    def load(self) -> Extractor:
        network = frozen_extractor(pretrained.DINOv2(self.model, SIZE))

        def apply(images: np.ndarray) -> Features:
            # The published protocol resizes with Pillow, which rounds to uint8. The network's own resize does not.
            pictures = [to_pillow(image).resize((SIZE, SIZE), Image.Resampling.BICUBIC) for image in images]
            return network.apply(np.stack([np.asarray(picture.convert("RGB")) for picture in pictures]))

        return Extractor(apply, network.batch_size, network.protocol | {"resize": f"Pillow's bicubic to {SIZE}x{SIZE}"})
