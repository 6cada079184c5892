import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import execute
from jaxgan.experiments.papers import (
    Trial,
    closest,
    codes,
    cyclegan,
    dcgan,
    goodfellow2014,
    mlp,
    modes,
    pix2pix,
    quickdraw,
    small_data,
    stylegan2,
    tfgan,
    wgan,
)
from PIL import Image

import jaxgan
from jaxgan.plots import figures, pictures
from jaxgan.shell import reproduce
from jaxgan.shell.bundled import bundled

FEW_DIGITS = ["data=mnist_5k", "split=train[:300]"]


def outputs(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*") if path.is_file()}


def test_a_part_gives_the_same_files_again_and_from_its_numbers_alone(cli):
    words = ["reproduce", "goodfellow2014/1d", "steps=7", "seed=3", "discriminator.network.hidden=4"]
    cli(*words, "--workdir", "a")
    cli(*words, "--workdir", "b")
    first = outputs("a")
    assert len(first) == 4 and first == outputs("b")

    table = json.loads(first["goodfellow2014.json"])["parts"]
    assert [(run["seed"], run["steps"]) for run in table["1d"]["runs"]] == [(3, 1), (3, 7)]
    assert table["mnist"] is None
    lines = [line for line in first["goodfellow2014.md"].decode().splitlines() if "| Mean distance" in line]
    assert len(lines) == 3 and all("`steps=7`" in line for line in lines)

    # The log was written without this, so the table must not claim it.
    assert "log_every was 20 and is 5" in cli(*words, "log_every=5", "--workdir", "a", code=2)

    shutil.rmtree("a/runs")
    for name in first.keys() - {"goodfellow2014_1d.npz"}:
        Path("a", name).unlink()
    reproduce.redraw("goodfellow2014", "a")
    assert outputs("a") == first
    Path("a/goodfellow2014.md").write_text("my notes")
    with pytest.raises(jaxgan.InputError, match="Remove it"):
        reproduce.redraw("goodfellow2014", "a")


def test_a_run_that_diverges_is_a_line_of_the_table(cli):
    cli("reproduce", "goodfellow2014/1d", "steps=1", "discriminator.network.hidden=4", "latent=Uniform(1,3e38)")
    (table,) = Path("runs").glob("*/goodfellow2014.md")
    assert "Training diverged at step 1" in table.read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["wgam"], "Did you mean wgan?"),
        (["wgan/mpl"], "Did you mean mlp?"),
        (["wgan", "data=mnist_5k"], "wgan/gaussians8: Its runs set data themselves"),
        (["tfgan", "data=mnist_5k", "generator.optimizer=sgd"], "Leave out generator.optimizer"),
        (["dcgan", "data=mnist_5k", "generator.network.kernel_size=3"], "dcgan/conditional: There is no setting"),
        (["mlp", "data=gaussians8"], "Its figures show images"),
        (["mlp", "evaluation=None"], "needs scores"),
    ],
)
def test_bad_input_is_refused_before_any_training(cli, words, message):
    assert message in cli("reproduce", *words, code=2)
    assert not Path("runs").exists()


@pytest.mark.parametrize("paper", bundled("papers"))
def test_overrides_reach_every_run(paper):
    for key, part in reproduce._find(paper)[1].items():
        if key == "stacked_mnist":  # whose data is fixed, and is downloaded
            continue
        data = FEW_DIGITS if part.dimensions is None else []
        if paper in ("pix2pix", "cyclegan", "esrgan"):
            np.save("few.npy", np.zeros((5, 8, 8, 3), "uint8"))
            data = ["data=few.npy", "inputs=Smaller(4)" if paper == "esrgan" else "inputs=few.npy"]
        plans = reproduce._plan(key, part, ["seed=10", "steps=6000", "batch_size=6", *data]).values()
        assert {plan.loaded.experiment.batch_size for plan in plans} == {6}
        assert min(plan.loaded.experiment.seed for plan in plans) == 10
        assert max(plan.loaded.experiment.steps for plan in plans) == 6000


class Replay:
    """Stands for a run whose generator hands back the training data, so that every measurement is known."""

    def __init__(self, experiment):
        self.experiment, self.step, self.data = experiment, experiment.steps, experiment.load_data()
        self.classes = self.data.classes

    def sample(self, count, seed=0, label=None):
        examples = self.data.examples if label is None else self.data.examples[self.data.labels == label]
        return np.resize(examples, (count, *examples.shape[1:]))

    def latents(self, count):
        return np.arange(count, dtype=float)[:, None]

    classes = ()

    def generate(self, z, label):
        return self.data.examples[z[:, 0].astype(int) % len(self.data)]

    def translate(self, images, reverse=False):
        return images - 51 if reverse else images + 102

    def discriminate(self, x):
        return x[:, 0]


def replayed(part, log, *overrides, diverging=(), images=FEW_DIGITS):
    """A part's numbers and its rows' values. `log` has each quantity's value at each of four steps."""
    data = images if part.dimensions is None else []
    trials = []
    for label, plan in reproduce._plan("", part, ["steps=40", "sample_every=10", *data, *overrides]).items():
        run, rows = Replay(plan.loaded.experiment), []
        Path(label).mkdir()
        for index in range(1 if label in diverging else 4):
            rows.append({"step": 10 * (index + 1), **{name: values[index] for name, values in log.items()}})
            if part.dimensions is None:
                drawn = run.sample(100) * (label != "seed1" or index < 2)  # this one turns black
                pictures.save_png(pictures.grid(drawn), Path(label, "samples", f"{rows[-1]['step']:07d}.png"))
        Path(label, "metrics.jsonl").write_text("\n".join(map(json.dumps, rows)))
        trials.append(Trial(plan.loaded.experiment, Path(label), jaxgan.Diverged("") if label in diverging else run))
    numbers = {name: np.asarray(value) for name, value in part.measure(*trials).items()}
    for figure in part.draw(numbers).values():
        figure.set_layout_engine("none")  # which is most of the time that drawing takes
        figure.savefig(io.BytesIO(), format="raw", dpi=20)
    return numbers, [row.measured for row in part.tabulate(numbers)], run


def test_tfgans_grids_are_those_of_training():
    numbers, values, run = replayed(tfgan.parts["tutorial"], {"scores/frechet": [9, 8, 7, 6]})
    assert numbers["steps"].tolist() == [10, 20, 30, 40] and values == [6]
    np.testing.assert_array_equal(numbers["grids"][0, 2, 3], run.sample(100)[23])


def test_the_rate_claim_tells_digits_from_black_from_divergence():
    _, values, _ = replayed(tfgan.parts["rate"], {"scores/frechet": [9, 8, 7, 6]}, diverging=["seed2"])
    np.testing.assert_array_equal(values, [[0, 1, np.nan], [0, 1, 0], [6, 6, np.nan]])


def test_the_strip_counts_epochs_of_the_data_in_use():
    numbers, values, run = replayed(mlp.parts["mnist"], {}, "batch_size=30")
    assert values[0] == 4
    np.testing.assert_array_equal(numbers["strip"][-1], run.sample(16))


def test_copies_of_the_training_data_are_found():
    log = {name: [0, 0, 0, index / 10] for index, name in enumerate(quickdraw.LOGGED.values())}
    numbers, values, _ = replayed(quickdraw.parts["sketches"], log)
    assert values[:4] == pytest.approx([0.3, 0.4, 0.5, 0], abs=1e-4) and values[4] > 1
    np.testing.assert_array_equal(numbers["nearest"], np.concatenate(numbers["samples"]))


def test_interpolations_run_from_one_latent_to_another():
    np.save("colour.npy", np.random.RandomState(0).randint(0, 256, (50, 12, 20, 3), "uint8"))
    numbers, _, run = replayed(dcgan.parts["colour"], {}, "image_size=12x20", images=["data=colour.npy"])
    np.testing.assert_array_equal(numbers["interpolations"][1, [0, -1]], run.data.examples[[1, 6]])


def test_real_digits_are_classified_as_their_labels(monkeypatch):
    monkeypatch.setattr(dcgan, "PER_CLASS", 25)
    _, (mean, worst), _ = replayed(dcgan.parts["conditional"], {})
    assert mean >= 0.95 and worst >= 0.8


def test_table_1_takes_the_best_checkpoint_and_the_test_split(monkeypatch):
    shades = ["data=shades", "split=train", "evaluation.split=train", "evaluation.count=5"]

    def load(path, checkpoint):
        run = Replay(execute(bundled()["goodfellow_mnist"], tuple(shades))[0])
        run.step = {"best": 20}[checkpoint]
        return run

    monkeypatch.setattr(goodfellow2014, "load", load)
    for split, shade in (("train", 0), ("test", 51)):
        for name in "ab":
            pictures.save_png(np.full((2, 2, 1), shade, "uint8"), Path("shades", split, f"{name}.png"))
    _, values, _ = replayed(goodfellow2014.parts["mnist"], {"scores/parzen": [1, 4, 2, 3]}, images=shades)
    # Validation images on the centres choose the least sigma, and each of a test image's 4 pixels is 2 sigmas away.
    assert values[:3] == pytest.approx([4 * (-2 - np.log(0.1 * np.sqrt(2 * np.pi))), 0.1, 20], abs=1e-5)


def test_the_estimate_is_minus_the_critics_loss():
    log = {"discriminator/real": [-5, -4, -3, -2], "discriminator/fake": [1] * 4, "scores/frechet": [9, 7, 8, 1]}
    numbers, values, _ = replayed(wgan.parts["mlp"], log, "log_every=100")
    assert numbers["estimate"][1].tolist() == [4, 3, 2, 1] and values == pytest.approx([0.8, 1])


def test_toy_scores_are_laid_out_by_method_and_seed():
    numbers, values, _ = replayed(wgan.parts["gaussians8"], {}, diverging=["gan_seed0", "wgan_seed3"])
    assert np.argwhere(np.isnan(values[:3])).tolist() == [[0, 0], [1, 3]] and np.nanmin(values[:3]) == 8
    assert np.nanmean(values[3:]) == pytest.approx(1 - np.exp(-4.5), abs=0.01)  # within 3 deviations, in a plane
    np.testing.assert_allclose(numbers["critics"][1, 0], wgan.SIDE)  # a row runs along the first coordinate


def test_the_true_grid_scores_as_theory_says():
    _, (found, near, kl, least, most), _ = replayed(modes.parts["grid25"], {}, diverging=["seed4"])
    np.testing.assert_array_equal(found, [25, 25, 25, 25, np.nan])
    assert (near[0], kl[0]) == pytest.approx((1 - np.exp(-4.5), 0), abs=0.01) and 0.85 < least[0] < 1 < most[0] < 1.15


def test_codes_that_are_the_digits_in_another_order_agree(monkeypatch):
    def latents(run, count):
        return np.eye(18)[(3 * run.data.labels[:count] + 1) % 10]

    monkeypatch.setattr(codes, "COUNT", 200)
    monkeypatch.setattr(Replay, "latents", latents)
    monkeypatch.setattr(Replay, "generate", lambda run, z: run.data.examples[z[:, :10].argmax(axis=1)])
    numbers, (agreement, _), run = replayed(codes.parts["infogan"], {"scores/frechet": [4, 3, 2, 1]})
    assert min(agreement) > 0.97
    np.testing.assert_array_equal(numbers["sheets"][1, :, 0], run.data.examples[(3 * np.arange(10) + 1) % 10])


@pytest.mark.filterwarnings("ignore:.*cannot fix the covariance")
def test_small_data_tells_copies_from_held_out_images(monkeypatch):
    monkeypatch.setattr(small_data, "SEARCHED", 50)
    part = small_data.part(jaxgan.metrics.RawPixels(), "train[-100:]", 0.25, "image_size=28")
    plans = reproduce._plan("", part, ["steps=40", *FEW_DIGITS]).values()
    assert [(plan.name, plan.loaded.experiment.steps) for plan in plans] == [("images", 40), ("dcgan", 10)]
    numbers, values, _ = replayed(part, {})
    assert values[4:6] == pytest.approx([0, 0], abs=1e-3) and min(values[6:]) > 0.1
    np.testing.assert_array_equal(*numbers["pairs"][1])


def test_translations_are_scored_against_their_targets_and_reconstructions_against_their_inputs():
    np.save("a.npy", inputs := np.random.RandomState(0).randint(60, 100, (8, 12, 12, 3), "uint8"))
    np.save("b.npy", inputs + 51)
    images = ["data=b.npy", "inputs=a.npy", "image_size=12"]
    numbers, values, _ = replayed(pix2pix.parts["losses"], {}, images=images)
    assert numbers["pictures"].shape == (6, 5, 12, 12, 3) and values[:3] == pytest.approx([0.2] * 3)
    assert replayed(cyclegan.parts["cycles"], {}, images=images)[1] == pytest.approx([0.2, 0.2])


def test_the_papers_own_pix2pix_is_one_setting_away():
    np.save("black.npy", np.zeros((2, 8, 8, 3), "uint8"))
    for size, width, steps in ((8, 16, 8_000), (256, 64, 80_000)):
        plans = reproduce._plan(
            "", pix2pix.parts["losses"], ["data=black.npy", "inputs=black.npy", f"image_size={size}"]
        )
        both = plans["both"].loaded.experiment
        assert (both.generator.network.width, both.steps) == (width, steps)
        assert both.generator.optimizer.args == (jaxgan.Ramp(2e-4, 0, steps // 2, steps // 2), 0.5)


def test_stylegan2_has_the_papers_widths_above_32_pixels_and_one_run_without_augmentation():
    np.save("black.npy", np.zeros((5, 8, 8, 3), "uint8"))
    for size, width in ((32, 512), (36, None)):
        plans = reproduce._plan("", stylegan2.parts["ada"], ["data=black.npy", f"image_size={size}"])
        ada, plain = (plan.loaded.experiment for plan in plans.values())
        assert ada.generator.network.channel_base == plain.discriminator.network.channel_base == width
        assert ada.adaptive and plain.augment is None


def test_stylegan2s_table_keeps_samples_and_held_out_pictures_apart():
    errors = np.array([[0, 0], [1, 2], [3, 4]], "uint8").repeat(stylegan2.SHOWN, axis=1)
    rows = stylegan2.tabulate_styles({"projection": errors[..., None, None, None], "deviation": np.full(2, 5)})
    assert [row.measured for row in rows] == [5, 1, 3, 2, 4] and "samples into w+" in rows[2].quantity


def test_rank_correlation_shares_tied_ranks():
    assert wgan.rank_correlation(np.array([1, 2, 2, 9]), np.array([4, 3, 2, 1])) == pytest.approx(-(0.9**0.5))
    assert np.isnan(wgan.rank_correlation(np.ones(3), np.arange(3)))


def test_running_median_drops_a_spike():
    assert figures.running_median(np.array([0, 1, 90, 3, 4, 5]), 3).tolist() == [0.5, 1, 3, 4, 4, 4.5]


def test_moments_scale_with_the_run():
    assert closest(range(10, 101, 10), [200, 1_000, 5_000], 100) == [10, 20, 100]


def test_a_sheet_keeps_every_pixel():
    image = np.random.RandomState(0).randint(0, 255, (1, 1, 5, 7, 3), "uint8")
    figures.save(figures.sheet(image, width=27), Path("sheet.png"))
    np.testing.assert_array_equal(np.array(Image.open("sheet.png"))[8:-8, 8:-8], image[0, 0].repeat(3, 0).repeat(3, 1))
