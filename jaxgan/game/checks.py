"""Games that would run, and not do what they say. Each check names the mistake before any step is taken."""

import inspect
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Number
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxgan.errors import require
from jaxgan.game.adaptive import Adaptive
from jaxgan.game.phases import Phase
from jaxgan.game.players import SIGNATURES, Batch, Game, State
from jaxgan.game.terms import R1, R2, GradientPenalty
from jaxgan.settings import build


def check_game(game: Game) -> None:
    """Not in the constructor, since a stored run with one of these mistakes must still open."""
    for name, term in game.generator.terms.items():
        require(
            not isinstance(term, GradientPenalty | R1 | R2),
            f"The generator's term {name} is a penalty on the discriminator. List it in discriminator.terms.",
        )
    require(
        game.augment is not None or not isinstance(game.augment_probability, Adaptive),
        "augment_probability is Adaptive, and there is no augment for it to control. Add augment=DiffAugment().",
    )
    for player, expected in SIGNATURES.items():
        network = build(getattr(game, player).network, 0)
        require(isinstance(network, nn.Module), f"The {player}'s network must be an instance of an nn.Module.")
        given = list(inspect.signature(network.__call__).parameters)
        require(
            all(name == wanted or name not in expected for name, wanted in zip(given, expected, strict=False)),
            f"The {player}'s network takes ({', '.join(given)}). It must be a function of ({', '.join(expected)}).",
        )


def check_batch(batch: Batch) -> None:
    require(
        batch.real.dtype != np.uint8,
        "A Batch holds floats in the networks' range, and these images are uint8. Use jaxgan.Pixels().encode(images).",
    )


def check_batch_norm(state: State, phase: Phase, size: float) -> None:
    """`size` counts the examples that are normalised together."""
    for player in phase.players:
        require(
            size != 1 or player in phase.inference or not has_batch_norm(getattr(state, player).stats),
            f"Batch normalisation needs more than 1 example at a time, and the {player} has it. "
            "Raise batch_size, or lower microbatches.",
        )


def has_batch_norm(stats: Any) -> bool:
    return any(getattr(path[-1], "key", None) == "var" for path, _ in jax.tree.leaves_with_path(stats))


@contextmanager
def keeping_no_state(name: str, function: Any) -> Iterator[None]:
    """Refuses an object that changes its attributes when called: a compiled step calls it once, for all steps."""
    function = getattr(function, "func", function)
    attributes = getattr(getattr(function, "__self__", function), "__dict__", {})
    before = dict(attributes)
    traced = {key: _tracers(value) for key, value in attributes.items()}
    yield
    for key, value in attributes.items():
        has_moved = isinstance(before.get(key), Number | np.ndarray | jax.Array) and value is not before[key]
        require(
            not has_moved and _tracers(value) == traced.get(key, []),
            f"{name} changes self.{key}, which a compiled step forgets.\nA term keeps a state through "
            "`init(self) -> state` and `__call__(self, record, state) -> (value, state)`.",
        )


def _tracers(value: Any) -> list[int]:
    if isinstance(value, dict | list | tuple | deque):
        return [found for item in (value.values() if isinstance(value, dict) else value) for found in _tracers(item)]
    return [id(value)] if isinstance(value, jax.core.Tracer) else []
