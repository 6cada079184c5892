"""The features of FD-DINOv2 (Stein et al. 2023)."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jaxgan.errors import InputError, require
from jaxgan.metrics.features import Extractor, Features
from jaxgan.pretrained.dinov2 import EPSILON, SIZE, VisionTransformer
from jaxgan.pretrained.weights import with_weights

FILES = ("config.json", "model.safetensors")
_SIZES = ("hidden_size", "num_hidden_layers", "num_attention_heads", "mlp_ratio", "patch_size", "image_size")
_FIXED = {"model_type": "dinov2", "use_swiglu_ffn": False, "hidden_act": "gelu", "layer_norm_eps": EPSILON}


@dataclass(frozen=True)
class DINOv2:
    """DINOv2's class token. `model` is a name on Hugging Face, or a folder with that model's files."""

    model: str = "facebook/dinov2-large"

    def load(self) -> Extractor:
        config, weights = (_find(self.model, name) for name in FILES)
        sizes = _read_sizes(config)
        tensors, sha256 = _read_weights(weights)
        network = with_weights(VisionTransformer(**sizes), SIZE, tensors, str(weights))

        def apply(images: np.ndarray) -> Features:
            return Features(np.asarray(network(np.stack([_resize(image) for image in images]))))

        protocol = {
            "features": "dinov2",
            "network": "width {hidden_size}, depth {num_hidden_layers}, {num_attention_heads} heads".format(**sizes),
            "weights": sha256,
            "resize": f"Pillow's bicubic to {SIZE}x{SIZE}",
        }
        return Extractor(apply, 16, protocol)


def _resize(image: np.ndarray) -> np.ndarray:
    picture = Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)
    return np.asarray(picture.resize((SIZE, SIZE), Image.Resampling.BICUBIC).convert("RGB"))


def _find(model: str, name: str) -> Path:
    remedy = f"Give as the model a folder with DINOv2's {' and '.join(FILES)} from Hugging Face."
    folder = Path(model).expanduser()
    if folder.exists() or folder.is_absolute() or model.startswith("."):
        require((folder / name).is_file(), f"There is no {folder / name}.\n{remedy}")
        return folder / name
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, name))
    except Exception as error:  # its HTTP library's errors have no common base with its own
        raise InputError(f"Cannot download {name} of {model} ({type(error).__name__}).\n{remedy}") from error


def _read_sizes(path: Path) -> dict[str, Any]:
    try:
        config = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read {path} as JSON.\nFetch it again.") from error
    wrong = [key for key, value in _FIXED.items() if config.get(key) != value]
    wrong += [key for key in _SIZES if type(config.get(key)) is not int or config[key] < 1]
    if wrong or config["hidden_size"] % config["num_attention_heads"]:
        key = wrong[0] if wrong else "num_attention_heads"
        raise InputError(f"{path} has {key}={config.get(key)!r}.\nUse facebook/dinov2-small, -base or -large.")
    return {key: config[key] for key in _SIZES}


def _read_weights(path: Path) -> tuple[dict[str, np.ndarray], str]:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        with path.open("rb") as file:
            return load_file(path), hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot read {path} as a whole safetensors file.\nFetch it again.") from error
