"""Codes that the discriminator must recover: InfoGAN (Chen et al. 2016) and AC-GAN (Odena et al. 2017), on digits.

    jaxgan reproduce codes

The bundled classifier says which digit a sample is.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jaxgan.experiments.papers import Numbers, Part, Row, Trial, _images, dcgan, seeds
from matplotlib.figure import Figure
from optax.assignment import hungarian_algorithm

from jaxgan import Coded
from jaxgan.errors import InputError
from jaxgan.metrics import MNIST
from jaxgan.metrics.extraction import extract
from jaxgan.plots import figures

COUNT, COLUMNS, REACH = 10_000, 9, 2  # the paper's figure goes to twice the range that was trained on


def measure(*trials: Trial) -> Numbers:
    """The pictures are of the first seed."""
    agreements, sheets = zip(*map(agreement_and_sheets, trials), strict=True)
    return {"agreement": agreements, "sheets": sheets[0], "frechet": [one.final("scores/frechet") for one in trials]}


def agreement_and_sheets(trial: Trial) -> tuple[float, list[np.ndarray]]:
    run, latent = trial.run, trial.experiment.latent
    if not isinstance(latent, Coded) or len(latent.categories) != 1:
        raise InputError("The figures of InfoGAN need a Coded latent with one categorical code.")
    (categories,), z = latent.categories, run.latents(COUNT)
    digits = np.asarray(extract(MNIST().load(), [run.sample(COUNT)], COUNT).logits).argmax(axis=1)
    counts = z[:, :categories].T @ np.eye(10)[digits]
    codes, matched = map(np.asarray, hungarian_algorithm(-jnp.asarray(counts)))
    codes, matched = codes[np.argsort(matched)], np.sort(matched)

    def sheet(varied: int | None) -> np.ndarray:
        """A row for each code. Along it, either the noise changes, or one continuous code does."""
        grid = np.tile(z[: COLUMNS if varied is None else 1], (len(codes), 1 if varied is None else COLUMNS, 1))
        grid[..., : latent.code_size] = np.eye(latent.code_size)[codes, None]
        if varied is not None:
            grid[..., categories + varied] = np.linspace(-REACH, REACH, COLUMNS)
        images = run.generate(grid.reshape(-1, z.shape[1]))
        return images.reshape(len(codes), COLUMNS, *images.shape[1:])

    return counts[codes, matched].sum() / COUNT, [sheet(varied) for varied in (None, *range(latent.continuous))]


def draw(numbers: Numbers) -> dict[str, Figure]:
    first, *others = numbers["sheets"]
    titled = {f"continuous code {index + 1}, from -{REACH} to {REACH}": images for index, images in enumerate(others)}
    figure = figures.sheets({"the noise": first, **titled}, 3, width=1400)
    figure.axes[0].set_ylabel("a row for each value of the categorical code")
    return {"codes.png": figure}


def tabulate(numbers: Numbers) -> list[Row]:
    quantity = f"Samples whose code matches their digit, of {COUNT:,}, under the best one-to-one matching"
    return [Row(quantity, "", numbers["agreement"], ".1%"), _images.tabulate_frechet(numbers["frechet"])]


parts = {
    "infogan": Part("infogan_mnist", measure, draw, tabulate, partial(seeds, 3)),
    "acgan": Part("acgan_mnist", dcgan.measure_conditional, dcgan.draw_conditional, dcgan.tabulate_conditional),
}
