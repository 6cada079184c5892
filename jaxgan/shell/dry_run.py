"""`jaxgan train --dry-run`: what would be trained, with every check of a first step and no computation."""

import math
from collections.abc import Sequence
from pathlib import Path

import jax

from jaxgan.description import describe
from jaxgan.game.phases import PLAYERS
from jaxgan.run.console import say
from jaxgan.run.devices import Stepper
from jaxgan.run.folder import RunFolder
from jaxgan.run.inference import Inference
from jaxgan.run.training import headline
from jaxgan.run.transfer import transferred
from jaxgan.shell import bundled
from jaxgan.shell.api import default_workdir
from jaxgan.shell.sources import execute


def dry_run(name: str, workdir: Path | None, overrides: Sequence[str]) -> None:
    path = bundled.find(name)
    experiment, source, modules = execute(path, tuple(overrides))
    with modules():
        experiment.check_terms_are_used()
        dataset, folder = experiment.load_data(), RunFolder(workdir or default_workdir(path.stem, overrides))
        say(headline(dataset, folder.path))
        folder.check_is_same_run(list(describe(experiment)), dataset.summary, source)
        say("\nSettings")
        for entry in describe(experiment):
            say(f"  {entry.path} = {entry.value}")
        state = jax.eval_shape(lambda: experiment.initial_state(dataset, experiment.seed))
        for player in PLAYERS:
            params = jax.tree.leaves_with_path(getattr(state, player).params)
            say(f"\n{player.capitalize()}: {sum(math.prod(leaf.shape) for _, leaf in params):,} parameters")
            for key, leaf in params:
                say(f"  {jax.tree_util.keystr(key, simple=True, separator='.')}  {'x'.join(map(str, leaf.shape))}")
        jax.eval_shape(lambda state: transferred(experiment, dataset.summary, state)[0], state)
        Stepper(experiment, dataset).check(state)
        Inference(experiment, dataset.summary).check()
