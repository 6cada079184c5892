"""Experiments that would train to the end, and not learn what they say. They are refused before the first step."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate, chain
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import FlaxError
from jax import Array
from jax.extend.core import Literal

from jaxgan.config.settings import at_step, build, has_schedule
from jaxgan.data.dataset import Dataset, Summary
from jaxgan.data.folders import STRAY
from jaxgan.errors import InputError, require
from jaxgan.game.apply import apply
from jaxgan.game.auxiliary import Classification
from jaxgan.game.checks import check_game, has_batch_norm
from jaxgan.game.forward_pass import from_latent
from jaxgan.game.objective import Update, objective
from jaxgan.game.optimizers import rate_argument, rate_schedule
from jaxgan.game.phases import PLAYERS, Phase
from jaxgan.game.reconstruction import Reconstruction
from jaxgan.game.state import Batch, State
from jaxgan.game.step import draw_inputs
from jaxgan.run.checkpoints import flatten_paths
from jaxgan.run.experiment import Experiment
from jaxgan.sampling.inference import Inference
from jaxgan.shard import Shard
from jaxgan.system.console import warn

_PROBES, _LATER = 1_000, np.geomspace(1, 2**30, 64).astype(int)
_ROUNDING = 2e-7  # of its largest value, is what float32 may leave of a rate that has reached 0


def check_settings(experiment: Experiment) -> None:
    """Runs the checks that need no data."""
    check_game(experiment)
    build((experiment.generator.network, experiment.latent, experiment.pixels))  # sampling has no step for a schedule
    check_terms_are_used(experiment)
    mention_late_players(experiment)
    check_rates(experiment)


def check_terms_are_used(experiment: Experiment) -> None:
    """Refuses a term that no phase names, which would be ignored without a word."""
    unused = {(player, term) for player in PLAYERS for term in getattr(experiment, player).logged}
    updates = build(experiment.updates)
    # A short trial need not reach a term that starts late.
    for step in chain(range(100_000), _LATER.tolist(), range(100_000, experiment.steps)):
        for phase in updates(step):
            unused = {pair for pair in unused if not phase.uses(*pair)}
        if not unused:
            return
    player, term = min(unused)
    raise InputError(f"No phase of `updates` uses the {player}'s term {term}. Name it in one, or remove it.")


def mention_late_players(experiment: Experiment) -> None:
    """Warns of a run that ends within a first stage, in which one player trains alone."""
    updates = build(experiment.updates)

    def trains(player: str, steps: Iterable[int]) -> bool:
        return any(player in phase.players for step in steps for phase in updates(step))

    for player in PLAYERS:
        if not trains(player, reversed(range(experiment.steps))) and trains(player, _LATER.tolist()):
            warn(
                f"The run ends at steps={experiment.steps}, before updates={experiment.updates} first trains the "
                f"{player}. For that, raise steps, or shorten the first stage."
            )


def check_rates(experiment: Experiment) -> None:
    """Refuses a rate that runs out before the end. One that is 0 throughout freezes a player on purpose."""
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
    """Returns the rate at each of these steps, and then at some later ones, since a schedule may come back from 0."""
    optimizer = getattr(experiment, player).optimizer

    def rate(step: Any, count: Any) -> Any:
        # The user's own function probably hands its argument on.
        present = at_step(optimizer, step, experiment.batch_size)
        schedule = rate_schedule(present) or rate_argument(present)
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


def check_traced(experiment: Experiment, dataset: Dataset, inference: Inference, state: State, is_new: bool) -> None:
    """Runs the checks that trace the networks. The state's shapes are enough."""
    try:
        inference.check()
    except (FlaxError, InputError) as error:
        require(
            not (experiment.crop and any(isinstance(x, FlaxError) for x in (error, error.__cause__))),
            f"With crop={experiment.crop}, the generator has other weights than for the whole images that it samples.\n"
            "Use one that takes any size, or set crop=None.",
        )
        raise
    if experiment.microbatches > 1 and has_batch_norm([state.generator, state.discriminator]):
        size = experiment.batch_size // experiment.microbatches
        warn(f"Batch normalisation sees one microbatch at a time, of {size} examples.")
    if is_new:
        check_labels_are_used(experiment, dataset, state)
    if is_new and experiment.forward is not from_latent:
        check_everything_is_trained(experiment, dataset.summary, state)


def check_everything_is_trained(experiment: Experiment, data: Summary, state: State) -> None:
    """Refuses parameters of the generator that no loss reaches, and a term that its player's parameters do not."""

    def values(player: str, params: Any, state: State) -> dict[str, Array]:
        found = objective(params, _update(experiment, player, state, experiment.blank_batch(data)))[1].values
        return {name: x for name, x in found.items() if name not in getattr(experiment, player).diagnostics}

    for player in PLAYERS:
        params = getattr(state, player).params
        sources = _sources(partial(values, player), params, state)
        for name in getattr(experiment, player).terms:
            require(
                sources[name],
                f"The {player}'s term {name} does not depend on the {player}'s parameters, so it would train nothing. "
                "Give it to the other player, or list it in diagnostics.",
            )
        unreached = flatten_paths(params).keys() - set().union(*sources.values())
        require(
            player == "discriminator" or not unreached,
            f"Neither the generator's loss nor any of its terms depends on {'.'.join(min(unreached, default=()))}, so "
            "it would never learn.\nMost losses give the generator nothing from the real side. Add a term, or use a "
            "loss on both sides.",
        )


def check_labels_are_used(experiment: Experiment, dataset: Dataset, state: State) -> None:
    """The generator must read the labels, and something must hold it to them."""
    for note in dataset.notes if experiment.conditional is None else ():
        require(
            not note.endswith(STRAY), f"{dataset.name}: {note}\nMove it into one or away, or set conditional=False."
        )
    if not experiment.is_conditional(dataset.summary):
        return
    for player in PLAYERS:
        for name, term in getattr(experiment, player).terms.items():
            if isinstance(term, Classification) and not dataset.classes:
                require(
                    term.attributes and dataset.labels.ndim == 2 and np.isin(dataset.labels, (-1, 0, 1)).all(),
                    f"The {player}'s term {name} takes classes, and each label is {dataset.summary.condition}. "
                    "With attributes=True it also takes rows in which 1 is a yes, and 0 or -1 is a no.",
                )
            require(
                dataset.paired or not isinstance(term, Reconstruction),
                f"The {player}'s term {name} holds each fake to its own target, and the data has no pairs.",
            )
    blank = jax.eval_shape(lambda: experiment.blank_batch(dataset.summary))

    def samples(labels: Array, state: State, real: Array) -> Any:
        update = _update(experiment, "generator", state, Batch(real))
        inputs = update.inputs.z, labels, real.shape[1:], True
        return apply(update.game.generator.network, state.generator.weights, *inputs, key=update.key)[0]

    def verdicts(labels: Array, state: State, real: Array) -> Any:
        found = []
        for player in PLAYERS:
            held, update = getattr(state, player), _update(experiment, player, state, Batch(real, labels))
            compared, _ = update.forward()
            # Labels that reach the discriminator only inside the fakes hold the generator to nothing.
            record = update.records(compared._replace(fake=jnp.zeros(compared.fake.shape)))[0](update.key)
            found += [record.real_outputs, record.fake_outputs]
            for name, term in getattr(update.game, player).terms.items():
                found.append(term(record, held.terms[name]) if name in held.terms else term(record))
        return found

    remedy = "Use them, as networks.with_labels does, or set conditional=False."
    require(
        any(jax.tree.leaves(_sources(samples, blank.labels, state, blank.real))),
        f"The run is conditional, and the generator ignores its labels. {remedy}",
    )
    # In a paired task, a term that compares each fake with its own real holds the generator to its condition.
    has_pairs = dataset.summary.condition and experiment.generator.terms
    require(
        has_pairs or any(jax.tree.leaves(_sources(verdicts, blank.labels, state, blank.real))),
        f"The run is conditional, and the discriminator and every term ignore the labels. {remedy}",
    )


def _update(experiment: Experiment, player: str, state: State, batch: Batch) -> Update:
    """Returns an update to trace, in a phase that uses every term."""
    game, key = build(experiment, state.step, experiment.batch_size), jax.random.key(0)
    phase = Phase(generator=True, discriminator=True)
    return Update(player, game, phase, state, draw_inputs(game, batch, key, Shard()), key, Shard())


def _sources(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Returns, in place of each output, the set of paths in `tree` that it is computed from."""
    traced, outputs = jax.make_jaxpr(function, return_shape=True)(tree, *others)
    sources = {variable: {path} for variable, path in zip(traced.jaxpr.invars, flatten_paths(tree), strict=False)}

    def of(variable: Any) -> set[tuple[str, ...]]:
        return set() if isinstance(variable, Literal) else sources.get(variable, set())

    for equation in traced.jaxpr.eqns:
        sources |= dict.fromkeys(equation.outvars, set().union(*map(of, equation.invars)))
    return jax.tree.unflatten(jax.tree.structure(outputs), map(of, traced.jaxpr.outvars))
