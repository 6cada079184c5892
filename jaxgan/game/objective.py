"""What one player minimises in one phase: the forward pass, and the terms that read its record."""

import dataclasses
import itertools
from collections.abc import Callable
from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxgan.errors import require, suggest
from jaxgan.game.apply import forward
from jaxgan.game.checks import call_without_state
from jaxgan.game.phases import ADVERSARIAL, PLAYERS, Phase
from jaxgan.game.players import Batch, Game, State, Tree
from jaxgan.game.terms import Outputs, Record
from jaxgan.shard import Shard, fold_in, is_float


class Inputs(NamedTuple):
    batch: Batch
    z: Array
    key: Array  # for the generator's own noise, which lasts as long as z does


class Outcome(NamedTuple):
    values: dict[str, Array]  # of each term
    stats: Tree
    terms: dict[str, Tree]  # their new states
    sureness: Array | None  # of the discriminator, where augmentation adapts to it


def objective(
    params: Tree, name: str, game: Game, phase: Phase, state: State, inputs: Inputs, key: Array, shard: Shard
) -> tuple[Array, Outcome]:
    """The loss of the player called `name`, as a function of its `params`."""
    record, stats = forward_pass(params, name, game, phase, state, inputs, key, shard)
    player = getattr(game, name)
    terms, states = player.logged, dict(getattr(state, name).terms)

    values = _adversarial(game, name, record)
    for part in values:
        require(part not in terms, f"The {name}'s term {part} has the name of a part of the loss. Rename it.")
    known = list(dict.fromkeys([ADVERSARIAL, *values, *terms]))
    chosen = getattr(phase, name)
    for label in phase.without:
        every = [*known, *game.generator.logged, *game.discriminator.logged]
        require(label in every, f"A phase leaves out {label}, which is no term. {suggest(label, terms)}")
    chosen = [label for label in known if label not in phase.without] if chosen is True else chosen
    for label in chosen:
        require(label in known, f"A phase names {label}, which is no term of the {name}. {suggest(label, known)}")
    values = {part: value for part, value in values.items() if ADVERSARIAL in chosen or part in chosen}

    for label in filter(chosen.__contains__, terms):
        owner, own = f"The {name}'s term {label}", with_key(record, fold_in(key, name, label))
        arguments = (own, states[label]) if label in states else (own,)
        values[label] = call_without_state(owner, terms[label], partial(terms[label], *arguments))
        if label in states:
            require(_is_pair(values[label]), f"{owner} has an init, so it must return a pair: (value, state).")
            values[label], new = values[label]
            states[label] = _like(states[label], new, owner)
    for label, value in values.items():
        require(_is_array(value), f"The {name}'s term {label} must return a number, not {_kind(value)}.")
        require(jnp.shape(value) == (), f"The {name}'s term {label} has shape {jnp.shape(value)}. Take its mean.")
    values = {label: jnp.asarray(value, float) for label, value in values.items()}
    new_stats = _like(getattr(state, name).stats, stats[name], f"The {name}'s network")
    is_judging = name == "discriminator" and any(label not in terms for label in values)
    sureness = game.adaptive.sureness(*_all_logits(record)) if game.adaptive and is_judging else None
    return phase.scale * player.loss(values), Outcome(values, new_stats, states, sureness)


def with_key(record: Record, key: Array) -> Record:
    """The record as one term gets it: each of its calls of a network draws other noise, unless it gives a key."""
    keys = (fold_in(key, "calls", number) for number in itertools.count())

    def keyed(network: Callable[..., Any]) -> Callable[..., Any]:
        return lambda x, labels, key=None: network(x, labels, next(keys) if key is None else key)

    networks = {"generate": keyed(record.generate), "discriminate": keyed(record.discriminate)}
    return dataclasses.replace(record, key=key, **networks)  # type: ignore[arg-type]


def augment_probability(game: Game, state: State) -> Array:
    return jnp.asarray(state.augment_probability if game.adaptive else game.augment_probability, float)


def forward_pass(
    params: Tree, name: str, game: Game, phase: Phase, state: State, inputs: Inputs, key: Array, shard: Shard
) -> tuple[Record, dict[str, Tree]]:
    """The forward pass, and each network's statistics after it."""
    real, labels = inputs.batch
    dtype = None if game.precision == "float32" else game.precision

    def run(who: str, key: Array, *arguments: Any) -> tuple[Any, Tree]:
        player, held = getattr(game, who), getattr(state, who)
        # Clipping the opponent here matters once: before its first update, which would have clipped it.
        weights = params if who == name else player.clipped(held.params)
        train = who not in phase.inference
        return forward(player.network, weights, held.stats, *arguments, train, key=key, shard=shard, dtype=dtype)

    def generate(z: Array, key: Array, labels: Array | None) -> tuple[Array, Tree]:
        return run("generator", key, z, labels, real.shape[1:])

    def discriminate(x: Array, key: Array, labels: Array | None) -> tuple[Outputs, Tree]:
        if game.augment is not None:
            keys = shard.keys(fold_in(key, "augment"), len(x))
            augment = partial(jax.vmap(game.augmented, (0, 0, None)), keys, x, augment_probability(game, state))
            x = call_without_state("augment", game.augment, augment)
        output, stats = run("discriminator", key, x, labels)
        return heads(output, len(x)), stats

    def judge(real: Array, fake: Array) -> list[tuple[Outputs, Tree]]:
        sides = [(real, fold_in(key, "real")), (fake, fold_in(key, "fake"))]
        if phase.discriminator is not True or phase.generator:
            return [discriminate(x, key, labels) for x, key in sides]
        # Both passes are needed, forward and back, so one product can serve them and read each weight once.
        xs, keys = jax.tree.map(lambda *pair: jnp.stack(pair), *sides)
        both = jax.vmap(discriminate, (0, 0, None))(xs, keys, labels)
        return [jax.tree.map(itemgetter(side), both) for side in (0, 1)]

    @cache
    def slopes() -> tuple[Array, Array]:  # XLA shares the forward pass with the main one
        return jax.grad(lambda *xs: sum(outputs["logits"].sum() for outputs, _ in judge(*xs)), (0, 1))(real, fake)

    fake, generator_stats = generate(inputs.z, inputs.key, labels)
    require(_is_array(fake), f"The generator must return one array of examples, not {_kind(fake)}.")
    require(
        fake.shape == real.shape,
        f"The generator makes examples of shape {fake.shape[1:]}, and the data's are {real.shape[1:]}.",
    )
    (real_outputs, real_stats), (fake_outputs, fake_stats) = judge(real, fake)
    # Reals and fakes are normalised apart. Both passes start from the stored statistics, and count equally.
    discriminator_stats = jax.tree.map(lambda a, b: (a + b) / 2 if is_float(a) else a, real_stats, fake_stats)
    record = Record(
        real=real,
        fake=fake,
        z=inputs.z,
        labels=labels,
        real_outputs=real_outputs,
        fake_outputs=fake_outputs,
        generate=lambda z, labels, key: generate(z, key, labels)[0],
        discriminate=lambda x, labels, key: discriminate(x, key, labels)[0],
        slopes=slopes,
        latent=game.latent,
        params=params,
        step=state.step,
        key=key,
        shard=shard,
    )
    return record, {"generator": generator_stats, "discriminator": discriminator_stats}


def heads(output: Array | Outputs, count: int) -> Outputs:
    outputs = output if isinstance(output, dict) else {"logits": output}
    shape = getattr(outputs.get("logits"), "shape", ())
    require(
        shape[:1] == (count,),
        'The discriminator must return a logit for each example, or a dict with those under "logits".',
    )
    # A column of logits would broadcast against a row of anything else, without a word.
    return outputs | {"logits": outputs["logits"][:, 0]} if shape == (count, 1) else outputs


def _all_logits(record: Record) -> tuple[Array, Array]:
    """They are few, so the loss gets those of the global batch or microbatch, and may couple them as it likes."""
    return record.shard.gather(record.real_logits), record.shard.gather(record.fake_logits)


def _adversarial(game: Game, name: str, record: Record) -> dict[str, Array]:
    losses = call_without_state("loss", game.loss, partial(game.loss, *_all_logits(record)))
    require(_is_pair(losses), "loss must return a pair: the generator's loss and the discriminator's.")
    loss = losses[PLAYERS.index(name)]
    return loss if isinstance(loss, dict) else {ADVERSARIAL: loss}


def _is_array(value: Any) -> bool:
    return isinstance(value, int | float) or hasattr(value, "dtype")


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


def _kind(value: Any) -> str:
    return "None" if value is None else f"a {type(value).__name__}"


def _like(old: Tree, new: Tree, owner: str) -> Tree:
    def types(tree: Tree) -> Tree:
        return jax.tree.map(lambda x: f"{jax.typeof(x).dtype}{list(jnp.shape(x))}", tree)

    require(types(old) == types(new), f"{owner} turns its state from {types(old)} into {types(new)}. Keep one type.")
    return new
