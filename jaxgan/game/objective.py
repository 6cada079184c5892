"""What one player minimises in one update: the forward pass, the discriminator's verdict, and the terms."""

import itertools
from collections.abc import Callable
from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxgan.game import checks
from jaxgan.game.apply import BoundNetwork, Method, apply, named_method
from jaxgan.game.forward_pass import Pass, no_latent
from jaxgan.game.game import Game
from jaxgan.game.phases import ADVERSARIAL, PLAYERS, Phase
from jaxgan.game.record import Heads, Record
from jaxgan.game.state import Batch, State, Tree, Weights
from jaxgan.shard import Shard, fold_in, is_float


class Inputs(NamedTuple):
    """What a fresh phase draws, and the phases after it keep."""

    batch: Batch
    z: Array
    key: Array  # for the generator's own noise
    pooled: Tree = None  # the discriminator's (fakes, labels), once they have been through a pool


class Outcome(NamedTuple):
    """What an update yields besides the loss."""

    values: dict[str, Array]  # of each term
    stats: Tree  # the player's new statistics
    terms: dict[str, Tree]  # the terms' new states
    r_t: Array | None  # the measure of overfitting to which augmentation adapts


def objective(params: Tree, update: "Update") -> tuple[Array, Outcome]:
    """Returns the player's loss as a function of its parameters, for `jax.grad`."""
    name, game, phase, state, inputs, key, shard = update
    player, before = getattr(game, name), getattr(state, name)
    # Its networks read the state, so the parameters that are differentiated go in there.
    update = update._replace(state=state._replace(**{name: before._replace(params=params)}))

    compared, generator_stats = update.forward()
    if name == "discriminator" and inputs.pooled is not None:
        compared = compared._replace(fake=inputs.pooled[0], fake_labels=inputs.pooled[1])
    record_for, discriminator_stats = update.records(compared)
    record = record_for(key)
    # Logits are few, so the loss gets those of the global batch, and may couple them as it likes.
    logits = shard.gather(record.real_logits), shard.gather(record.fake_logits)
    loss = checks.checked_loss(game.loss, *logits)[PLAYERS.index(name)]
    parts = loss if isinstance(loss, dict) else {ADVERSARIAL: loss}

    chosen, term_states = checks.chosen_terms(game, phase, name, parts), dict(before.terms)
    values = {part: value for part, value in parts.items() if ADVERSARIAL in chosen or part in chosen}
    is_adversarial_update = name == "discriminator" and bool(values)
    for label, term in player.logged.items():
        if label in chosen:
            own = record_for(fold_in(key, name, label))
            values[label], term_states = checks.checked_term(name, label, term, own, term_states)
    values = checks.as_scalars(name, values)

    stats = generator_stats if name == "generator" else discriminator_stats
    checks.check_same_types(f"The {name}'s network", before.stats, stats)
    r_t = game.adaptive.r_t(*logits) if game.adaptive and is_adversarial_update else None
    return phase.scale * player.loss(values), Outcome(values, stats, term_states, r_t)


class Update(NamedTuple):
    """One player's update: everything that its gradient depends on, and both networks as it runs them."""

    player: str  # "generator" or "discriminator"
    game: Game
    phase: Phase
    state: State
    inputs: Inputs
    key: Array
    shard: Shard

    def forward(self) -> tuple[Pass, Tree]:
        """Runs the game's forward pass. Returns it with the generator's new statistics."""
        arguments = (self.inputs.batch, self.inputs.z, self._trains("generator"))
        compared, stats = self._apply("generator", self.inputs.key, *arguments, method=self.game.forward)
        checks.check_pass(compared)
        return compared, stats

    def records(self, compared: Pass) -> tuple[Callable[[Array], Record], Tree]:
        """Runs the discriminator on both sides.

        Returns a function from a term's key to its record, and the discriminator's new statistics.
        """
        (real_heads, real_stats), (fake_heads, fake_stats) = self._discriminate_both(compared)

        def total_logits(real: Array, fake: Array) -> Any:
            sides = self._discriminate_both(compared._replace(real=real, fake=fake))
            return sum(heads["logits"].sum() for heads, _ in sides)

        # XLA shares this forward pass with the one above.
        input_gradients = cache(lambda: jax.grad(total_logits, (0, 1))(compared.real, compared.fake))

        def record_for(key: Array) -> Record:
            generator, discriminate = self._for_a_term(key)
            return Record(
                *compared,
                z=self.inputs.z,
                real_outputs=real_heads,
                fake_outputs=fake_heads,
                generator=generator,
                discriminate=discriminate,
                input_gradients=input_gradients,
                latent=self.game.latent or no_latent,
                params=getattr(self.state, self.player).params,
                step=self.state.step,
                key=key,
                shard=self.shard,
            )

        # Reals and fakes are normalised apart. Both passes start from the stored statistics, and count equally.
        return record_for, jax.tree.map(lambda a, b: (a + b) / 2 if is_float(a) else a, real_stats, fake_stats)

    def _discriminate_both(self, compared: Pass) -> list[tuple[Heads, Tree]]:
        real = compared.real, compared.real_labels, fold_in(self.key, "real")
        fake = compared.fake, compared.fake_labels, fold_in(self.key, "fake")
        if self.phase.discriminator is not True or self.phase.generator:
            return [self._discriminate(*real), self._discriminate(*fake)]
        # In the discriminator's own update, reals and fakes run under one vmap, which reads each weight once.
        xs, labels, keys = jax.tree.map(lambda *pair: jnp.stack(pair), real, fake)
        if compared.real_labels is compared.fake_labels:
            both = jax.vmap(self._discriminate, (0, None, 0))(xs, compared.real_labels, keys)
        else:
            both = jax.vmap(self._discriminate)(xs, labels, keys)
        return [jax.tree.map(itemgetter(side), both) for side in (0, 1)]

    def _discriminate(self, x: Array, labels: Tree, key: Array) -> tuple[Heads, Tree]:
        """Augments and judges. Every example reaches the discriminator by this route."""
        game = self.game
        if game.augment is not None:
            keys, probability = self.shard.keys(fold_in(key, "augment"), len(x)), game.probability(self.state)
            augment, augment_label = (
                partial(jax.vmap(method, (0, 0, None)), keys) for method in (game.augmented, game.augmented_label)
            )
            labels = jax.tree.map(lambda y: augment_label(y, probability) if checks.is_paired(y, x) else y, labels)
            x = checks.call_without_state("augment", game.augment, partial(augment, x, probability))
        output, stats = self._apply("discriminator", key, x, labels, self._trains("discriminator"))
        return checks.as_heads(output, len(x)), stats

    def _for_a_term(self, term_key: Array) -> tuple[BoundNetwork, Callable[..., Heads]]:
        """Returns the networks as a term calls them: each call draws other noise, unless it is given a key."""
        keys = (fold_in(term_key, "calls", number) for number in itertools.count())

        def method(name: str, /, *arguments: Any, key: Array | None = None, params: Tree = None, **named: Any) -> Any:
            key = next(keys) if key is None else key
            return self._apply("generator", key, *arguments, method=named_method(name, **named), params=params)[0]

        def generate(z: Array, labels: Tree = None, **options: Any) -> Array:
            shape = self.inputs.batch.real.shape[1:]
            return method("__call__", z, labels, shape, self._trains("generator"), **options)

        def discriminate(x: Array, labels: Tree = None, key: Array | None = None) -> Heads:
            return self._discriminate(x, labels, next(keys) if key is None else key)[0]

        return BoundNetwork(generate, method), discriminate

    def _apply(self, name: str, key: Array, *inputs: Any, method: Method = None, params: Tree = None) -> Any:
        player, held = getattr(self.game, name), getattr(self.state, name)
        if params is None:
            # Clipping the opponent matters before its first update, which would have clipped it.
            params = held.params if name == self.player else player.clipped(held.params)
        dtype = None if self.game.precision == "float32" else self.game.precision
        weights = Weights(params, held.stats)
        return apply(player.network, weights, *inputs, key=key, method=method, shard=self.shard, dtype=dtype)

    def _trains(self, name: str) -> bool:
        return name not in self.phase.inference
