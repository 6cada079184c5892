"""The order of updates. A step is a sequence of phases, which the host chooses from the step's number."""

from dataclasses import dataclass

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

    def __post_init__(self) -> None:
        for terms in (self.generator, self.discriminator):
            require(isinstance(terms, bool | tuple), f"A phase takes True or a tuple of names, not {terms!r}.")
        require(self.players, "A phase must update the generator, the discriminator or both.")
        require(set(self.inference) <= set(PLAYERS), f"inference takes names from {PLAYERS}: {self.inference!r}.")

    @property
    def players(self) -> list[str]:
        return [name for name in PLAYERS if getattr(self, name)]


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
