"""What a game is made of: two players, a forward pass, a loss and an order of updates."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxgan.config.schedules import Scalar, known_values
from jaxgan.config.settings import Call
from jaxgan.errors import InputError, check_integer, require
from jaxgan.game.adaptive import Adaptive
from jaxgan.game.forward_pass import Forward, from_latent, no_latent
from jaxgan.game.phases import ADVERSARIAL, Alternating, Phase
from jaxgan.game.state import State, Tree

SIGNATURES = {"generator": ("z", "labels", "shape", "train"), "discriminator": ("x", "labels", "train")}


@dataclass(frozen=True)
class Player:
    """A network, how it learns, and what it minimises besides its side of the adversarial loss.

    Attributes:
        terms: by name, functions from a `Record` to a scalar that is added to the loss and logged.
        clip: every parameter is clipped to this bound after each update, as in WGAN.
        diagnostics: like terms, but only logged.
    """

    network: nn.Module
    optimizer: Call | optax.GradientTransformation
    terms: dict[str, Callable[..., Any]] = field(default_factory=dict)
    clip: Scalar | None = None
    diagnostics: dict[str, Callable[..., Any]] = field(default_factory=dict)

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
                check_takes(f"The term {name}'s init", term.init)
                check_takes(f"The term {name}, which has an init,", term, "record", "state")
            else:
                check_takes(f"The term {name}", term, "record")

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
    """Everything that one step of training depends on.

    Attributes:
        loss: (real logits, fake logits) -> (the generator's loss, the discriminator's).
        latent: key -> one latent. With None, z has the shape (N, 0).
        forward: (generator, batch, z, train) -> the `Pass` that the discriminator compares.
        updates: steps done -> the next step's phases.
        ema: the decay, for each step, of an average of the generator's parameters.
        precision: the type of the layers' arithmetic. The state is always float32.
        microbatches: each gradient is accumulated over so many parts of the batch.
        jitter: enlarges the reals by this share, such as 286 / 256 - 1, and cuts them back at a random place.
        crop: trains on a random square of each real, with this side, or as much of it as there is.
        flip: mirrors half of the reals, so the generator learns mirrored ones too.
        paired: unless it is False, those three move a label that is an image as they move its example.
        pool: keeps so many old fakes with their labels, and half of the discriminator's fakes come from there.
        augment: (key, example, probability) -> what the discriminator sees in place of an example.
    """

    generator: Player
    discriminator: Player
    loss: Callable[[Array, Array], Any]
    latent: Callable[[Array], Array] | None = None
    forward: Forward = from_latent
    updates: Callable[[int], Sequence[Phase]] = field(default=Alternating())
    ema: Scalar | None = None
    precision: Literal["float32", "bfloat16"] = "float32"
    microbatches: int = 1
    jitter: float = 0.0
    crop: int | None = None
    flip: bool = False
    paired: bool | None = None
    pool: int = 0
    augment: Callable[[Array, Array, Array], Array] | None = None
    augment_probability: Scalar | Adaptive = 1.0

    def __post_init__(self) -> None:
        require(self.precision in ("float32", "bfloat16"), f"precision is float32 or bfloat16, not {self.precision}.")
        for ema in known_values(self.ema):
            require(0 <= ema < 1, f"ema must be from 0 to under 1, or None, not {ema}.")
        for probability in known_values(self.augment_probability):
            require(0 <= probability <= 1, f"augment_probability must be from 0 to 1, not {probability}.")
        require(self.microbatches > 0, f"microbatches must be at least 1, not {self.microbatches}.")
        require(
            isinstance(self.jitter, int | float) and 0 <= self.jitter <= 1,
            f"jitter is a share from 0 to 1, such as 0.12, not {self.jitter}.",
        )
        if self.crop is not None:
            check_integer("crop, unless it is None,", self.crop, 1)
        check_integer("pool", self.pool, 0)
        require(not self.pool or self.microbatches == 1, "A pool takes whole batches. Set pool=0 or microbatches=1.")
        for name, arguments in SIGNATURES.items():
            player = getattr(self, name)
            require(isinstance(player, Player), f"{name} is a Player(network, optimizer).")
            if isinstance(player.network, nn.Module):
                check_takes(f"The {name}'s network", player.network, *arguments)
        if self.augment is not None:
            check_takes("augment", self.augment, "key", "example", "probability")
        check_takes("loss", self.loss, "real", "fake")
        check_takes("latent", self.latent or no_latent, "key")
        check_takes("forward", self.forward, "generator", "batch", "z", "train")
        check_takes("updates", self.updates, "step")

    @property
    def adaptive(self) -> Adaptive | None:
        return self.augment_probability if self.augment and isinstance(self.augment_probability, Adaptive) else None

    def probability(self, state: State) -> Array:
        """Returns the present probability of augmentation."""
        return jnp.asarray(state.augment_probability if self.adaptive else self.augment_probability, float)

    def augmented(self, key: Array, example: Array, probability: Array) -> Array:
        """Returns what the discriminator sees in place of one example."""
        return example if self.augment is None else self.augment(key, example, probability)

    def augmented_label(self, key: Array, label: Array, probability: Array) -> Array:
        """Returns what it sees in place of a label that is an image. With its example's key, the two move alike."""
        augment: Any = self.augment
        game = self if getattr(augment, "recolour_labels", True) else replace(self, augment=replace(augment, colour=0))
        return game.augmented(key, label, probability)


def check_takes(name: str, function: Any, *arguments: str) -> None:
    if isinstance(function, Call):
        return  # the game is checked again once it is built
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        raise InputError(f"{name} must be a function of ({', '.join(arguments)}).") from None
