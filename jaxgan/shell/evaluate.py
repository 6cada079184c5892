"""`jaxgan eval` and `jaxgan.evaluate`: the scores of a run, or of any set of images."""

import json
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxgan import metrics as kinds
from jaxgan.config.settings import build
from jaxgan.data import named
from jaxgan.data.dataset import Dataset
from jaxgan.data.spec import DataSpec
from jaxgan.errors import require, suggest
from jaxgan.metrics import Evaluation, Score, Scorer
from jaxgan.metrics.evaluation import check_is_paired
from jaxgan.run.frozen_weights import check_unseen
from jaxgan.run.reference import HELD_OUT, check_can_pair, has_inputs, takes_images
from jaxgan.sampling.generator import TrainedGenerator
from jaxgan.sampling.run import Run
from jaxgan.shell.api import load
from jaxgan.shell.eval_data import READING, Read, read_as_stored, read_reference, read_run_data
from jaxgan.shell.eval_pairs import rows_for_targets
from jaxgan.shell.overrides import apply, split
from jaxgan.system import outputs
from jaxgan.system.console import say

COUNT, _CHUNK = 10_000, 64
FEATURES = {
    "inception": kinds.Inception(),
    "dinov2": kinds.DINOv2(),
    "mnist": kinds.MNIST(),
    "fashion_mnist": kinds.FashionMNIST(),
    "stacked_mnist": kinds.StackedMNIST(),
    "raw": kinds.RawPixels(),
}
METRICS = {
    "frechet": kinds.Frechet(),
    "fid": kinds.Frechet(),  # which takes only the standard Inception
    "kid": kinds.KID(),
    "classifier_score": kinds.ClassifierScore(),
    "precision": kinds.Precision(),
    "recall": kinds.Recall(),
    "density": kinds.Density(),
    "coverage": kinds.Coverage(),
    "parzen": kinds.Parzen(),
    "modes": kinds.Modes(),
    "mode_kl": kinds.ModeKL(),
    "near_modes": kinds.NearModes(),
    "l1": kinds.L1(),
    "psnr": kinds.PSNR(),
    "ssim": kinds.SSIM(),
    "lpips": kinds.LPIPS(),
}


def evaluate(
    source: Any,
    against: Any = None,
    *,
    features: Any = None,
    metrics: str | Sequence[str] | dict[str, Any] | None = None,
    count: int | None = None,
    seed: int | None = None,
    truncation: float = 1.0,
    checkpoint: str | int | None = None,
    overrides: Sequence[str] = (),
    allow_code_change: bool = False,
    trust: bool = False,
) -> dict[str, Score]:
    """Scores a run, or any data, and returns a `Score` for each metric.

    Args:
        source: a run or an export, opened or by its folder, or anything that `data=` takes.
        against: the reference, as `data=` takes it. By default it is the run's own data: for a run from image
            to image, its held-out split.
        features, metrics: names as on the command line, or objects as `Evaluation` takes them. By default they are
            the run's own; or else the Fréchet distance, on a bundled classifier that suits the data or on Inception.
        count, seed: which samples. By default 10,000 of a run's, or one for each input image, and all of a data set.
        truncation: of a run's samples. Any but 1 is a part of the protocol.
        checkpoint: of a run's folder: "last", "best" or a step.
        overrides: such as `["split=test", "image_size=64", "metrics.recall.k=5", "source.split=test"]`.
        allow_code_change, trust: as `load` takes them.
    """
    require(not isinstance(overrides, str | dict), 'overrides is a list, such as ["split=test"].')
    given = split(overrides)
    reading = {key: given.pop(key) for key in list(given) if key.partition(".")[0] in READING}
    require(not _is_run_folder(against), f"{against} is a run. To compare with its samples, save them with `sample`.")
    if _is_run_folder(source):
        which = "last" if checkpoint is None else checkpoint
        source = load(source, checkpoint=which, allow_code_change=allow_code_change, trust=trust)
    else:
        require(checkpoint is None, "A checkpoint can be chosen only in a run's folder.")
    run = source if isinstance(source, TrainedGenerator) else None
    require(run or truncation == 1, "Only a run's samples can be truncated.")
    with run.context() if run else nullcontext():
        evaluation = _chosen(run, against, features, metrics)
        samples = run or read_as_stored(source, reading)
        if count is None and not _translates(run):
            count = len(samples.dataset) if isinstance(samples, Read) else max(COUNT, evaluation.count or 0)
        evaluation = replace(evaluation, count=count, seed=evaluation.seed if seed is None else seed)
        words = [f"{key}={text}" for key, text in given.items()]
        evaluation = apply(evaluation, [word for word in words if not word.startswith("features.")], {})
        if isinstance(samples, Read):
            targets = _reference_of_data(samples, against, evaluation, reading)
            evaluation = _with_features(evaluation, targets.dataset, words)
            scores = _scores_of_data(samples, targets, evaluation)
        else:
            reference = read_run_data(samples, against, evaluation.split, reading)
            scores = _scores_of_run(samples, reference, _with_features(evaluation, reference, words), truncation)
    noted = {} if truncation == 1 else {"truncation": truncation}
    return {name: score._replace(protocol=score.protocol | noted) for name, score in scores.items()}


def _is_run_folder(source: Any) -> bool:
    if not isinstance(source, str | Path) or (isinstance(source, str) and named.is_name(source)):
        return False
    return outputs.is_run_or_export(Path(source).expanduser())  # read as data, a run would give its grids of samples


def _chosen(run: TrainedGenerator | None, against: Any, features: Any, metrics: Any) -> Evaluation:
    """Fills in what was not asked for from the run's training, unless other features make it another protocol."""
    trained = (isinstance(run, Run) and run.experiment.evaluation) or Evaluation()
    evaluation = trained if features is None else Evaluation()
    if metrics is not None and not isinstance(metrics, dict):
        names = [name.strip() for name in metrics.split(",")] if isinstance(metrics, str) else metrics
        metrics = {name: _named("metric", name, METRICS | evaluation.metrics) for name in names}
    if features is None and "fid" in (metrics or ()) and "fid" not in evaluation.metrics:
        features, evaluation = "inception", Evaluation()
    elif metrics is not None and _has_parzen(metrics) != _has_parzen(evaluation.metrics):
        evaluation = Evaluation()  # its features, pixels, serve no other metric
    features = _named("feature network", features, FEATURES) if isinstance(features, str) else features
    return replace(
        evaluation,
        features=evaluation.features if features is None else features,
        metrics=evaluation.metrics if metrics is None else metrics,
        split=(trained.split or (HELD_OUT if _translates(run) else None)) if against is None else None,
        reference_count=None,  # which only saves time in training
    )


def _translates(run: TrainedGenerator | None) -> bool:
    return run is not None and (takes_images(run.data, run.is_conditional) or run.sampler.is_steered)


def _has_parzen(metrics: dict[str, Any]) -> bool:
    return any(isinstance(metric, kinds.Parzen) for metric in metrics.values())


def _named(kind: str, name: str, known: dict[str, Any]) -> Any:
    require(name in known, f"There is no {kind} named {name}. {suggest(str(name), known)}")
    return known[name]


def _with_features(evaluation: Evaluation, reference: Dataset, overrides: list[str]) -> Evaluation:
    if not evaluation.has_features_for(reference):
        evaluation = replace(evaluation, features=kinds.Inception())
    return apply(evaluation, [word for word in overrides if word.startswith("features.")], {})


def _reference_of_data(samples: Read, against: Any, evaluation: Evaluation, reading: dict[str, str]) -> Read:
    if against is None:
        name = samples.dataset.name
        require(not evaluation.needs_reference, f"Name the real data to compare {name} with: --against DATA.")
        has_split = evaluation.split is not None or any(key.startswith("against") for key in reading)
        require(not has_split, "There is no reference for split= or against. to apply to. Did you mean source.split=?")
        return samples
    return read_reference(DataSpec(data=against), samples.dataset.summary, evaluation.split, reading)


def _scores_of_run(
    run: TrainedGenerator, reference: Dataset, evaluation: Evaluation, truncation: float
) -> dict[str, Score]:
    check_can_pair(evaluation, run.data, run.is_conditional, reference.summary)
    follows = has_inputs(reference.summary, run.data)
    inputs = len(reference.labels) if follows and takes_images(run.data, run.is_conditional) else 0
    count = evaluation.count or inputs or (len(reference) if run.sampler.is_steered else COUNT)
    run._check(count, evaluation.seed, truncation)
    most = inputs if evaluation.paired_metrics else count
    _announce(f"{run.path}, step {run.step}", most, count, reference, evaluation)
    if run.sampler.takes_arrays and not follows and not run.sampler.only_translates:
        say(f"Conditions: the run's own, since the reference's labels are not {run.data.condition}")
    evaluation = build(replace(evaluation, count=count))
    scorer = Scorer(evaluation, reference, conditional=run.is_conditional, each_once=count <= inputs)
    check_unseen(scorer, run.frozen_hashes)
    return scorer(run.chunks(scorer.count, scorer.seed, scorer.inputs, truncation, reference))


def _scores_of_data(samples: Read, reference: Read, evaluation: Evaluation) -> dict[str, Score]:
    data = samples.dataset
    count = evaluation.count or len(data)
    _announce(str(data), len(data), count, reference.dataset, evaluation)
    if not evaluation.paired_metrics:
        return evaluation.scorer(reference.dataset)(_chunks(data, data.some_rows(count, evaluation.seed)))
    check_is_paired(reference.dataset.summary, evaluation)
    require(evaluation.reference_count is None, "reference_count would part the pairs. Use --count.")
    partners, how = rows_for_targets(samples, reference)
    say(f"Pairs: {how}")
    scorer = evaluation.scorer(reference.dataset)
    return scorer(_chunks(data, partners[scorer.rows]))


def _announce(source: str, most: int, count: int, reference: Dataset, evaluation: Evaluation) -> None:
    require(count <= most, f"count is {count:,}, and the source has at most {most:,} samples.")
    say(f"Source: {source}")
    if evaluation.needs_reference:
        say(f"Reference: {reference}")


def _chunks(data: Dataset, rows: np.ndarray) -> Iterator[np.ndarray]:
    return (data.examples[rows[first : first + _CHUNK]] for first in range(0, len(rows), _CHUNK))


def report(scores: dict[str, Score], as_json: bool) -> None:
    if as_json:
        say(json.dumps({name: score._asdict() for name, score in scores.items()}, indent=2))
        return
    say("")
    for name, (value, protocol, details) in scores.items():
        notes = [protocol["known_as"]] if "known_as" in protocol else []
        notes.append(f"{'higher' if protocol['higher_is_better'] else 'lower'} is better")
        notes += [f"{key} {number:.4g}" for key, number in details.items()]
        say(f"{name:<17} {value:<11.6g} {', '.join(notes)}")
    say("")
    paired = {name: score.protocol for name, score in scores.items() if "range" in score.protocol}
    for name, protocol in paired.items():
        say(f"{name}: {', '.join(_paired_notes(protocol))}")
    protocol = {key: value for name in scores if name not in paired for key, value in scores[name].protocol.items()}
    if protocol:
        weights = f", weights {protocol['weights'][:8]}" if protocol.get("weights") else ""
        weights += " (not the standard ones, so this is no FID)" if protocol.get("standard") is False else ""
        say(f"Features: {protocol.get('features')}{weights}\nResize: {protocol.get('resize')}")
    protocol = {key: value for score in scores.values() for key, value in score.protocol.items()}
    against = f", against {protocol['reference_count']:,} of {protocol['reference']}" if "reference" in protocol else ""
    truncation = f", truncation {protocol['truncation']}" if "truncation" in protocol else ""
    say(f"Samples: {protocol['count']:,}, seed {protocol['seed']}{truncation}{against}")


def _paired_notes(protocol: dict[str, Any]) -> Iterator[str]:
    yield f"{protocol['channels']} from {protocol['range']}"
    if protocol.get("metric.border"):
        yield f"without a border of {protocol['metric.border']}"
    if "window" in protocol:
        yield f"window {protocol['window']}"
    if "features" in protocol:
        yield f"{protocol['features']} weights {protocol['weights'][:8]}"
        yield f"linear weights {protocol['linear_weights'][:8]}"
