"""`init` and the one `train_step`. Both are pure and uncompiled."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxgan.config.settings import at_step, build, has_schedule
from jaxgan.errors import require
from jaxgan.game import checks
from jaxgan.game.apply import initialize
from jaxgan.game.forward_pass import Pass, from_latent, no_latent, run_whole_generator
from jaxgan.game.framing import framed
from jaxgan.game.game import Game, Player
from jaxgan.game.objective import Inputs, Outcome, Update, objective
from jaxgan.game.optimizers import corrected_for_lazy_terms, learning_rate
from jaxgan.game.phases import PLAYERS, Phase
from jaxgan.game.pool import empty_pool, exchanged
from jaxgan.game.state import Batch, PlayerState, State, Tree, Weights
from jaxgan.shard import Shard, fold_in, is_float

Metrics = dict[str, Array]


def train_step(
    game: Game,
    phases: Sequence[Phase],
    state: State,
    batches: Sequence[Batch],
    *,
    axis: str | None = None,
    ends_step: bool = True,
    run_gradient: Callable[[Callable[[], Any]], Any] = operator.call,
) -> tuple[State, Metrics]:
    """Takes one step of training: in each phase, a gradient and an optimiser update for each of its players.

    Args:
        game, phases: static under `jax.jit`. `game.updates(steps_done)` gives a step's phases.
        batches: one for each phase that is `fresh`.
        axis: the name of pmap's axis. The batches are then this device's part of the global ones.
        ends_step: False where a long step is spread over several calls, for all but the last.
        run_gradient: runs the function that computes a gradient. A back end can tune that computation here.

    Returns:
        The new state, and scalars such as "generator/loss", each from the latest update that has it.
    """
    checks.check_step(phases, batches)
    shard, unused_batches = Shard(axis), iter(batches)
    batch_size = len(batches[0].real) * shard.devices
    unbuilt = at_step(game, state.step, batch_size)  # each schedule is its present value
    game = build(unbuilt)  # and each Call is made
    values: dict[str, Metrics] = {name: {} for name in PLAYERS}
    metrics: Metrics = {}
    for phase in phases:
        key = fold_in(jax.random.key(state.seed), "train", state.step, state.phase)
        if phase.fresh:
            inputs = draw_inputs(game, next(unused_batches), key, shard)
        checks.check_batch_norm(state, phase, len(inputs.z) * shard.devices / game.microbatches)
        changes: dict[str, Any] = {}
        if state.pool and phase.discriminator and inputs.pooled is None:
            compared, _ = Update("discriminator", game, phase, state, inputs, key, shard).forward()
            changes["pool"], pooled = exchanged(state.pool, compared, key, shard)
            inputs = inputs._replace(pooled=pooled)
        for name in phase.players:
            update = Update(name, game, phase, state, inputs, key, shard)
            gradient, outcome = shard.average(run_gradient(partial(_gradient, update)))
            changes[name], logged = _apply_optimizer(update, getattr(unbuilt, name).optimizer, gradient, outcome)
            values[name] |= outcome.values
            logged |= values[name] | {"loss": getattr(game, name).loss(values[name])}
            metrics |= {f"{name}/{label}": value for label, value in logged.items()}
            if game.adaptive and outcome.r_t is not None:
                changes["augment_probability"] = game.adaptive.update(game.probability(state), outcome.r_t, batch_size)
                metrics["augment/sureness"] = outcome.r_t
        state = state._replace(phase=state.phase + 1, **changes)
    if game.augment is not None:
        metrics["augment/probability"] = game.probability(state)
    return _end_step(game, state) if ends_step else state, metrics


def draw_inputs(game: Game, batch: Batch, key: Array, shard: Shard) -> Inputs:
    """Draws the latents, and any crops and flips of the images."""
    z = jax.vmap(game.latent or no_latent)(shard.keys(fold_in(key, "z"), len(batch.real)))
    return Inputs(framed(game, batch, key, shard), z, fold_in(key, "noise"))


def _gradient(update: Update) -> tuple[Tree, Outcome]:
    """Differentiates the objective, averaging over this device's microbatches."""
    params, count, inputs = getattr(update.state, update.player).params, update.game.microbatches, update.inputs
    gradient = jax.grad(objective, has_aux=True)
    if count == 1:
        return gradient(params, update)
    require(len(inputs.z) % count == 0, f"A device's {len(inputs.z)} examples do not divide into {count} microbatches.")

    def add(total: Tree, index: Array) -> tuple[Tree, Outcome]:
        batch, z = jax.tree.map(lambda x: x.reshape(-1, count, *x.shape[1:])[:, index], inputs[:2])
        part = update._replace(inputs=Inputs(batch, z, inputs.key), shard=Shard(update.shard.axis, count, index))
        found, outcome = gradient(params, part)
        return optax.tree.add_scale(total, 1 / count, found), outcome

    # A loop: unrolled, XLA would hold every microbatch's activations at once.
    total, outcomes = lax.scan(add, optax.tree.zeros_like(params), jnp.arange(count))
    return total, jax.tree.map(lambda x: x.mean(axis=0) if is_float(x) else x[0], outcomes)


def _apply_optimizer(update: Update, optimizer: Any, gradient: Tree, outcome: Outcome) -> tuple[PlayerState, Metrics]:
    """Applies a gradient. `optimizer` is as the experiment gives it, so that its arguments can still be read."""
    name = update.player
    before = getattr(update.state, name)
    if lazy_share := update.phase.lazy_shares[PLAYERS.index(name)]:
        optimizer = corrected_for_lazy_terms(optimizer, before.optimizer, 1 / (1 + lazy_share))
    deltas, optimizer_state = build(optimizer).update(gradient, before.optimizer, before.params)
    params = getattr(update.game, name).clipped(optax.apply_updates(before.params, deltas))
    # Flattened, or XLA would store the squares in order to share them with Adam.
    metrics = {"gradient_norm": optax.tree.norm(jax.tree.map(jnp.ravel, gradient))}
    if (rate := learning_rate(optimizer, before.optimizer, optimizer_state)) is not None:
        metrics["learning_rate"] = jnp.asarray(rate, float).mean()
    return PlayerState(params, outcome.stats, optimizer_state, outcome.terms), metrics


def _end_step(game: Game, state: State) -> State:
    """Counts the step, and moves the generator's average."""
    step, ema, weight = state.step + 1, state.ema, state.ema_weight
    if game.ema is not None:
        if weight is not None:
            weight += (1 - game.ema) * (1 - weight)
        # Debiased as in Adam, so that a short run's average holds nothing of the random start.
        total = 1 - game.ema**step if weight is None else weight
        ema = optax.incremental_update(state.generator.params, ema, (1 - game.ema) / total)
    return state._replace(step=step, phase=jnp.zeros_like(state.phase), ema=ema, ema_weight=weight)


def init(game: Game, batch: Batch, seed: int | Array = 0, mean: Array | None = None) -> State:
    """Returns the state before the first step.

    Only the shapes of `batch` matter, unless a network has a method `adapt(params, mean)`. That gets the data's
    mean example, which by default is the batch's.
    """
    checks.check_game(game)
    checks.check_batch(batch)
    return initial_state(game, batch, seed, mean)


def initial_state(unbuilt: Game, batch: Batch, seed: int | Array, mean: Array | None) -> State:
    """`init` without the checks that a stored run need not pass."""
    game, key = build(unbuilt, jnp.int32(0), len(batch.real)), fold_in(jax.random.key(jnp.uint32(seed)), "init")
    mean = jnp.mean(batch.real, axis=0) if mean is None else mean
    compared, weights = initial_generator(game, batch, key)
    generator = _initial_player(game.generator, weights, mean)
    discriminator = _initial_player(game.discriminator, initial_discriminator(game, compared, key), mean)
    state = State(
        seed=jnp.uint32(seed),
        step=jnp.int32(0),
        phase=jnp.int32(0),
        generator=generator,
        discriminator=discriminator,
        ema=None if game.ema is None else generator.params,
        augment_probability=jnp.zeros(()) if game.adaptive else None,
        ema_weight=jnp.zeros(()) if has_schedule(unbuilt.ema) else None,
        pool=empty_pool(game.pool, compared) if game.pool else None,
    )
    checks.check_schedules_are_live(unbuilt, state)
    # Copies with definite types: a buffer can be donated only once, and a restored state has no weak types.
    return jax.tree.map(lambda x: jnp.array(x, jax.typeof(x).dtype), state)


def initial_generator(game: Game, batch: Batch, key: Array) -> tuple[Pass, Weights]:
    """Returns a forward pass, and the generator's first weights."""
    network, latent, forward = build((game.generator.network, game.latent, game.forward), jnp.int32(0), len(batch.real))
    z = jax.vmap(latent or no_latent)(Shard().keys(key, len(batch.real)))
    require(
        z.size or batch.labels is not None or forward is not from_latent,
        "The generator has no input. Give the experiment a latent, such as Normal(64), or set conditional=True.",
    )
    if game.crop:
        batch = framed(game, batch, key, Shard())
    method = partial(run_whole_generator, forward)
    compared, weights = initialize(network, fold_in(key, "generator"), batch, z, method=method)
    checks.check_pass(compared)
    return compared, weights


def initial_discriminator(game: Game, compared: Pass, key: Array) -> Weights:
    network = build(game.discriminator.network, jnp.int32(0), len(compared.real))
    return initialize(network, fold_in(key, "discriminator"), compared.real, compared.real_labels)[1]


def _initial_player(player: Player, weights: Weights, mean: Array) -> PlayerState:
    optimizer: Any = player.optimizer
    require(
        hasattr(optimizer, "update"),
        "An optimizer is an optax transformation, best given as Call(optax.adam, learning_rate=1e-4).",
    )
    params = player.network.adapt(weights.params, mean) if hasattr(player.network, "adapt") else weights.params
    terms = {name: term.init() for name, term in player.logged.items() if hasattr(term, "init")}
    return PlayerState(params, weights.stats, optimizer.init(params), terms)
