"""What the papers on translation share."""

from operator import attrgetter

import numpy as np
from jaxgan.experiments.papers import Trial

from jaxgan import Dataset, Experiment, Player
from jaxgan.config.settings import children
from jaxgan.game.phases import PLAYERS
from jaxgan.run.reference import HELD_OUT, reference_for

SHOWN = 6
NARROW = {"generator.network.width": 16, "discriminator.network.width": 16}


def scaled(base: Experiment, paper: Experiment, small: dict[str, int]) -> list[str]:
    """Returns overrides for what the user has left as it is in the paper's recipe.

    Under its image size, those are the `small` ones. At any size, the rates fall in the second half of the steps.
    """
    is_small = max(base.load_data().summary.shape[:2]) < 256
    own = {key: x for key, x in small.items() if is_small and attrgetter(key)(base) == attrgetter(key)(paper)}
    steps = own.get("steps", base.steps)
    for player in PLAYERS:
        if _rate(getattr(base, player)) == _rate(getattr(paper, player)):
            key = f"{player}.optimizer.learning_rate"
            own |= {f"{key}.delay": steps // 2, f"{key}.steps": steps - steps // 2}
    return [f"{key}={value}" for key, value in own.items()]


def _rate(player: Player) -> object:
    setting = children(player.optimizer).get("learning_rate")
    return setting and setting.value


def held_out(trial: Trial) -> Dataset:
    return reference_for(trial.experiment, HELD_OUT, trial.experiment.load_data())


def columns(*batches: np.ndarray) -> np.ndarray:
    """Puts batches of grey or colour images side by side, as a sheet takes them."""
    return np.stack([images.repeat(3 // images.shape[3], axis=3) for images in batches], axis=1)
