"""`init` and the one `train_step`. Both are pure and uncompiled."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxgan.config.settings import build, has_schedule
from jaxgan.errors import require
from jaxgan.game.checks import check_batch, check_batch_norm, check_game
from jaxgan.game.objective import Inputs, Outcome, augment_probability, objective
from jaxgan.game.optimizers import corrected_for_lazy_terms, learning_rate
from jaxgan.game.phases import PLAYERS, Phase
from jaxgan.game.players import Batch, Game, Player, PlayerState, State, Tree
from jaxgan.shard import Shard, fold_in, is_float
from jaxgan.training.cpu_gradients import for_this_backend, norm

Metrics = dict[str, Array]


def init(game: Game, batch: Batch, seed: int | Array = 0, mean: Array | None = None) -> State:
    """The state before the first step.

    Only the shapes of `batch` matter, unless a network has a method `adapt(params, mean)`. That gets the data's
    mean example, which by default is the batch's.
    """
    check_game(game)
    check_batch(batch)
    return initial_state(game, batch, seed, mean)


def initial_state(game: Game, batch: Batch, seed: int | Array, mean: Array | None) -> State:
    scheduled = [name for name in PLAYERS if has_schedule(getattr(game, name).optimizer)]
    ema_weight = jnp.zeros(()) if has_schedule(game.ema) else None
    game = build(game, jnp.int32(0))
    key = fold_in(jax.random.key(jnp.uint32(seed)), "init")
    z = jax.vmap(game.latent)(Shard().keys(key, len(batch.real)))
    mean = jnp.mean(batch.real, axis=0) if mean is None else mean
    generator = _init_player(game.generator, fold_in(key, "generator"), mean, z, batch.labels, batch.real.shape[1:])
    discriminator = _init_player(game.discriminator, fold_in(key, "discriminator"), mean, *batch)
    ema = None if game.ema is None else generator.params
    probability = jnp.zeros(()) if game.adaptive else None
    state = State(jnp.uint32(seed), jnp.int32(0), jnp.int32(0), generator, discriminator, ema, probability, ema_weight)
    for name in scheduled:
        paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(getattr(state, name).optimizer)]
        require(
            "hyperparams" not in "".join(paths), "inject_hyperparams would freeze a Ramp or Schedule. Leave it out."
        )
    # Copies with definite types: a buffer can be donated only once, and a restored state has no weak types.
    return jax.tree.map(lambda x: jnp.array(x, jax.typeof(x).dtype), state)


def _init_player(player: Player, key: Array, mean: Array, *inputs: Any) -> PlayerState:
    stats = dict(player.network.init(key, *inputs, True))
    params = stats.pop("params", {})
    if hasattr(player.network, "adapt"):
        params = player.network.adapt(params, mean)
    terms = {name: term.init() for name, term in player.logged.items() if hasattr(term, "init")}
    return PlayerState(params, stats, _optimizer(player).init(params), terms)


def train_step(
    game: Game,
    phases: Sequence[Phase],
    state: State,
    batches: Sequence[Batch],
    *,
    axis: str | None = None,
    ends_step: bool = True,
) -> tuple[State, Metrics]:
    """Plays the phases in order, and returns the new state with each term's latest value.

    Args:
        game, phases: static. `game.updates(steps_done)` gives a step's phases.
        batches: one for each phase that is `fresh`.
        axis: the name of pmap's axis. The batches are then this device's part of the global ones.
        ends_step: False where a long step is spread over several calls, for all but the last.
    """
    unbuilt, game, shard = game, build(game, state.step), Shard(axis)
    require(phases and phases[0].fresh, "A step needs at least one phase, and the first must be fresh.")
    needed = sum(phase.fresh for phase in phases)
    require(
        not isinstance(batches, Batch) and len(batches) == needed,
        f"These phases take a list of {needed} batches, one for each phase that is fresh.",
    )
    unused = iter(batches)
    values: dict[str, Metrics] = {name: {} for name in PLAYERS}
    metrics: Metrics = {}
    for phase in phases:
        key = fold_in(jax.random.key(state.seed), "train", state.step, state.phase)
        if phase.fresh:
            inputs = draw_inputs(game, next(unused), key, shard)
        check_batch_norm(state, phase, len(inputs.z) * shard.devices / game.microbatches)
        updated: dict[str, Any] = {}
        for name in phase.players:
            differentiate = partial(_gradient, name, game, phase, state, inputs, key, shard)
            gradient, outcome = shard.average(for_this_backend(differentiate, state))
            player, held = getattr(game, name), getattr(state, name)
            optimizer = getattr(unbuilt, name).optimizer
            if phase.lazy_updates and name == "discriminator":
                ratio = 1 / (1 + phase.lazy_updates)
                optimizer = corrected_for_lazy_terms(optimizer, held.optimizer, state.step, ratio)
            updates, moments = build(optimizer, state.step).update(gradient, held.optimizer, held.params)
            params = player.clipped(optax.apply_updates(held.params, updates))
            updated[name] = PlayerState(params, outcome.stats, moments, outcome.terms)
            values[name] |= outcome.values
            metrics |= {f"{name}/{label}": value for label, value in values[name].items()}
            metrics[f"{name}/loss"] = player.loss(values[name])
            metrics[f"{name}/gradient_norm"] = norm(gradient)
            if (rate := learning_rate(optimizer, state.step, held.optimizer, moments)) is not None:
                metrics[f"{name}/learning_rate"] = jnp.asarray(rate, float).mean()
            if game.adaptive and outcome.sureness is not None:
                updated["augment_probability"] = game.adaptive.moved(augment_probability(game, state), outcome.sureness)
                metrics["augment/sureness"] = outcome.sureness
        state = state._replace(phase=state.phase + 1, **updated)
    if game.augment is not None:
        metrics["augment/probability"] = augment_probability(game, state)
    return _end_step(game, state) if ends_step else state, metrics


def draw_inputs(game: Game, batch: Batch, key: Array, shard: Shard) -> Inputs:
    check_batch(batch)
    count = len(batch.real)
    if game.flip:
        require(batch.real.ndim == 4, "flip takes images, and the data is vectors. Set flip=False.")
        mirrored = jax.vmap(jax.random.bernoulli)(shard.keys(fold_in(key, "flip"), count))
        batch = batch._replace(real=jnp.where(mirrored[:, None, None, None], batch.real[:, :, ::-1], batch.real))
    return Inputs(batch, jax.vmap(game.latent)(shard.keys(fold_in(key, "z"), count)), fold_in(key, "noise"))


def _gradient(
    name: str, game: Game, phase: Phase, state: State, inputs: Inputs, key: Array, shard: Shard
) -> tuple[Tree, Outcome]:
    """Averaged over this device's microbatches, as it will be over the devices."""
    params, parts, gradient = getattr(state, name).params, game.microbatches, jax.grad(objective, has_aux=True)
    if parts == 1:
        return gradient(params, name, game, phase, state, inputs, key, shard)
    require(len(inputs.z) % parts == 0, f"A device's {len(inputs.z)} examples do not divide into {parts} microbatches.")

    def add(total: Tree, part: Array) -> tuple[Tree, Outcome]:
        batch, z = jax.tree.map(lambda x: x.reshape(-1, parts, *x.shape[1:])[:, part], inputs[:2])
        own = Shard(shard.axis, parts, part)
        found, outcome = gradient(params, name, game, phase, state, Inputs(batch, z, inputs.key), key, own)
        return optax.tree.add_scale(total, 1 / parts, found), outcome

    # A loop: unrolled, XLA would hold every part's activations at once.
    total, outcomes = lax.scan(add, optax.tree.zeros_like(params), jnp.arange(parts))
    return total, jax.tree.map(lambda x: x.mean(axis=0) if is_float(x) else x[0], outcomes)


def _end_step(game: Game, state: State) -> State:
    step, ema, weight = state.step + 1, state.ema, state.ema_weight
    if game.ema is not None:
        if weight is not None:
            weight += (1 - game.ema) * (1 - weight)
        # Debiased as in Adam, so that a short run's average holds nothing of the random start.
        total = 1 - game.ema**step if weight is None else weight
        ema = optax.incremental_update(state.generator.params, ema, (1 - game.ema) / total)
    return state._replace(step=step, phase=jnp.zeros_like(state.phase), ema=ema, ema_weight=weight)


def _optimizer(player: Player) -> Any:
    require(
        hasattr(player.optimizer, "update"),
        "An optimizer is an optax transformation, best given as Call(optax.adam, learning_rate=1e-4).",
    )
    return player.optimizer
