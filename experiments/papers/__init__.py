"""What `jaxgan reproduce` runs. Each module defines `parts`, a dict of `Part`s that do not depend on one another.

A part trains its runs and measures them. Its figures and its rows of the table come from those numbers alone.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from jaxgan import Diverged, Experiment, Run
from jaxgan.run import logs
from jaxgan.run.folder import RunFolder
from jaxgan.sampling.sampler import GRID_SIDE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Numbers = Mapping[str, Any]  # arrays, as they go into an .npz file and come out of it


class Row(NamedTuple):
    """A line of the table. `measured` is a number, or one for each seed, and NaN where there is none."""

    quantity: str
    published: str
    measured: Any
    format: str = ".1f"
    standard_error: float | None = None


@dataclass(frozen=True)
class Trial:
    """A run that has finished or diverged. Its log and its pictures last as far as it got."""

    experiment: Experiment
    path: Path
    outcome: Run | Diverged

    @property
    def diverged(self) -> bool:
        return isinstance(self.outcome, Diverged)

    @property
    def run(self) -> Run:
        if isinstance(self.outcome, Diverged):
            raise self.outcome
        return self.outcome

    def curve(self, name: str) -> np.ndarray:
        """A logged quantity as two rows: the steps, and its values."""
        rows = logs.read(self.path / logs.NAME)
        return np.array([(row["step"], row[name]) for row in rows if name in row], float).reshape(-1, 2).T

    def final(self, name: str) -> float:
        values = self.curve(name)[1]
        return values[-1] if len(values) and not self.diverged else np.nan

    def grids(self) -> dict[int, np.ndarray]:
        """The samples that training drew from fixed latents, by step, each as rows and columns of HWC images."""
        grids = {}
        for path in sorted(RunFolder(self.path).samples.glob("[0-9]*[0-9].png")):
            step = int(path.stem)
            if step % self.experiment.sample_every == 0 or step == self.experiment.steps:  # not a shorter run's last
                with Image.open(path) as image:
                    shape = (GRID_SIDE, image.height // GRID_SIDE, GRID_SIDE, image.width // GRID_SIDE, -1)
                    grids[step] = np.asarray(image).reshape(shape).swapaxes(1, 2)
        return grids

    def moments(self, wanted: Sequence[int]) -> Numbers:
        """The "steps" and the "grids" nearest to the wanted steps, once those are scaled to end where the run does."""
        grids = self.grids()
        steps = closest(list(grids), wanted, self.run.step)
        return {"steps": steps, "grids": [grids[step] for step in steps]}


def one_run(_: Experiment) -> dict[str, list[str]]:
    return {"run": []}


def seeds(count: int, base: Experiment, overrides: Sequence[str] = ()) -> dict[str, list[str]]:
    return {f"seed{seed}": [*overrides, f"seed={seed}"] for seed in range(base.seed, base.seed + count)}


@dataclass(frozen=True)
class Part:
    experiment: str  # a bundled one
    measure: Callable[..., Numbers]  # from a `Trial` for each run, in order
    draw: Callable[[Numbers], dict[str, "Figure"]]  # by the end of the file's name, such as "samples.png"
    tabulate: Callable[[Numbers], list[Row]]
    # Each run's name and its own overrides. The user cannot override these, but they may follow `seed` and `steps`.
    runs: Callable[[Experiment], dict[str, list[str]]] = one_run
    dimensions: int | None = None  # of the vectors that the figures show; None for images
    defaults: tuple[str, ...] = ()  # overrides of the experiment, which give way to the user's
    baselines: tuple[str, ...] = ()  # the runs that train another bundled experiment, and are named for it


def closest(steps: Sequence[int], wanted: Sequence[int], last: int) -> list[int]:
    targets = np.array(wanted) * last / wanted[-1]
    return sorted({min(steps, key=lambda step: abs(step - target)) for target in targets})
