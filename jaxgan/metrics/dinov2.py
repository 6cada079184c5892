"""The features of FD-DINOv2."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from jaxgan import pretrained
from jaxgan.metrics.extraction import frozen_extractor
from jaxgan.metrics.features import Extractor, Features
from jaxgan.plots.pictures import to_pillow

SIZE = 224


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
