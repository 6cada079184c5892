"""The features of FID, KID and the Inception Score."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np

from jaxgan.data import named
from jaxgan.data.download import cache_folder, download, own_folder
from jaxgan.errors import InputError, require
from jaxgan.metrics.features import Extractor, Features
from jaxgan.pretrained.inception import SIZE, InceptionV3, resize
from jaxgan.pretrained.torch_file import read_state_dict
from jaxgan.pretrained.weights import with_weights

FILE = "weights-inception-2015-12-05-6726825d.pth"
SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"


@dataclass(frozen=True)
class Inception:
    """The 2,048 pooled features of the 2015 Inception-v3, and its 1,008 logits.

    By default the standard weights are taken from $JAXGAN_DATA/inception, or else downloaded. `weights` is the path
    of a PyTorch state dict to use instead. The protocol says whether the file is the "standard" one: with any other,
    the Fréchet distance is not FID.
    """

    weights: str | None = None

    def load(self) -> Extractor:
        path = _standard_file() if self.weights is None else Path(self.weights).expanduser()
        try:
            content = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.\nGive the path of a copy of {FILE}.") from error
        sha256 = hashlib.sha256(content).hexdigest()
        require(
            sha256 == SHA256 or self.weights is not None,
            f"{path} is not the standard file: its checksum is wrong.\nFetch it again from {_address()}",
        )
        network = with_weights(InceptionV3(), SIZE, read_state_dict(content, str(path)), str(path))

        def apply(images: np.ndarray) -> Features:
            return Features(*jax.device_get(network(resize(images))))

        protocol = {
            "features": "inception",
            "weights": sha256,
            "standard": sha256 == SHA256,
            "resize": f"bilinear to {SIZE}x{SIZE}, as in TensorFlow 1",
        }
        return Extractor(apply, 16, protocol)


def _address() -> str:
    return named.ADDRESSES["inception"] + FILE


def _standard_file() -> Path:
    own = own_folder("inception")
    if (own / FILE).is_file():
        return own / FILE
    kept = cache_folder("inception")
    return download(_address(), SHA256, kept / FILE, f"Put that file in {own} or {kept}.")
