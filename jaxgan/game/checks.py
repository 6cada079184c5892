"""Games that would run, and not do what they say. Each check names the mistake before any step is taken."""

import inspect
from collections import deque
from collections.abc import Callable
from numbers import Number
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from jaxgan.config.description import is_users
from jaxgan.config.settings import build
from jaxgan.errors import require
from jaxgan.game.adaptive import Adaptive
from jaxgan.game.phases import Phase
from jaxgan.game.players import SIGNATURES, Batch, Game, State
from jaxgan.game.terms import R1, R2, GradientPenalty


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


def call_without_state(name: str, function: Any, call: Callable[[], Any]) -> Any:
    """Refuses an object that each call changes: a compiled step calls it once, for all steps.

    One that changes only at its first call, as a cache does, may stay.
    """
    function = getattr(function, "func", function)
    owner = getattr(function, "__self__", function)
    before = _attributes(owner)
    result = call()
    after = _attributes(owner)
    changed = [key for key, value in after.items() if value is not before.get(key)]
    if changed and not any(isinstance(after[key], jax.core.Tracer) for key in changed):
        call()
        changed = [key for key, value in _attributes(owner).items() if _differs(value, after.get(key))]
    require(
        not changed,
        f"{name} changes {min(changed, default='')}, which a compiled step forgets.\nA term keeps a state through "
        "`init(self) -> state` and `__call__(self, record, state) -> (value, state)`.",
    )
    return result


def _attributes(value: Any, path: str = "self", depth: int = 4) -> dict[str, Any]:
    """The numbers and arrays in an object, in its containers and in the user's objects that it holds."""
    if isinstance(value, Number | np.ndarray | jax.Array):
        return {path: value}
    parts: dict[str, Any] = {}
    if isinstance(value, dict | list | tuple | deque):
        parts = {f"[{key!r}]": x for key, x in (value.items() if isinstance(value, dict) else enumerate(value))}
    elif is_users(type(value).__module__) or inspect.isfunction(value):
        names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
        parts = {f".{name}": getattr(value, name, None) for name in names}
    found = (_attributes(part, path + name, depth - 1) for name, part in parts.items()) if depth else ()
    return {key: x for some in found for key, x in some.items()}


def _differs(a: Any, b: Any) -> bool:
    return a is not b and (any(isinstance(x, jax.core.Tracer) for x in (a, b)) or not np.array_equal(a, b))
