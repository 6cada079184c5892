"""`jaxgan train --dry-run`: what would be trained, with every check of a first step and no computation."""

import math
from collections.abc import Sequence
from pathlib import Path

import jax

from jaxgan.game.phases import PLAYERS
from jaxgan.run.console import say
from jaxgan.run.devices import Stepper
from jaxgan.run.loop import headline
from jaxgan.settings import describe
from jaxgan.shell import bundled
from jaxgan.shell.api import default_workdir
from jaxgan.shell.sources import execute


def dry_run(name: str, workdir: Path | None, overrides: Sequence[str]) -> None:
    path = bundled.find(name)
    experiment, _, modules = execute(path, tuple(overrides))
    with modules():
        dataset = experiment.load_data()
        say(headline(dataset, workdir or default_workdir(path.stem, overrides)))
        say("\nSettings")
        for entry in describe(experiment):
            say(f"  {entry.path} = {entry.value}")
        state = jax.eval_shape(lambda: experiment.initial_state(dataset))
        for player in PLAYERS:
            params = jax.tree.leaves_with_path(getattr(state, player).params)
            say(f"\n{player.capitalize()}: {sum(math.prod(leaf.shape) for _, leaf in params):,} parameters")
            for key, leaf in params:
                say(f"  {jax.tree_util.keystr(key, simple=True, separator='.')}  {'x'.join(map(str, leaf.shape))}")
        Stepper(experiment, dataset).check(state)
