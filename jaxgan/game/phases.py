"""The order of updates. A step is a sequence of phases, which the host chooses from the step's number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from jaxgan.errors import require

PLAYERS = ("generator", "discriminator")
ADVERSARIAL = "adversarial"  # the name of the term that `Game.loss` gives each player


@dataclass(frozen=True, kw_only=True)
class Phase:
    """One update of one player, or of both from gradients taken at the same parameters.

    `generator` and `discriminator` say what that player minimises: True for all its terms, False to sit out,
    or names. A name is a key of `Player.terms`, "adversarial", or a part of that such as "real" or "fake".
    """

    generator: bool | tuple[str, ...] = False
    discriminator: bool | tuple[str, ...] = False
    fresh: bool = True  # False keeps the data and the noise of the phase before
    inference: tuple[str, ...] = ()  # the players whose networks run with train=False
    without: tuple[str, ...] = ()  # terms that True leaves out
    scale: float = 1.0  # of the gradient
    lazy_shares: tuple[float, ...] = (0.0, 0.0)  # lazy updates per ordinary one, as (G's, D's). They correct Adam

    def __post_init__(self) -> None:
        for terms in (self.generator, self.discriminator):
            require(isinstance(terms, bool | tuple), f"A phase takes True or a tuple of names, not {terms!r}.")
        require(self.players, "A phase must update the generator, the discriminator or both.")
        require(set(self.inference) <= set(PLAYERS), f"inference takes names from {PLAYERS}: {self.inference!r}.")

    @property
    def players(self) -> list[str]:
        return [name for name in PLAYERS if getattr(self, name)]

    def uses(self, player: str, term: str) -> bool:
        chosen = getattr(self, player)
        return term not in self.without if chosen is True else term in (chosen or ())


@dataclass(frozen=True)
class Alternating:
    """The players take turns, on fresh data and noise for each update unless `fresh` is False."""

    critic_steps: int = 1
    generator_steps: int = 1
    generator_first: bool = False
    fresh: bool = True

    def __post_init__(self) -> None:
        require(min(self.critic_steps, self.generator_steps) > 0, "Each player needs at least 1 update a step.")

    def __call__(self, step: int) -> tuple[Phase, ...]:
        critic = (Phase(discriminator=True, fresh=self.fresh),) * self.critic_steps
        generator = (Phase(generator=True, fresh=self.fresh),) * self.generator_steps
        first, *others = generator + critic if self.generator_first else critic + generator
        return (replace(first, fresh=True), *others)


@dataclass(frozen=True)
class Simultaneous:
    """Both players update at once, on one batch."""

    def __call__(self, step: int) -> tuple[Phase, ...]:
        return (Phase(generator=True, discriminator=True),)


@dataclass(frozen=True)
class Lazy:
    """Lazy regularisation: `updates`, with these terms of a player in an update of their own, once in `every` steps.

    Their gradient is scaled to make up for the updates that they missed. With c = every / (every + 1),
    `correct_adam` multiplies Adam's rate by c and raises its decays to the power c. See appendix B of Karras et
    al. 2020, https://arxiv.org/abs/1912.04958. For lazy terms of both players, put one Lazy inside another.
    """

    updates: Callable[[int], Sequence[Phase]]
    terms: tuple[str, ...]
    every: int = 16
    correct_adam: bool = True
    player: Literal["generator", "discriminator"] = "discriminator"

    def __post_init__(self) -> None:
        require(isinstance(self.terms, tuple) and self.terms, 'Lazy takes a tuple of names, such as ("r1",).')
        require(self.every > 0, f"every must be at least 1, not {self.every}.")
        require(self.player in PLAYERS, f"Lazy's player is generator or discriminator, not {self.player!r}.")

    def __call__(self, step: int) -> tuple[Phase, ...]:
        phases = list(self.updates(step))
        ordinary = [index for index, phase in enumerate(phases) if getattr(phase, self.player) is True]
        require(ordinary, f"Lazy needs updates with a phase in which {self.player}=True.")
        for index in ordinary:
            phases[index] = replace(phases[index], without=(*phases[index].without, *self.terms))
        interval, shares = self.every * len(ordinary), list(phases[ordinary[0]].lazy_shares)
        if (step + 1) % self.every == 0:
            phases.insert(ordinary[-1] + 1, Phase(fresh=False, scale=interval, **{self.player: self.terms}))  # type: ignore[arg-type]
        if self.correct_adam:
            shares[PLAYERS.index(self.player)] += 1 / interval
        return tuple(replace(phase, lazy_shares=tuple(shares)) for phase in phases)
