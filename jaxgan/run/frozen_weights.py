"""The frozen networks that an experiment uses, and the hashes by which a run records their weights."""

from collections import defaultdict
from pathlib import PurePath

from jaxgan.config.fingerprint import FILE, Fingerprint, reachable
from jaxgan.errors import require
from jaxgan.metrics.evaluation import Scorer
from jaxgan.pretrained import Frozen
from jaxgan.run.experiment import WATCHING, Experiment

_ENTRY = f"{FILE}of frozen weights "


def frozen_networks(experiment: Experiment) -> list[Frozen]:
    """Lists those among the settings of training, and among the globals that their code reads."""
    return list(dict.fromkeys(value for value in reachable(experiment, WATCHING) if isinstance(value, Frozen)))


def hashes(experiment: Experiment) -> Fingerprint:
    """Loads the weights. The entries join the fingerprint of the code, so that other weights count as other code."""
    found = defaultdict(set)
    for network in frozen_networks(experiment):
        found[_ENTRY + PurePath(network.weights or type(network).__name__).name].add(f"#{network.load().sha256}")
    return {key: " ".join(sorted(sums)) for key, sums in found.items()}


def entries_in(code: Fingerprint) -> Fingerprint:
    return {key: sums for key, sums in code.items() if key.startswith(_ENTRY)}


def recorded_hashes(entries: Fingerprint) -> list[str]:
    return [sha256.removeprefix("#") for sums in entries.values() for sha256 in sums.split()]


def check_unseen(scorer: Scorer, seen: list[str]) -> None:
    """Refuses features that the run was trained against: a generator learns to do well in those in particular."""
    for protocol in scorer.protocols.values():
        require(
            protocol.get("weights") not in seen,
            f"The run is trained against the weights of these features ({protocol.get('features')}), so a score in "
            "them would flatter it. Choose other features.",
        )
