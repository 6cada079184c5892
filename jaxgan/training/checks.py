"""Experiments that would train to the end, and not learn what they say. They are refused before the first step."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Literal

from jaxgan.config.settings import build, has_schedule
from jaxgan.data.dataset import Dataset
from jaxgan.data.folders import STRAY
from jaxgan.errors import InputError, require
from jaxgan.game.apply import forward
from jaxgan.game.checks import check_game
from jaxgan.game.objective import forward_pass, with_key
from jaxgan.game.optimizers import rate_argument, rate_schedule
from jaxgan.game.phases import PLAYERS, Phase
from jaxgan.game.players import Batch, State
from jaxgan.game.step import draw_inputs
from jaxgan.run.experiment import Experiment
from jaxgan.shard import Shard

_PROBES, _LATER = 1_000, np.geomspace(1, 2**30, 64).astype(int)
_ROUNDING = 2e-7  # of its largest value, is what float32 may leave of a rate that has reached 0


def check_settings(experiment: Experiment) -> None:
    """What can be told without the data."""
    check_game(experiment)
    check_terms_are_used(experiment)
    check_rates(experiment)


def check_terms_are_used(experiment: Experiment) -> None:
    """A term that no phase names would be ignored without a word."""
    unused = {(player, term) for player in PLAYERS for term in getattr(experiment, player).logged}
    updates = build(experiment.updates)
    for step in range(max(experiment.steps, 100_000)):  # a short trial need not reach a term that starts late
        for phase in updates(step):
            unused = {pair for pair in unused if not phase.uses(*pair)}
        if not unused:
            return
    player, term = min(unused)
    raise InputError(f"No phase of `updates` uses the {player}'s term {term}. Name it in one, or remove it.")


def check_rates(experiment: Experiment) -> None:
    """A rate that is 0 throughout freezes a player on purpose. One that runs out before the end does not."""
    last = experiment.steps - 1 - experiment.steps // 2_000  # half a cosine is next to 0 a little before its end
    steps = np.unique(np.linspace(0, last, _PROBES).round().astype(np.int32))
    for player in PLAYERS:
        _check_rate(partial(_rates, experiment, player), steps, player, experiment.steps)


def _check_rate(rates_at: Callable[[Any], np.ndarray], steps: np.ndarray, player: str, total: int) -> None:
    rates, later = np.split(rates_at(steps), [len(steps)])
    rounding = _ROUNDING * abs(rates).max()
    require(rates.min() >= -rounding, f"The {player}'s learning rate is negative: {rates.min():g}.")
    zero = later[-1] if 0 < later[-1] <= rounding else 0
    if max(rates[-1], *later) <= zero < rates.max():
        start = steps[np.flatnonzero(rates > zero)[-1]]
        end = start + bisect_left(range(start, steps[-1]), True, key=lambda step: rates_at([step])[0] <= zero)
        raise InputError(
            f"The {player}'s learning rate is 0 from step {end:,} on, so it would not learn in the rest of "
            f"steps={total}.\nGive a new run a longer schedule. It can take a finished run as its start_from."
        )


def _rates(experiment: Experiment, player: str, steps: Any) -> np.ndarray:
    """The rate at each of these steps, and then at some later ones, since a schedule may come back from 0."""
    optimizer = getattr(experiment, player).optimizer

    def rate(step: Any, count: Any) -> Any:
        # The user's own function probably hands its argument on.
        schedule = rate_schedule(optimizer, step) or rate_argument(optimizer, step)
        return schedule(count) if schedule else 1.0

    def rates(counts: Any) -> np.ndarray:
        return np.asarray(
            compiled(*(np.array([*x, *(x[-1] + _LATER)]).clip(max=2**30).astype(np.int32) for x in (steps, counts)))
        )

    compiled = jax.jit(jax.vmap(rate))
    if has_schedule(optimizer):
        return rates(steps)
    if isinstance(first := rate(0, np.int32(0)), int | float) and first == rate(0, np.int32(2**30)):
        return np.full(len(steps) + len(_LATER), first)
    # An optax schedule counts the player's updates, of which a step may have several.
    if (usual := rates(steps))[-1] > _ROUNDING * usual.max():  # it never runs out, so they need not be counted
        return usual
    updates = build(experiment.updates)
    each = (sum(player in phase.players for phase in updates(step)) for step in range(steps[-1]))
    return rates(np.fromiter(accumulate(each, initial=0), np.int32)[steps])


def check_labels_are_used(experiment: Experiment, dataset: Dataset, state: State) -> None:
    """The generator must read the labels, and something must hold it to them. The state's shapes are enough."""
    for note in dataset.notes if experiment.conditional is None else ():
        require(
            not note.endswith(STRAY), f"{dataset.name}: {note}\nMove it into one or away, or set conditional=False."
        )
    classes = len(dataset.classes)
    if not experiment.is_conditional(classes):
        return
    real = jax.ShapeDtypeStruct((experiment.batch_size, *dataset.summary.shape), jnp.float32)
    one_hot, key = jax.ShapeDtypeStruct((experiment.batch_size, classes), jnp.float32), jax.random.key(0)

    def network(player: str) -> Callable[..., Any]:
        def output(labels: Array, state: State, real: Array) -> Any:
            game, held = build(experiment, state.step), getattr(state, player)
            z = jax.vmap(game.latent)(Shard().keys(key, len(real)))
            inputs = (z, labels, real.shape[1:]) if player == "generator" else (real, labels)
            return forward(getattr(game, player).network, held.params, held.stats, *inputs, True, key=key)[0]

        return output

    def terms(labels: Array, state: State, real: Array) -> Any:
        game, values = build(experiment, state.step), []
        inputs = draw_inputs(game, Batch(real, jnp.zeros(labels.shape)), key, Shard())
        for player in PLAYERS:
            held, phase = getattr(state, player), Phase(generator=True, discriminator=True)
            record = forward_pass(held.params, player, game, phase, state, inputs, key, Shard())[0]
            record = with_key(replace(record, labels=labels), key)
            for name, term in getattr(game, player).terms.items():
                values.append(term(record, held.terms[name]) if name in held.terms else term(record))
        return values

    remedy = "Use them, as networks.with_labels does, or set conditional=False."
    require(
        _reads_first(network("generator"), one_hot, state, real),
        f"The run is conditional, and the generator ignores its labels. {remedy}",
    )
    require(
        any(_reads_first(function, one_hot, state, real) for function in (network("discriminator"), terms)),
        f"The run is conditional, and the discriminator and every term ignore the labels. {remedy}",
    )


def _reads_first(function: Callable[..., Any], *arguments: Any) -> bool:
    """Whether any output is computed from the first argument."""
    traced = jax.make_jaxpr(function)(*arguments).jaxpr
    reached = {traced.invars[0]}

    def any_reached(variables: Any) -> bool:
        return any(variable in reached for variable in variables if not isinstance(variable, Literal))

    for equation in traced.eqns:
        if any_reached(equation.invars):
            reached.update(equation.outvars)
    return any_reached(traced.outvars)
