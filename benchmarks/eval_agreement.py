"""Compares jaxgan's features and scores with torch-fidelity's and transformers', on the same images and weights.

    pip install torch-fidelity transformers
    python benchmarks/eval_agreement.py FAKE REAL [--weights FILE] [--dinov2 MODEL]

FAKE and REAL are folders of a few hundred PNG files each, of one size. Each side reads the files for itself. Without
--weights both download the standard Inception; eval_stand_in.py makes a file for where they cannot. The exit code is
1 if features differ by more than 1e-4 of an image's largest, or a score by more than 0.1% (KID: or 1e-6).

Use plain grey or RGB files: jaxgan applies colour profiles, transparency and EXIF orientation, and the others do not.
"""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch_fidelity
import transformers
from PIL import Image
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3
from torch_fidelity.metric_fid import fid_features_to_statistics, fid_statistics_to_metric
from torchvision import transforms

import jaxgan
from jaxgan.metrics import KID, ClassifierScore, DINOv2, Features, Frechet, Inception, Precision, Recall


class Row(NamedTuple):
    name: str
    difference: float  # relative
    allowed: float
    values: str = ""


def inception(fake: str, real: str, weights: str | None) -> Iterator[Row]:
    subset = min(1_000, *(len(pictures(folder)) // 2 for folder in (fake, real)))
    metrics = {
        "frechet_inception_distance": Frechet(),
        "kernel_inception_distance_mean": KID(subset_size=subset),
        "inception_score_mean": ClassifierScore(),
        "precision": Precision(),
        "recall": Recall(),
    }
    scores, features = jaxgan_side(Inception(weights), metrics, fake, real)
    theirs = torch_fidelity.calculate_metrics(
        input1=fake,
        input2=real,
        **dict.fromkeys(["fid", "kid", "isc", "prc"], True),
        **dict.fromkeys(["cuda", "cache", "verbose"], False),
        kid_subset_size=subset,
        save_cpu_ram=True,  # or it forks, which a process with JAX must not
        feature_extractor="inception-v3-compat",  # for precision and recall its default is VGG-16
        feature_extractor_weights_path=weights,
    )
    network = FeatureExtractorInceptionV3("inception", ["2048", "logits_unbiased"], weights)
    vectors, logits = by_batch(network, transforms.PILToTensor(), fake)
    yield compare_features("Inception: features", features.vectors, vectors)
    yield compare_features("Inception: logits", features.logits, logits)
    for name, value in scores.items():
        yield compare_scores(f"Inception: {name}", value, theirs[name], 1e-6 if "kernel" in name else 0)


def dinov2(fake: str, real: str, model: str) -> Iterator[Row]:
    scores, features = jaxgan_side(DINOv2(model), {"frechet": Frechet()}, fake, real)
    network = transformers.Dinov2Model.from_pretrained(model).eval()
    resize = transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC)
    normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    prepare = transforms.Compose([resize, transforms.ToTensor(), normalise])
    sets = [by_batch(lambda batch: [network(batch).pooler_output], prepare, folder)[0] for folder in (fake, real)]
    (distance,) = fid_statistics_to_metric(*map(fid_features_to_statistics, sets), verbose=False).values()
    yield compare_features("DINOv2: features", features.vectors, sets[0])
    yield compare_scores("DINOv2: Fréchet distance", scores["frechet"], distance)


def jaxgan_side(network: Any, metrics: dict[str, Any], fake: str, real: str) -> tuple[dict[str, float], Features]:
    """The scores, and the fakes' features as the metrics saw them."""
    seen = []

    def keep(fake: Features, real: Features) -> float:
        seen.append(fake)
        return 0

    scores = jaxgan.evaluate(fake, real, features=network, metrics=metrics | {"kept": keep})
    return {name: scores[name].value for name in metrics}, seen[0]


def pictures(folder: str) -> list[Path]:
    return sorted(Path(folder).glob("*.png"))


@torch.no_grad()
def by_batch(network: Callable[[Any], Any], prepare: Callable[[Any], Any], folder: str) -> list[Any]:
    images = torch.stack([prepare(Image.open(path).convert("RGB")) for path in pictures(folder)])
    return [torch.cat(parts) for parts in zip(*map(network, images.split(16)), strict=True)]


def compare_features(name: str, ours: Any, theirs: Any) -> Row:
    """The worst element of the worst image, as a share of that image's largest."""
    theirs = theirs.numpy()
    return Row(name, np.max(abs(ours - theirs).max(axis=1) / abs(theirs).max(axis=1)), 1e-4)


def compare_scores(name: str, ours: float, theirs: float, absolute: float = 0) -> Row:
    scale = abs(theirs) or 1
    return Row(name, abs(ours - theirs) / scale, max(1e-3, absolute / scale), f"{ours:>14.7g}{theirs:>14.7g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fake")
    parser.add_argument("real")
    parser.add_argument("--weights", help="a file of Inception's weights")
    parser.add_argument("--dinov2", default="facebook/dinov2-small", help="a name on Hugging Face, or a folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["JAXGAN_CACHE"] = cache
        folders = options.fake, options.real
        rows = [*inception(*folders, options.weights), *dinov2(*folders, options.dinov2)]
    print(f"{'':<44}{'jaxgan':>14}{'reference':>14}{'difference':>12}")
    for row in rows:
        verdict = "" if row.difference <= row.allowed else "  too large"
        print(f"{row.name:<44}{row.values:>28}{row.difference:>12.1e}{verdict}")
    raise SystemExit(not all(row.difference <= row.allowed for row in rows))


if __name__ == "__main__":
    main()
