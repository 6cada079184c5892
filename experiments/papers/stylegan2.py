"""StyleGAN2 and ADA (Karras et al. 2020): style mixing, truncation, noise, projection, and augmentation on a small set.

    jaxgan reproduce stylegan2 data=~/photos
    jaxgan reproduce stylegan2 data=~/photos image_size=64

The first trains narrow networks at 32x32, which two CPU cores allow. Any larger size has the paper's widths, and wants
a GPU. The default data needs jaxgan's `tensorflow` extra. A fifth of the data is held out. Samples are scored against
it in DINOv2, unless a bundled classifier suits the data. Where DINOv2 cannot be fetched, the table has no scores.

Departures: the runs are about a thousandth as long as the paper's, so ADA's probability moves 25 times as fast.
"""

from functools import partial

import jax
import numpy as np
from jaxgan.experiments.papers import Numbers, Part, Row, Trial, _images
from matplotlib.figure import Figure

from jaxgan import Dataset, Evaluation, Experiment, InputError, Run
from jaxgan.metrics import KID, DINOv2
from jaxgan.plots import figures
from jaxgan.system.console import warn

SHOWN, PSIS, NOISES, SCORED = 6, (1.0, 0.7, 0.5, 0.25, 0.0), 32, 500
SPACES, METHODS = ("w", "w+"), {"ada": "ADA", "plain": "no augmentation"}
FAST_ADA = "augment_probability.images=20000"


def runs(own: dict[str, list[str]], base: Experiment) -> dict[str, list[str]]:
    """Narrows each network at 32x32 or less, unless it is given a width."""
    is_small = max(base.load_data().summary.shape[:2]) <= 32
    narrow = [
        f"{player}.network.channel_base=512"
        for player in ("generator", "discriminator")
        if is_small and getattr(getattr(base, player).network, "channel_base", 0) is None
    ]
    return {name: ["conditional=False", *narrow, *overrides] for name, overrides in own.items()}


def held_out(trial: Trial) -> Dataset:
    return trial.experiment.reference("held_out", trial.run.data)


def measure_styles(trial: Trial) -> Numbers:
    run, shape = trial.run, trial.run.data.shape
    layers = run.inference.network.num_styles(shape)
    styles = np.asarray(run.generator.mapping(run.latents(2 * SHOWN), None))[:, None].repeat(layers, axis=1)
    coarse, fine, is_coarse = styles[:SHOWN], styles[SHOWN:], np.arange(layers)[:, None] < layers // 2

    # The first column and the first row are the sources.
    mixed = [[a, *np.where(is_coarse, a, fine)] for a in coarse]
    mixing = run.generate(np.concatenate([[fine[0], *fine], *mixed])).reshape(SHOWN + 1, SHOWN + 1, *shape)
    mixing[0, 0] = 255

    keys = map(jax.random.key, range(NOISES))
    noisy = np.stack([run.decode(run.generator.synthesis(coarse, shape, key=key)) for key in keys], axis=1)
    targets = np.concatenate([run.sample(SHOWN, seed=1), held_out(trial).some(SHOWN)])
    return {
        "mixing": mixing,
        "layers": layers,
        "truncation": [run.sample(2 * SHOWN, truncation=psi) for psi in PSIS],
        "noise": noisy[:, :4],
        "deviation": noisy.std(axis=1).mean(axis=-1, keepdims=True),
        "projection": [targets, *(run.project(targets, space=space).images for space in SPACES)],
    }


def draw_styles(numbers: Numbers) -> dict[str, Figure]:
    cut, deviation, noise = numbers["layers"] // 2, numbers["deviation"], numbers["noise"]
    deviation = (255 * deviation / (deviation.max() or 1)).astype(np.uint8)
    noise = np.concatenate([noise, np.broadcast_to(deviation[:, None], noise[:, :1].shape)], axis=1)
    coarse, fine = f"the first {cut} styles come from the left", "the other styles come from the top"
    return {
        "mixing.jpg": figures.sheet(numbers["mixing"], xlabel=fine, ylabel=coarse),
        "truncation.jpg": figures.sheet(numbers["truncation"], [f"{psi:g}" for psi in PSIS], ylabel="ψ", width=1000),
        "noise.jpg": figures.sheet(noise, columns=["noise 1", "noise 2", "noise 3", "noise 4", "deviation"]),
        "projection.jpg": figures.sheet(
            numbers["projection"], ["target", *SPACES], xlabel=f"{SHOWN} samples, then held-out pictures", width=1000
        ),
    }


def tabulate_styles(numbers: Numbers) -> list[Row]:
    targets, *found = numbers["projection"].astype(float)
    errors = np.abs(found - targets).mean(axis=(2, 3, 4))
    return [
        Row("Deviation of a pixel over the noise, in levels of 255", "", numbers["deviation"].mean()),
        *(
            Row(f"Error of a pixel after projecting {whose} into {space}, in levels of 255", "", error[rows].mean())
            for whose, rows in (("samples", slice(SHOWN)), ("held-out pictures", slice(SHOWN, None)))
            for space, error in zip(SPACES, errors, strict=True)
        ),
    ]


def measure_ada(*trials: Trial) -> Numbers:
    sets = trials[0].experiment.load_data(), held_out(trials[0])
    return {
        "samples": [_images.samples(trial.run, 8, 8) for trial in trials],
        "losses": [trial.curve("discriminator/real") for trial in trials],
        "probability": trials[0].curve("augment/probability"),
        "signs": [[mean_sign(trial.run, data.some(SCORED)) for data in sets] for trial in trials],
        "kid": kids(trials, sets[1]),
    }


def mean_sign(run: Run, images: np.ndarray) -> float:
    """E[sign(D(x))], in batches like training's, since the discriminator looks at their deviation."""
    size, shuffled = run.experiment.batch_size, np.random.RandomState(0).permutation(images)
    batches = np.resize(shuffled, (max(len(images) // size, 1), size, *images.shape[1:]))
    return np.sign([run.discriminate(batch) for batch in batches]).mean()


def kids(trials: tuple[Trial, ...], reference: Dataset) -> list[float]:
    features = None if Evaluation().has_features_for(reference) else DINOv2("facebook/dinov2-small")
    try:
        scorer = Evaluation(features=features, metrics={"kid": KID()}, count=SCORED).scorer(reference)
    except InputError as error:
        warn(f"The table will have no scores. {error}")
        return [np.nan for _ in trials]
    return [scorer(trial.run.sample(SCORED))["kid"].value for trial in trials]


def draw_ada(numbers: Numbers) -> dict[str, Figure]:
    curves, (left, right) = figures.panels(1, 2)
    losses = dict(zip(METHODS.values(), numbers["losses"], strict=True))
    figures.curves(left, losses, "discriminator's loss on the training set")
    figures.curves(right, {"ADA": numbers["probability"]}, "probability of augmentation")
    samples = figures.sheets(dict(zip(METHODS.values(), numbers["samples"], strict=True)), 2)
    return {"samples.jpg": samples, "curves.png": curves}


def tabulate_ada(numbers: Numbers) -> list[Row]:
    published = ("FID 21.29 on 1,000 faces", "FID 100.16 on 1,000 faces")
    rows = []
    for method, claim, kid, signs in zip(METHODS.values(), published, numbers["kid"], numbers["signs"], strict=True):
        rows.append(Row(f"With {method}: KID against held-out pictures (not in Inception)", claim, kid, ".3g"))
        for which, sign in zip(("training", "held-out"), signs, strict=True):
            rows.append(Row(f"With {method}: mean sign of the logits of {which} pictures", "", sign, ".2f"))
    return rows


DEFAULTS = ("data=tfds:tf_flowers", "split=fit", "image_size=32", "flip=True", "batch_size=16", "steps=2000")
parts = {
    "styles": Part(
        "stylegan2", measure_styles, draw_styles, tabulate_styles, partial(runs, {"run": [FAST_ADA]}), defaults=DEFAULTS
    ),
    "ada": Part(
        "stylegan2",
        measure_ada,
        draw_ada,
        tabulate_ada,
        partial(runs, {"ada": [FAST_ADA], "plain": ["augment=None", "augment_probability=0"]}),
        defaults=(*DEFAULTS, "max_examples=100"),
    ),
}
