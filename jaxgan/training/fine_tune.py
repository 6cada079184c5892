"""Fine-tuning: a first state that takes another run's weights wherever they fit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxgan.config.settings import build
from jaxgan.data.dataset import Summary
from jaxgan.errors import InputError, require
from jaxgan.game.phases import PLAYERS
from jaxgan.game.state import State
from jaxgan.game.step import initial_discriminator, initial_generator
from jaxgan.run import checkpoints
from jaxgan.run.experiment import Experiment
from jaxgan.run.folder import RunFolder
from jaxgan.sampling.inference import saved_weights
from jaxgan.system.console import say

Shape = tuple[int, ...]
Transfer = dict[str, Any]  # the run and its step, and the arrays' names under each of these:
STATUSES = {"copied": "Copied", "copied_in_part": "Copied, but for new classes", "new": "New", "unused": "Not used"}


def transferred(experiment: Experiment, data: Summary, state: State) -> tuple[State, Transfer | None]:
    """Returns the state with the weights of `start_from`, and a list of what was copied.

    Optimisers and terms start afresh. The generator is the other run's average, if it kept one.
    """
    if experiment.start_from is None:
        return state, None
    folder, checkpoint = _open(Path(experiment.start_from).expanduser())
    config = folder.read_config()
    old, was = Summary.from_json(config["data"]), replace(experiment, conditional=config["settings"]["conditional"])
    require(
        config["settings"].get("standardize") is not False or not experiment.standardizes_unasked(data),
        f"{folder.path} learnt its data in the data's own units, and this run would standardise it.\n"
        "Set standardize=False to go on in those units, or standardize=True.",
    )
    old_classes = old.classes if was.is_conditional(old) else ()
    classes = data.classes if experiment.is_conditional(data) else ()
    wider = _shapes(experiment, data, len(classes) + 1) if old_classes != classes and not data.condition else {}
    transfer: Transfer = {"run": str(folder.path), "step": checkpoint.step, **{status: [] for status in STATUSES}}
    for name in PLAYERS:
        held, saved = getattr(state, name), saved_weights(checkpoint.arrays, name)
        arrays = []
        for path, fresh in checkpoints.flatten_paths(held.weights).items():
            wider_shape = wider.get((name, *path), fresh.shape)
            status, array = _fitted(saved.pop(path, None), fresh, wider_shape, old_classes, classes)
            transfer[status].append(".".join([name, *path]))
            arrays.append(array)
        transfer["unused"] += [".".join([name, *path]) for path in saved]
        params, stats = jax.tree.unflatten(jax.tree.structure(held.weights), arrays)
        optimizer = build(getattr(experiment, name).optimizer, state.step).init(params)
        state = state._replace(**{name: held._replace(params=params, stats=stats, optimizer=optimizer)})
    require(
        any(name.endswith("kernel") for name in transfer["copied"] + transfer["copied_in_part"]) or not transfer["new"],
        f"No layer of {folder.path} fits these networks. Use its experiment, and its image_size.",
    )
    say(f"Starting from {folder.path}, step {checkpoint.step}")
    say(_listing(transfer))
    state = state._replace(ema=None if state.ema is None else state.generator.params)
    return jax.tree.map(lambda x: jnp.array(x, x.dtype), state), transfer  # a buffer can be donated only once


def _listing(transfer: Transfer) -> str:
    """Lists what became of the parameters, by layer where all of a layer's have one status."""
    statuses = {
        name.replace(".params", "", 1): status for status in STATUSES for name in transfer[status] if ".params." in name
    }
    lines = defaultdict(list)
    for name, status in statuses.items():
        layer = name.rpartition(".")[0]
        is_whole = all(other == status for path, other in statuses.items() if path.startswith(f"{layer}."))
        lines[STATUSES[status]].append(layer if is_whole else name)
    return "\n".join(f"  {title}: {', '.join(dict.fromkeys(names))}" for title, names in lines.items())


def _open(path: Path) -> tuple[RunFolder, checkpoints.Checkpoint]:
    """Reads a run's or a checkpoint's arrays. No stored Python runs."""
    try:
        if path.parent.name == "checkpoints" and path.name.isdecimal():
            return RunFolder(path.parents[1]), checkpoints.restore_at(path.parent, int(path.name))
        (folder := RunFolder(path)).read_config()
        if checkpoint := checkpoints.restore(folder.checkpoints):
            return folder, checkpoint
        raise InputError(f"{path} has no checkpoint yet.")
    except InputError as error:
        raise InputError(f"start_from: {error}") from error.__cause__


def _shapes(experiment: Experiment, data: Summary, classes: int) -> dict[tuple[str, ...], Shape]:
    """Returns the shapes that both players' weights would have with so many classes."""

    def weights() -> Any:
        key, batch = jax.random.key(0), experiment.blank_batch(data, 2)._replace(labels=jnp.zeros((2, classes)))
        compared, generator = initial_generator(experiment, batch, key)
        return {"generator": generator, "discriminator": initial_discriminator(experiment, compared, key)}

    return {path: leaf.shape for path, leaf in checkpoints.flatten_paths(jax.eval_shape(weights)).items()}


def _fitted(
    saved: np.ndarray | None, fresh: Array, wider: Shape, old: Sequence[str], new: Sequence[str]
) -> tuple[str, Array]:
    """`wider` is the shape that `fresh` would have with one more class, which shows where the labels are."""
    growth = np.subtract(wider, fresh.shape)
    shape_before = tuple(fresh.shape + growth * (len(old) - len(new)))
    if saved is None or saved.dtype != fresh.dtype or saved.shape != shape_before or growth.sum() > 1:
        return "new", fresh
    if not growth.any():
        return "copied", jnp.asarray(saved)
    axis = int(growth.argmax())
    # Along this axis the labels come last, after any other features. A class keeps its place by its name.
    others = saved.shape[axis] - len(old)
    rows = [(row, row) for row in range(others)]
    rows += [(others + row, others + old.index(name)) for row, name in enumerate(new) if name in old]
    if not rows:
        return "new", fresh
    to, from_ = np.array(rows).T
    return "copied_in_part", fresh.at[(*[slice(None)] * axis, to)].set(saved.take(from_, axis))
