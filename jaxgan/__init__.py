"""GANs in JAX: one train step, plain Python experiments, exact resume."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxgan import layers, losses, metrics, networks  # noqa: F401
    from jaxgan.augmentations import DiffAugment  # noqa: F401
    from jaxgan.data.dataset import Dataset  # noqa: F401
    from jaxgan.errors import Diverged, InputError, Stopped  # noqa: F401
    from jaxgan.game.adaptive import Adaptive  # noqa: F401
    from jaxgan.game.heads import Classification, MutualInformation  # noqa: F401
    from jaxgan.game.phases import Alternating, Lazy, Phase, Simultaneous  # noqa: F401
    from jaxgan.game.players import Batch, Game, Player, State  # noqa: F401
    from jaxgan.game.step import init, train_step  # noqa: F401
    from jaxgan.game.terms import L2, R1, R2, GradientPenalty, Record  # noqa: F401
    from jaxgan.latents import Coded, Normal, Uniform  # noqa: F401
    from jaxgan.metrics.evaluation import Evaluation  # noqa: F401
    from jaxgan.pictures import Pixels  # noqa: F401
    from jaxgan.run.experiment import Experiment  # noqa: F401
    from jaxgan.run.trained import Run  # noqa: F401
    from jaxgan.schedules import Ramp, Schedule  # noqa: F401
    from jaxgan.settings import Call  # noqa: F401
    from jaxgan.shell.api import export, load, train  # noqa: F401
    from jaxgan.shell.evaluate import evaluate  # noqa: F401

# Python that starts in a clone imports this folder, even if jaxgan is installed. The experiments are then beside it.
if (_clone := Path(__file__).parents[1]).joinpath("experiments", "papers").is_dir():
    __path__.append(str(_clone))

# Names load on first use, so that `jaxgan --help` and a stop signal never wait for JAX to be imported.
_MODULES = ["layers", "losses", "metrics", "networks"]
_NAMES = {
    "augmentations": ["DiffAugment"],
    "data.dataset": ["Dataset"],
    "errors": ["Diverged", "InputError", "Stopped"],
    "game.adaptive": ["Adaptive"],
    "game.heads": ["Classification", "MutualInformation"],
    "game.phases": ["Alternating", "Lazy", "Phase", "Simultaneous"],
    "game.players": ["Batch", "Game", "Player", "State"],
    "game.step": ["init", "train_step"],
    "game.terms": ["L2", "R1", "R2", "GradientPenalty", "Record"],
    "latents": ["Coded", "Normal", "Uniform"],
    "metrics.evaluation": ["Evaluation"],
    "pictures": ["Pixels"],
    "run.experiment": ["Experiment"],
    "run.trained": ["Run"],
    "schedules": ["Ramp", "Schedule"],
    "settings": ["Call"],
    "shell.api": ["export", "load", "train"],
    "shell.evaluate": ["evaluate"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = [*_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"jaxgan.{name}")
    if name in _HOMES:
        return getattr(import_module(f"jaxgan.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'jaxgan' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
