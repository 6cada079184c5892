"""`init` and the one `train_step`. Both are pure and uncompiled."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jaxgan.errors import require
from jaxgan.game.objective import Inputs, objective
from jaxgan.game.phases import PLAYERS, Phase
from jaxgan.game.players import Batch, Game, Player, PlayerState, State, Tree
from jaxgan.game.shard import Shard, derive
from jaxgan.settings import build

Metrics = dict[str, Array]


def init(game: Game, batch: Batch, seed: int | Array = 0, mean: Array | None = None) -> State:
    """The state before the first step.

    Only the shapes of `batch` matter, unless a network has a method `adapt(params, mean)`. That gets the data's
    mean example, which by default is the batch's.
    """
    game = build(game)
    key = derive(jax.random.key(jnp.uint32(seed)), "init")
    z = jax.vmap(game.latent)(Shard().keys(key, len(batch.real)))
    mean = jnp.mean(batch.real, axis=0) if mean is None else mean
    generator = _init_player(game.generator, derive(key, "generator"), mean, z, batch.labels, batch.real.shape[1:])
    discriminator = _init_player(game.discriminator, derive(key, "discriminator"), mean, *batch)
    ema = None if game.ema is None else generator.params
    state = State(jnp.uint32(seed), jnp.int32(0), jnp.int32(0), generator, discriminator, ema)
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
    game, shard = build(game), Shard(axis)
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
        key = derive(jax.random.key(state.seed), "train", state.step, state.phase)
        if phase.fresh:
            batch = next(unused)
            z = jax.vmap(game.latent)(shard.keys(derive(key, "z"), len(batch.real)))
            inputs = Inputs(batch, z, derive(key, "noise"))
        updated: dict[str, Any] = {}
        for name in phase.players:
            held = getattr(state, name)
            found = jax.grad(objective, has_aux=True)(held.params, name, game, phase, state, inputs, key, shard)
            gradient, outcome = shard.average(found)
            if jax.default_backend() == "cpu":
                # Or XLA would sum a gradient's parts anew for each of its uses: an eighth of a step of tfgan_mnist.
                gradient = lax.optimization_barrier(gradient)
            params, optimizer = _descend(getattr(game, name), held, gradient)
            updated[name] = PlayerState(params, outcome.stats, optimizer, outcome.terms)
            values[name] |= outcome.values
            metrics |= {f"{name}/{label}": value for label, value in values[name].items()}
            metrics[f"{name}/loss"] = getattr(game, name).loss(values[name])
            metrics[f"{name}/gradient_norm"] = optax.tree.norm(gradient)
        state = state._replace(phase=state.phase + 1, **updated)
    return _end_step(game, state) if ends_step else state, metrics


def _descend(player: Player, held: PlayerState, gradient: Tree) -> tuple[Tree, optax.OptState]:
    updates, optimizer = _optimizer(player).update(gradient, held.optimizer, held.params)
    return player.clipped(optax.apply_updates(held.params, updates)), optimizer


def _end_step(game: Game, state: State) -> State:
    step, ema = state.step + 1, state.ema
    if game.ema is not None:
        # Debiased as in Adam, so that a short run's average holds nothing of the random start.
        ema = optax.incremental_update(state.generator.params, ema, (1 - game.ema) / (1 - game.ema**step))
    return state._replace(step=step, phase=jnp.zeros_like(state.phase), ema=ema)


def _optimizer(player: Player) -> Any:
    require(
        hasattr(player.optimizer, "update"),
        "An optimizer is an optax transformation, best given as Call(optax.adam, learning_rate=1e-4).",
    )
    return player.optimizer
