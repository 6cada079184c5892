"""What to score with, and the scores that come of it."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from jaxgan.config.description import describe
from jaxgan.config.settings import build
from jaxgan.data.dataset import Dataset, Summary
from jaxgan.errors import InputError, require
from jaxgan.metrics.classes import ClassifierScore
from jaxgan.metrics.default_features import RawPixels, default_features
from jaxgan.metrics.distances import KID, Frechet
from jaxgan.metrics.extraction import batches, extract, frozen_extractor, own_extractor, reference_features
from jaxgan.metrics.metric import Extractor, Measured, Metric, check_whole, check_widths
from jaxgan.metrics.paired import PairedMetric, check_pairs
from jaxgan.metrics.parzen import Parzen
from jaxgan.pretrained import Frozen, ImageNetwork
from jaxgan.system.console import progress

ScoreProtocol = dict[str, Any]  # as JSON holds it
Splits = str | tuple[str | None, ...] | None

_STANDARD_NAMES = {Frechet: "FID", KID: "KID", ClassifierScore: "Inception Score"}
_PAIRS = 16  # that are compared at a time


class Score(NamedTuple):
    value: float
    protocol: ScoreProtocol
    details: dict[str, float]  # whatever else the metric found, such as a standard error


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """How samples are scored.

    Attributes:
        features: a feature network, `RawPixels()`, or a function of a uint8 batch. None stands for those that suit
            the data: a bundled classifier for the sets that have one; for vectors, and for Parzen, `RawPixels()`.
        metrics: by name. Your own is a function of the fake and the real `Features`; lower is taken to be better
            unless it has `higher_is_better = True`. The first chooses the best checkpoint. The paired metrics, such
            as `PSNR()`, compare each sample with its own target, and use no `features`.
        count, seed: which samples are scored. None stands for 2,000, or 10,000 if there are 2,000 features or more.
            Where each input is translated once, None stands for all of them.
        split: the split of the data that is the reference. None stands for the training data itself. Of a tuple, such
            as ("validation", "test", None), the first that the data has is used.
        reference_count: a larger reference is cut to this many examples, chosen at random and always the same.
    """

    features: Any = None
    metrics: dict[str, Callable[[Any, Any], Any]] = field(default_factory=lambda: {"frechet": Frechet()})
    count: int | None = None
    split: Splits = None
    seed: int = 0
    reference_count: int | None = None

    def __post_init__(self) -> None:
        counts = [name for name in ("count", "reference_count") if getattr(self, name) is not None]
        check_whole(self, seed=0, **dict.fromkeys(counts, 1))
        require(
            isinstance(self.metrics, dict) and self.metrics and all(map(_is_function, self.metrics.values())),
            'metrics is a dict of one or more, such as {"frechet": Frechet()}.',
        )
        splits = tuple(self.split) if isinstance(self.split, tuple | list) else (self.split,)
        require(
            splits and all(isinstance(split, str | None) for split in splits),
            f'split is a name, None, or a tuple of those, such as ("validation", "test", None), not {self.split!r}.',
        )
        object.__setattr__(self, "split", splits if len(splits) > 1 else splits[0])  # an override gives a tuple of one
        is_network = hasattr(self.features, "load") and not isinstance(self.features, type)
        require(
            self.features is None or is_network or _is_function(self.features),
            f"features is None, a network such as Inception(), or a function of a batch, not {self.features!r}.",
        )

    @property
    def needs_reference(self) -> bool:
        return any(map(_needs_reference, self.metrics.values()))

    @property
    def paired_metrics(self) -> dict[str, PairedMetric]:
        return {name: metric for name, metric in self.metrics.items() if isinstance(metric, PairedMetric)}

    @property
    def needs_features(self) -> bool:
        return len(self.paired_metrics) < len(self.metrics)

    def has_features_for(self, data: Dataset) -> bool:
        """Returns False where features are needed, `features` is None, and none are known to suit the data."""
        return not self.needs_features or self._features_for(data.summary) is not None

    def scorer(self, reference: Dataset, conditional: bool = False) -> "Scorer":
        """Loads the weights and finds the reference's features, so that whatever is missing is named now."""
        return Scorer(build(self), reference, conditional=conditional)

    def _features_for(self, data: Summary) -> Any:
        if self.features is not None:
            return self.features
        parzen = [isinstance(x, Parzen) for x in self.metrics.values() if not isinstance(x, PairedMetric)]
        require(
            all(parzen) or not any(parzen) or not data.is_images,
            "Parzen is measured on pixels, and the other metrics are not. Score it alone, or name the features.",
        )
        return RawPixels() if all(parzen) else default_features(data)


class Scorer:
    """Scores samples against one reference. `protocols` has each metric's, before anything is scored.

    Args:
        ranks: whether the first metric ranks checkpoints. If it is a Fréchet distance of singular covariances, KID
            then goes before it.
        each_once: whether the samples are the translations of the reference's inputs, each once and in order, as
            paired metrics need them. `inputs` then holds those: all, or a random `count` of them.
    """

    def __init__(
        self,
        evaluation: Evaluation,
        reference: Dataset,
        ranks: bool = False,
        conditional: bool = False,
        each_once: bool = False,
    ) -> None:
        features = evaluation._features_for(reference.summary) if evaluation.needs_features else None
        self.reference = reference = reference.subset(evaluation.reference_count)
        data, paired = reference.summary, evaluation.paired_metrics
        check_is_paired(data, evaluation)
        self._comparers = {name: metric.load(data.shape) for name, metric in paired.items()}
        self._metrics: dict[str, Any] = {
            name: metric.for_data(data) if isinstance(metric, Metric) else metric
            for name, metric in evaluation.metrics.items()
        }
        self._extractor = _extractor(features, data) if evaluation.needs_features else None
        is_standard = self._extractor and self._extractor.protocol.get("standard")
        for name, metric in self._metrics.items():
            require(
                name.lower() != "fid" or (is_standard and type(metric) is Frechet),
                "Only the Fréchet distance with the standard Inception weights is FID. Name this metric frechet.",
            )
        width = self._find_real_features(self._extractor) if self._extractor else 0
        self.count, self.seed = evaluation.count or (2_000 if width < 2_000 else 10_000), evaluation.seed
        self.rows: np.ndarray | None = None  # of the reference, from whose inputs the samples are made
        if paired or each_once:
            available = len(reference if paired else reference.labels)
            self.rows = np.sort(np.random.RandomState(self.seed).permutation(available)[: evaluation.count])
            self.count = len(self.rows)
        if ranks and isinstance(next(iter(self._metrics.values())), Frechet) and min(self.count, data.count) <= width:
            self._metrics = {"kid": KID()} | self._metrics
        self.protocols = {name: self._protocol(name, data, conditional) for name in self._metrics}
        self._check(self.count)

    @property
    def inputs(self) -> np.ndarray | None:
        """Sample i is to be made from input i of these. None leaves the conditions to the sampler."""
        labels = self.reference.labels
        if self.rows is None or labels is None:
            return None
        return labels if self.count == len(labels) else labels[self.rows]

    def __call__(self, chunks: Iterable[np.ndarray]) -> dict[str, Score]:
        """Takes uint8 NHWC images, or vectors, in chunks of any sizes or as one array."""
        chunks = self._checked([chunks] if isinstance(chunks, np.ndarray) else chunks)
        first = list(islice(chunks, 1))
        require(first, "There are no samples to score.")
        distances: dict[str, list[float]] = {name: [] for name in self._comparers}
        chunks = self._compared(chain(first, chunks), distances) if distances else chain(first, chunks)
        if self._extractor:
            fake = extract(self._extractor, chunks, self.count)
            check_widths(fake, self._real)
            if (count := len(fake.vectors)) != self.count:
                self._check(count)
        else:
            count = sum(map(len, progress(chunks, "Samples", math.ceil(self.count / _PAIRS))))
        scores, seen = {}, {"count": count, "shape": list(first[0].shape[1:])}
        for name, metric in self._metrics.items():
            if name in distances:
                found: Any = _mean(distances[name])
            else:
                found = (metric.measure if isinstance(metric, Metric) else metric)(fake, self._real)
            details = _numbers(name, found if isinstance(found, dict) else {"value": found})
            scores[name] = Score(details.pop("value"), self.protocols[name] | seen, details)
        return scores

    def _find_real_features(self, extractor: Extractor) -> int:
        """Returns how many features an example has."""
        if any(_needs_reference(metric) for name, metric in self._metrics.items() if name not in self._comparers):
            self._real = reference_features(extractor, self.reference)
        else:  # one example shows what the features are like
            self._real = extract(extractor, [self.reference.examples[:1]], 1)
        return self._real.vectors.shape[1]

    def _compared(self, chunks: Iterable[np.ndarray], distances: dict[str, list[float]]) -> Iterator[np.ndarray]:
        """Passes the samples on, and on the way adds each one's distances from its target, so that none is kept."""
        assert self.rows is not None
        done, wrong = 0, f"Paired metrics need one sample for each of the {self.count:,} targets, and there are"
        for fake in batches(chunks, _PAIRS):
            require(done + len(fake) <= self.count, f"{wrong} more.")
            real = self.reference.examples[self.rows[done : done + len(fake)]]
            check_pairs(fake, real)
            for name, comparer in self._comparers.items():
                distances[name].extend(comparer.apply(fake, real))
            done += len(fake)
            yield fake
        require(done == self.count, f"{wrong} {done:,}.")

    def _check(self, count: int) -> None:
        for metric in self._metrics.values():
            if isinstance(metric, Metric):
                metric.check(count, self._real)

    def _checked(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        dtype, axes = self.reference.examples.dtype, self.reference.examples.ndim
        kind = "uint8 NHWC images" if axes == 4 else self.reference.summary.kind
        for chunk in map(np.asarray, chunks):
            require(
                chunk.ndim == axes and (axes < 4 or (chunk.dtype == dtype and chunk.shape[3] in (1, 3))),
                f"Like the reference, samples must be {kind}, not {chunk.dtype} of shape {chunk.shape}.",
            )
            yield chunk.astype(dtype, copy=False)

    def _protocol(self, name: str, data: Summary, conditional: bool) -> ScoreProtocol:
        metric, measurer = self._metrics[name], self._comparers.get(name) or self._extractor
        assert measurer
        protocol = {entry.path: entry.value for entry in describe({"metric": metric})}
        if name in self._comparers:  # its weights are recorded by their hashes, wherever their files are
            protocol = {path: value for path, value in protocol.items() if not path.endswith(".weights")}
        if measurer.protocol.get("standard") and type(metric) in _STANDARD_NAMES:
            protocol["known_as"] = _STANDARD_NAMES[type(metric)]
        protocol |= {"higher_is_better": _higher_is_better(metric), **measurer.protocol}
        protocol |= {"shape": list(data.shape), "count": self.count, "seed": self.seed}
        if conditional and self.rows is not None:
            protocol["inputs"] = "each once"
        if _needs_reference(metric):
            protocol |= {"reference": data.name, "reference_count": data.count}
            protocol["reference_sha256"] = data.identity(conditional)  # since the samples take its conditions
        return protocol


def _extractor(features: Any, data: Summary) -> Extractor:
    if features is None:
        raise InputError(f"No bundled features suit {data.name}. Choose some, such as Inception() or DINOv2().")
    is_bundled = type(features).__module__.startswith("jaxgan.") and not isinstance(features, RawPixels)
    require(data.is_images or not is_bundled, f"{features} takes images, and {data.name} holds {data.kind}.")
    if isinstance(features, ImageNetwork):
        return frozen_extractor(features)
    require(not isinstance(features, Frozen), "A Frozen is no set of features. Call it in a function of a batch.")
    return features.load() if hasattr(features, "load") else own_extractor(features)


def check_is_paired(data: Summary, evaluation: Evaluation) -> None:
    """Refuses paired metrics on data that has no target for each image."""
    if names := ", ".join(evaluation.paired_metrics):
        require(data.is_images, f"Only images can be scored by {names}, and {data.name} holds {data.kind}.")
        require(
            data.condition is None or data.condition.is_paired,
            f"{data.name} is unpaired, so no result has a target for {names}. Use a metric such as kid.",
        )


def _mean(values: list[float]) -> Measured:
    """Returns the mean, with its standard error if there are several."""
    error = {"error": float(np.std(values, ddof=1)) / math.sqrt(len(values))} if len(values) > 1 else {}
    return {"value": float(np.mean(values)), **error}


def protocol_differences(a: ScoreProtocol, b: ScoreProtocol) -> list[str]:
    """The keys that keep two scores from being compared. Another seed does not, nor the same data by another name."""
    return [key for key in a | b if key not in ("seed", "reference") and a.get(key) != b.get(key)]


def _is_function(value: object) -> bool:
    return callable(value) and not isinstance(value, type)


def _higher_is_better(metric: object) -> bool:
    return bool(getattr(getattr(metric, "func", metric), "higher_is_better", False))  # an override makes a partial


def _needs_reference(metric: object) -> bool:
    return getattr(metric, "needs_reference", True)


def _numbers(name: str, found: dict[str, Any]) -> dict[str, float]:
    require(
        "value" in found and all(np.ndim(x) == 0 and np.asarray(x).dtype.kind in "biuf" for x in found.values()),
        f'The metric {name} must return a number, or a dict of numbers with one under "value".',
    )
    numbers = {key: float(x) for key, x in found.items()}
    require(all(map(math.isfinite, numbers.values())), f"The metric {name} is not finite: {numbers}.")
    return numbers
