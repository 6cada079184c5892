"""Compares `ResNet` and `EfficientNet` with timm on real weights: every output, and the gradient to the images.

    pip install timm
    python benchmarks/eval_resnet.py [MODEL ...]

timm runs in float64. Outputs differ by their worst element, as a share of the largest. Gradients differ by the norm of
the difference, as a share of the norm: rounding can flip a ReLU, which changes a few elements a lot. So timm's own
gradient in float32 is shown too. The exit code is 1 if an output differs by over 1e-4, or a gradient by over 1e-2.
"""

import argparse
from typing import Any

import jax
import numpy as np
import timm
import torch

from jaxgan.pretrained import EfficientNet, ResNet

SHAPES = ((2, 224, 224, 3), (4, 64, 64, 3), (4, 37, 50, 3), (4, 28, 28, 1))
MODELS = ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "timm/efficientnet_lite0.ra_in1k"]


def with_timm(network: Any, images: np.ndarray, dtype: Any) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The outputs, and the gradient of the features' sum of squares."""
    x = torch.tensor(images, dtype=dtype, requires_grad=True)
    mean, deviation = (torch.tensor(network.pretrained_cfg[key], dtype=dtype) for key in ("mean", "std"))
    last, maps = network.to(dtype).forward_intermediates((((x + 1) / 2 - mean) / deviation).permute(0, 3, 1, 2))
    names = ["stem", "layer1", "layer2", "layer3", "layer4"]
    if hasattr(network, "blocks"):  # an EfficientNet gives its last map of each size
        names = ["stage1", "stage2", "stage3", "stage5", "stage7"]
    outputs = {name: planes.permute(0, 2, 3, 1) for name, planes in zip(names, maps, strict=True)}
    outputs |= {"features": network.forward_head(last, pre_logits=True), "logits": network.forward_head(last)}
    (gradient,) = torch.autograd.grad(outputs["features"].square().sum(), x)
    return {name: value.detach().numpy() for name, value in outputs.items()}, gradient.numpy()


def compare(model: str, shape: tuple[int, ...]) -> bool:
    ours = EfficientNet(model) if "efficientnet" in model else ResNet(model)
    theirs = timm.create_model(f"hf-hub:{model}", pretrained=True).eval()

    def loss(images: jax.Array) -> tuple[jax.Array, dict[str, jax.Array]]:
        outputs = ours(images)
        return (outputs["features"] ** 2).sum(), outputs

    images = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    with jax.default_matmul_precision("highest"):
        gradient, outputs = jax.device_get(jax.jit(jax.grad(loss, has_aux=True))(images))
    _, rounded = with_timm(theirs, images, torch.float32)
    expected, exact = with_timm(theirs, images, torch.float64)
    worst = max(abs(outputs[name] - value).max() / abs(value).max() for name, value in expected.items())
    error, their_error = (np.linalg.norm(found - exact) / np.linalg.norm(exact) for found in (gradient, rounded))
    print(f"{model:<34}{shape!s:<20}outputs {worst:.1e}  gradient {error:.1e}  (timm in float32: {their_error:.1e})")
    return bool(worst <= 1e-4 and error <= 1e-2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=MODELS)
    agrees = [compare(model, shape) for model in parser.parse_args().models for shape in SHAPES]
    raise SystemExit(not all(agrees))


if __name__ == "__main__":
    main()
