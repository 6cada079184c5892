"""Compares the statistics with torch-fidelity's and prdc's, on the same features.

    pip install torch-fidelity prdc
    python benchmarks/check_statistics.py

The first table has random features, whose values the tests keep. The second has real digits against noisy ones.
"""

import contextlib
import io

import numpy as np
import prdc
import torch
from torch_fidelity import metric_fid, metric_isc, metric_kid, metric_prc

from jaxgan import metrics
from jaxgan.data.spec import DataSpec
from jaxgan.metrics.extraction import extract


def compare(fake: metrics.Features, real: metrics.Features, subset_size: int) -> float:
    """Prints both values of each metric, and returns the largest relative difference."""
    x, y = torch.tensor(fake.vectors), torch.tensor(real.vectors)
    moments = map(metric_fid.fid_features_to_statistics, (x, y))
    balls = metric_prc.prc_features_to_metric(x, y, verbose=False)
    with contextlib.redirect_stdout(io.StringIO()):
        naeem = prdc.compute_prdc(real.vectors, fake.vectors, nearest_k=5)
    frechet = metric_fid.fid_statistics_to_metric(*moments, False)[metric_fid.KEY_METRIC_FID]
    theirs: dict[metrics.Frechet | metrics.KID, float] = {metrics.Frechet(): frechet}
    for kid in (metrics.KID(subset_size=subset_size), metrics.KID(subsets=3, subset_size=subset_size // 2)):
        found = metric_kid.kid_features_to_metric(
            x, y, kid_subsets=kid.subsets, kid_subset_size=kid.subset_size, verbose=False
        )
        theirs[kid] = found[metric_kid.KEY_METRIC_KID_MEAN]
    score = metric_isc.isc_features_to_metric(torch.tensor(fake.logits))[metric_isc.KEY_METRIC_ISC_MEAN]
    rows = [
        *theirs.items(),
        (metrics.Precision(), balls["precision"]),
        (metrics.Recall(), balls["recall"]),
        (metrics.Density(), naeem["density"]),
        (metrics.Coverage(), naeem["coverage"]),
        (metrics.ClassifierScore(), score),
        (metrics.Precision(k=5), naeem["precision"]),
        (metrics.Recall(k=5), naeem["recall"]),
    ]
    differences = []
    for metric, value in rows:
        ours = metric(fake, real)
        differences.append(abs(ours / value - 1))
        print(f"{metric!s:<48}theirs {value:<14.8g}ours {ours:<14.8g}{differences[-1]:.0e}")
    return max(differences)


def main() -> None:
    random = np.random.RandomState(0)
    real, fake, logits = (random.randn(*shape).astype(np.float32) for shape in ((400, 16), (300, 16), (300, 10)))
    worst = compare(metrics.Features(1.1 * fake + 0.2, 3 * logits), metrics.Features(real), 100)
    digits = random.permutation(DataSpec(data="mnist_5k").load().examples)
    noisy = (digits[:2000] + 60 * random.randn(2000, 28, 28, 1)).clip(0, 255).astype(np.uint8)
    network = metrics.MNIST().load()
    print()
    worst = max(worst, compare(extract(network, [noisy], 2000), extract(network, [digits[2000:]], 3000), 1000))
    raise SystemExit(None if worst < 1e-3 else f"They differ by {worst:.2%}.")


if __name__ == "__main__":
    main()
