"""`jaxgan train --dry-run`: what would be trained, with every check of a first step and no computation."""

import math
from collections.abc import Sequence
from pathlib import Path

import jax

from jaxgan.config.description import describe
from jaxgan.game.phases import PLAYERS
from jaxgan.sampling.inference import Inference
from jaxgan.shell import stored_run
from jaxgan.shell.api import code_of, load_inputs
from jaxgan.system.console import say
from jaxgan.training import checks, resume, start
from jaxgan.training.fine_tune import transferred
from jaxgan.training.stepper import Stepper


def dry_run(name: str, workdir: Path | None, overrides: Sequence[str], allow_code_change: bool, trust: bool) -> None:
    loaded, dataset, folder = load_inputs(name, workdir, overrides, trust)
    with loaded.modules():
        say(start.headline(dataset, folder.path))
        experiment, before = start.validate(loaded.experiment, dataset, folder)
        if before:
            resume.code_changes(
                folder, stored_run.latest_source(folder), code_of(loaded, folder, allow_code_change, trust)
            )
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
        inference = Inference.for_training(experiment, dataset, state, None)
        checks.check_traced(experiment, dataset, inference, state, is_new=not before)
