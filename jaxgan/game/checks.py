"""Checks on a game and on what its functions return. Each names the mistake while tracing, before any step."""

import inspect
from collections import deque
from collections.abc import Callable, Collection, Sequence
from functools import partial
from numbers import Number
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgan.config.description import is_users
from jaxgan.config.settings import build, has_schedule
from jaxgan.errors import require, suggest
from jaxgan.game.adaptive import Adaptive
from jaxgan.game.forward_pass import Pass
from jaxgan.game.game import SIGNATURES, Game
from jaxgan.game.penalties import R1, R2, GradientPenalty, PathLength
from jaxgan.game.phases import ADVERSARIAL, PLAYERS, Phase
from jaxgan.game.record import Heads, Record
from jaxgan.game.state import Batch, State, Tree


def check_game(game: Game) -> None:
    """Refuses a game that cannot work. The constructor does not, since a stored run must still open."""
    for name, term in game.generator.terms.items():
        require(
            not isinstance(term, GradientPenalty | R1 | R2),
            f"The generator's term {name} is a penalty on the discriminator. List it in discriminator.terms.",
        )
    for name, term in game.discriminator.terms.items():
        require(not isinstance(term, PathLength), f"{name} is a penalty on the generator. List it in generator.terms.")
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
        all(x.dtype != np.uint8 for x in jax.tree.leaves(batch) if x.ndim == 4 or x is batch.real),
        "A Batch holds floats in the networks' range, and these images are uint8. Use jaxgan.Pixels().encode(images).",
    )


def check_step(phases: Sequence[Phase], batches: Sequence[Batch]) -> None:
    require(phases and phases[0].fresh, "A step needs at least one phase, and the first must be fresh.")
    needed = sum(phase.fresh for phase in phases)
    require(
        not isinstance(batches, Batch) and len(batches) == needed,
        f"These phases take a list of {needed} batches, one for each phase that is fresh.",
    )
    for batch in batches:
        check_batch(batch)


def check_schedules_are_live(game: Game, state: State) -> None:
    for name in PLAYERS:
        paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(getattr(state, name).optimizer)]
        require(
            not has_schedule(getattr(game, name).optimizer) or "hyperparams" not in "".join(paths),
            "inject_hyperparams would freeze a Ramp or Schedule. Leave it out.",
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


def check_pass(compared: Pass) -> None:
    real, fake = compared.real, compared.fake
    require(_is_array(fake), f"The generator must return one array of examples, not {_kind(fake)}.")
    require(_is_array(real), f"A Pass takes one array of real examples, not {_kind(real)}.")
    require(
        fake.shape == real.shape,
        f"The generator makes examples of shape {fake.shape[1:]}, and the data's are {real.shape[1:]}."
        if fake.shape[:1] == real.shape[:1]
        else f"A Pass takes as many fakes as reals, and has shapes {fake.shape} and {real.shape}.",
    )
    sides = [jax.tree.map(jnp.shape, labels) for labels in (compared.real_labels, compared.fake_labels)]
    require(sides[0] == sides[1], f"A Pass takes real and fake labels of one shape, not {sides[0]} and {sides[1]}.")
    require(isinstance(compared.outputs, dict), 'The outputs of a Pass are a dict, such as {"code": code}.')


def is_paired(label: Array, x: Array) -> bool:
    """Says whether a label is an image that must be augmented with its example."""
    require(
        label.ndim != 4 or label.shape[1:3] == x.shape[1:3],
        f"augment cannot move images of {x.shape[1:3]} and conditions of {label.shape[1:3]} alike. "
        "Resize the condition in the forward pass, or set augment=None.",
    )
    return label.ndim == 4


def as_heads(output: Array | Heads, count: int) -> Heads:
    """Returns a discriminator's output as a dict with "logits"."""
    heads = output if isinstance(output, dict) else {"logits": output}
    shape = getattr(heads.get("logits"), "shape", ())
    require(
        shape[:1] == (count,),
        'The discriminator must return a logit for each example, or a dict with those under "logits".',
    )
    # A column of logits would broadcast against a row of anything else, without a word.
    return heads | {"logits": heads["logits"][:, 0]} if shape == (count, 1) else heads


def checked_loss(loss: Callable[..., Any], real: Array, fake: Array) -> Any:
    losses = call_without_state("loss", loss, partial(loss, real, fake))
    require(_is_pair(losses), "loss must return a pair: the generator's loss and the discriminator's.")
    return losses


def chosen_terms(game: Game, phase: Phase, player: str, parts: Collection[str]) -> Collection[str]:
    """Returns the names that a phase asks of a player, among its terms and the `parts` of its adversarial loss."""
    terms = getattr(game, player).logged
    for part in parts:
        require(part not in terms, f"The {player}'s term {part} has the name of a part of the loss. Rename it.")
    known, chosen = list(dict.fromkeys([ADVERSARIAL, *parts, *terms])), getattr(phase, player)
    for name in phase.without:
        every = [*known, *game.generator.logged, *game.discriminator.logged]
        require(name in every, f"A phase leaves out {name}, which is no term. {suggest(name, terms)}")
    if chosen is True:
        return [name for name in known if name not in phase.without]
    for name in chosen:
        require(name in known, f"A phase names {name}, which is no term of the {player}. {suggest(name, known)}")
    return chosen


def checked_term(player: str, name: str, term: Any, record: Record, states: dict[str, Tree]) -> tuple[Any, Tree]:
    """Calls a term. Returns its value, and the terms' `states` with its new one if it has one."""
    owner = f"The {player}'s term {name}"
    if name not in states:
        return call_without_state(owner, term, partial(term, record)), states
    found = call_without_state(owner, term, partial(term, record, states[name]))
    require(_is_pair(found), f"{owner} has an init, so it must return a pair: (value, state).")
    check_same_types(owner, states[name], found[1])
    return found[0], states | {name: found[1]}


def as_scalars(player: str, values: dict[str, Any]) -> dict[str, Array]:
    for name, value in values.items():
        require(_is_array(value), f"The {player}'s term {name} must return a number, not {_kind(value)}.")
        require(jnp.shape(value) == (), f"The {player}'s term {name} has shape {jnp.shape(value)}. Take its mean.")
    return {name: jnp.asarray(value, float) for name, value in values.items()}


def check_same_types(owner: str, old: Tree, new: Tree) -> None:
    old, new = (jax.tree.map(lambda x: f"{jax.typeof(x).dtype}{list(jnp.shape(x))}", tree) for tree in (old, new))
    require(old == new, f"{owner} turns its state from {old} into {new}. Keep one type.")


def _is_array(value: Any) -> bool:
    return isinstance(value, int | float) or hasattr(value, "dtype")


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _kind(value: Any) -> str:
    return "None" if value is None else f"a {type(value).__name__}"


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
    """Finds the numbers and arrays in an object, in its containers and in the user's objects that it holds."""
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
