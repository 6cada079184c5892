"""What a game is made of, and the state that training carries."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxgan.config.schedules import Scalar, known_values
from jaxgan.config.settings import Call
from jaxgan.errors import InputError, require
from jaxgan.game.adaptive import Adaptive
from jaxgan.game.phases import ADVERSARIAL, Alternating, Phase

Tree = Any
SIGNATURES = {"generator": ("z", "labels", "shape", "train"), "discriminator": ("x", "labels", "train")}


@dataclass(frozen=True)
class Player:
    """A network, how it learns, and what it minimises besides its side of the adversarial loss."""

    network: nn.Module
    optimizer: Call | optax.GradientTransformation
    terms: dict[str, Callable[..., Any]] = field(default_factory=dict)
    clip: Scalar | None = None  # every parameter is clipped to this bound after each update
    diagnostics: dict[str, Callable[..., Any]] = field(default_factory=dict)  # like terms, but only logged

    def __post_init__(self) -> None:
        for clip in known_values(self.clip):
            require(clip > 0, f"clip must be above 0, or None, not {clip}.")
        require(isinstance(self.terms, dict), 'terms is a dict, such as {"penalty": GradientPenalty()}.')
        require(isinstance(self.diagnostics, dict), 'diagnostics is a dict, such as {"accuracy": accuracy}.')
        for name in (ADVERSARIAL, "loss", "gradient_norm"):
            require(name not in self.logged, f"A term cannot be named {name}, which is in use. Rename it.")
        for name, term in self.logged.items():
            require(name not in self.terms or name not in self.diagnostics, f"{name} is a term and a diagnostic.")
            require(not isinstance(term, type), f"The term {name} is a class. Make an instance of it, with ().")
            if hasattr(term, "init"):
                _check_takes(f"The term {name}'s init", term.init)
                _check_takes(f"The term {name}, which has an init,", term, "record", "state")
            else:
                _check_takes(f"The term {name}", term, "record")

    @property
    def logged(self) -> dict[str, Callable[..., Any]]:
        return self.terms | self.diagnostics

    def loss(self, values: dict[str, Array]) -> Array:
        return jnp.asarray(sum(value for name, value in values.items() if name not in self.diagnostics), float)

    def clipped(self, params: Tree) -> Tree:
        bound = self.clip
        return params if bound is None else jax.tree.map(lambda p: p.clip(-bound, bound), params)


# Compared by identity, so that a game can be a static argument of `jax.jit`.
@dataclass(frozen=True, eq=False, kw_only=True)
class Game:
    """Everything that one step of training depends on."""

    generator: Player
    discriminator: Player
    loss: Callable[[Array, Array], Any]  # (real logits, fake logits) -> (G's loss, D's loss)
    latent: Callable[[Array], Array]  # key -> one latent
    updates: Callable[[int], Sequence[Phase]] = field(default=Alternating())  # steps done -> phases
    ema: Scalar | None = None  # the decay, for each step, of an average of the generator's parameters
    precision: Literal["float32", "bfloat16"] = "float32"  # of the layers' arithmetic; the state is always float32
    microbatches: int = 1  # each gradient is accumulated over so many parts of the batch
    flip: bool = False  # mirrors half of the reals, so the generator learns mirrored ones too
    augment: Callable[[Array, Array, Array], Array] | None = None  # (key, example, probability) -> what D sees
    augment_probability: Scalar | Adaptive = 1.0

    def __post_init__(self) -> None:
        require(self.precision in ("float32", "bfloat16"), f"precision is float32 or bfloat16, not {self.precision}.")
        for ema in known_values(self.ema):
            require(0 <= ema < 1, f"ema must be from 0 to under 1, or None, not {ema}.")
        for probability in known_values(self.augment_probability):
            require(0 <= probability <= 1, f"augment_probability must be from 0 to 1, not {probability}.")
        require(self.microbatches > 0, f"microbatches must be at least 1, not {self.microbatches}.")
        for name, arguments in SIGNATURES.items():
            player = getattr(self, name)
            require(isinstance(player, Player), f"{name} is a Player(network, optimizer).")
            if isinstance(player.network, nn.Module):
                _check_takes(f"The {name}'s network", player.network, *arguments)
        if self.augment is not None:
            _check_takes("augment", self.augment, "key", "example", "probability")
        _check_takes("loss", self.loss, "real", "fake")
        _check_takes("latent", self.latent, "key")
        _check_takes("updates", self.updates, "step")

    @property
    def adaptive(self) -> Adaptive | None:
        return self.augment_probability if self.augment and isinstance(self.augment_probability, Adaptive) else None

    def augmented(self, key: Array, example: Array, probability: Array) -> Array:
        """What the discriminator sees in place of one example."""
        return example if self.augment is None else self.augment(key, example, probability)


def _check_takes(name: str, function: Any, *arguments: str) -> None:
    if isinstance(function, Call):
        return  # the game is checked again once it is built
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        raise InputError(f"{name} must be a function of ({', '.join(arguments)}).") from None


class Batch(NamedTuple):
    """Real examples in the networks' range, and their condition if there is one: one-hot, for classes."""

    real: Array
    labels: Array | None = None


class PlayerState(NamedTuple):
    params: Tree
    stats: Tree  # the network's other collections, such as batch statistics
    optimizer: optax.OptState
    terms: dict[str, Tree]  # of the terms that have a state


class State(NamedTuple):
    """All that changes in training. It has no device axis, and holds a seed rather than a running key."""

    seed: Array
    step: Array  # steps done
    phase: Array  # phases done of the step under way
    generator: PlayerState
    discriminator: PlayerState
    ema: Tree | None
    augment_probability: Array | None = None  # where it adapts
    ema_weight: Array | None = None  # where `ema` is a schedule: 1 minus the product of the decays so far
