"""Which data a run is scored against, and whether it has a target for each of the run's results."""

from jaxgan.data.dataset import Dataset, Summary
from jaxgan.data.folders import PARTS, SPLITS
from jaxgan.data.spec import DataSpec
from jaxgan.errors import require
from jaxgan.metrics.evaluation import Evaluation, Splits

HELD_OUT = ("validation", "test", None)
NOT_HELD_OUT = "Those are the training pictures, so the scores flatter the run. Train with split=fit to hold some out."


def reference_for(spec: DataSpec, split: Splits, trained_on: Dataset) -> Dataset:
    """Loads an evaluation's split, or returns the training data itself for None."""
    split = _first_usable(spec, split) if isinstance(split, tuple) else split
    return trained_on if split is None else spec.reference(split, trained_on.summary)


def _first_usable(spec: DataSpec, candidates: tuple[str | None, ...]) -> str | None:
    """Skips splits that are missing or trained on. Training on fit leaves held_out, which goes before None."""
    own = SPLITS.get(spec._split()[0], spec._split()[0])
    seen = (own, *PARTS) if own == "train" else (own,)
    usable = [name for name in candidates if not name or (SPLITS.get(name, name) not in seen and spec.has_split(name))]
    require(usable, f"Apart from what it trains on, the run's data has none of the splits {candidates}.")
    return usable[0] or ("held_out" if own == "fit" else None)


def takes_images(data: Summary, conditional: bool) -> bool:
    """Says whether a run on this data goes from image to image."""
    return conditional and data.is_images and data.condition is not None and data.condition.dtype == "uint8"


def has_inputs(reference: Summary, data: Summary) -> bool:
    """Says whether the reference has conditions like those of the data."""
    theirs, ours = reference.condition, data.condition
    return bool(theirs and ours and (theirs.shape, theirs.dtype) == (ours.shape, ours.dtype))


def check_can_pair(evaluation: Evaluation, data: Summary, conditional: bool, reference: Summary) -> None:
    """Refuses paired metrics unless a run on `data` can make a sample for each target of the reference."""
    if names := ", ".join(evaluation.paired_metrics):
        need = f"To score {names}, each result must be made from the input image of a pair"
        require(takes_images(data, conditional), f"{need}, and this run takes no images. Use a metric such as kid.")
        require(has_inputs(reference, data), f"{need}, which is {data.condition}. The reference is ({reference}).")
