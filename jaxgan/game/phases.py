"""The order of updates. A step is a sequence of phases, which the host chooses from the step's number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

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
    lazy_updates: float = 0.0  # the discriminator's, for each of its ordinary ones. Its Adam is corrected for them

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
        critic, generator = [False] * self.critic_steps, [True] * self.generator_steps
        turns = generator + critic if self.generator_first else critic + generator
        return tuple(
            Phase(generator=turn, discriminator=not turn, fresh=self.fresh or index == 0)
            for index, turn in enumerate(turns)
        )


@dataclass(frozen=True)
class Simultaneous:
    """Both players update at once, on one batch."""

    def __call__(self, step: int) -> tuple[Phase, ...]:
        return (Phase(generator=True, discriminator=True),)


@dataclass(frozen=True)
class Lazy:
    """`updates`, with these of the discriminator's terms in an update of their own, once in `every` steps.

    Their gradient is scaled to make up for the updates that they missed (Karras et al. 2020, appendix B). With
    c = every / (every + 1), `correct_adam` multiplies Adam's rate by c and raises its decays to the power c.
    """

    updates: Callable[[int], Sequence[Phase]]
    terms: tuple[str, ...]
    every: int = 16
    correct_adam: bool = True

    def __post_init__(self) -> None:
        require(isinstance(self.terms, tuple) and self.terms, 'Lazy takes a tuple of names, such as ("r1",).')
        require(self.every > 0, f"every must be at least 1, not {self.every}.")

    def __call__(self, step: int) -> tuple[Phase, ...]:
        phases = list(self.updates(step))
        critics = [index for index, phase in enumerate(phases) if phase.discriminator is True]
        require(critics, "Lazy needs updates with a phase in which discriminator=True.")
        for index in critics:
            phases[index] = replace(phases[index], without=(*phases[index].without, *self.terms))
        if (step + 1) % self.every == 0:
            own = Phase(discriminator=self.terms, fresh=False, scale=self.every * len(critics))
            phases.insert(critics[-1] + 1, own)
        if not self.correct_adam:
            return tuple(phases)
        lazy_updates = phases[critics[0]].lazy_updates + 1 / (self.every * len(critics))
        return tuple(replace(phase, lazy_updates=lazy_updates) if phase.discriminator else phase for phase in phases)
