"""L1, PSNR, SSIM and LPIPS: their values, and their use in training and in `jaxgan eval`."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import flax.linen as nn
import least
import numpy as np
import paired_references as references
import pytest
from PIL import Image
from safetensors.numpy import save_file

import jaxgan
from jaxgan import Dataset, Evaluation, InputError, Perceptual
from jaxgan.config.description import describe
from jaxgan.data.derived import Noisy
from jaxgan.metrics import KID, L1, LPIPS, PSNR, SSIM, RawPixels, lpips
from jaxgan.pretrained import VGG
from jaxgan.run.reference import HELD_OUT
from jaxgan.run.scores import scorer_for
from jaxgan.shell.eval_data import recorded_spec

EXPECTED = dict(np.load(references.PATH))
RANDOM = np.random.RandomState(0)
INPUTS = RANDOM.randint(0, 200, (30, 4, 4, 1), np.uint8)
GAPS = np.arange(1, 31, dtype=np.uint8)  # between each input and its target
TARGETS = INPUTS + GAPS[:, None, None, None]
NAMES = [f"{number}.png" for number in range(30)]
TEST = slice(10, 30)  # more than are compared at a time


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    backbone, linear = references.save_weights(tmp_path_factory.mktemp("lpips"))
    return LPIPS(VGG(backbone), linear)


@pytest.mark.parametrize(("case", "options"), [("rgb", {}), ("grey", {}), ("luma", {"luma": True, "border": 2})])
def test_psnr_and_ssim_equal_scikit_images(case, options):
    pairs = references.pairs(1 if case == "grey" else 3)
    assert PSNR(**options)(*pairs) == pytest.approx(EXPECTED[f"{case}_psnr"], abs=1e-9)
    assert SSIM(**options)(*pairs) == pytest.approx(EXPECTED[f"{case}_ssim"], abs=1e-9)


def test_lpips_equals_the_packages_and_equal_images_have_scores(narrow):
    fake, real = references.pairs()
    assert narrow(fake, real) == pytest.approx(EXPECTED["rgb_lpips"], abs=1e-6)
    assert narrow(*references.pairs(1)) == pytest.approx(EXPECTED["grey_lpips"], abs=1e-6)
    assert [metric(real, real) for metric in (L1(), PSNR(), SSIM(), narrow)] == pytest.approx([0, 100, 1, 0])


def test_vgg_19_equals_torchvisions_and_leaves_its_classifier_unread():
    save_file(references.vgg_tensors(19), "vgg19.safetensors")
    network = VGG("vgg19.safetensors")
    maps = jaxgan.pretrained.frozen.jit_for_scores(network.from_pixels)(references.pairs()[1])
    np.testing.assert_allclose(maps["conv5_4"], EXPECTED["vgg19_conv5_4"], atol=1e-5)
    assert maps["conv5_4"].min() < 0 == maps["relu5_4"].min()
    assert all(name.startswith("params.features.") for name in network.load().arrays)
    with pytest.raises(InputError, match="needs a VGG-16"):
        LPIPS(network, references.save_weights(".")[1]).load((16, 16, 3))


def test_what_cannot_be_measured(narrow):
    for metric, message in [(SSIM(), "11x11"), (narrow, "16x16"), (PSNR(border=2), "5x5")]:
        with pytest.raises(InputError, match=f"at least {message}, and these are 4x4"):
            metric(INPUTS, TARGETS)
    for fake in (INPUTS[:1], INPUTS / 255, INPUTS[:, :2]):
        with pytest.raises(InputError, match="targets of one shape"):
            L1()(fake, TARGETS)
    scorer = Evaluation(metrics={"l1": L1()}).scorer(Dataset(TARGETS))
    for fake in (INPUTS[:29], np.concatenate([INPUTS, INPUTS])):
        with pytest.raises(InputError, match="one sample for each of the 30 targets"):
            scorer(fake)


def test_the_linear_layers_are_found_checked_and_recorded(narrow, monkeypatch):
    metric = replace(narrow, weights=None)
    with pytest.raises(InputError, match=r"nowhere://vgg\.pth.*\n.*\$JAXGAN_DATA/lpips"):
        metric.load((16, 16, 3))
    monkeypatch.setenv("JAXGAN_DATA", "data")
    monkeypatch.setattr(lpips, "FILE", "vgg.safetensors")
    Path("data/lpips").mkdir(parents=True)
    content = Path(shutil.copy(narrow.weights, "data/lpips/vgg.safetensors")).read_bytes()
    with pytest.raises(InputError, match="checksum is wrong"):
        metric.load((16, 16, 3))
    monkeypatch.setattr(lpips, "SHA256", hashlib.sha256(content).hexdigest())
    protocols = Evaluation(metrics={"a": metric, "b": narrow}).scorer(Dataset(references.pairs()[1])).protocols
    assert protocols["a"] == protocols["b"] and protocols["a"]["linear_weights"] == lpips.SHA256


class Identity(nn.Module):
    @nn.compact
    def __call__(self, z, labels, shape, train):
        return labels + 0 * self.param("unused", nn.initializers.zeros, ())


def save(folder, images, names=NAMES):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, image in zip(names, images, strict=False):
        Image.fromarray(image[..., 0]).save(Path(folder, name))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its results are its inputs, so each pair's L1 is known. The targets are the left halves."""
    folder, both = tmp_path_factory.mktemp("pairs"), np.concatenate([TARGETS, INPUTS], axis=2)
    save(folder / "data/train", both[:10])
    save(folder / "data/test", both[TEST])
    evaluation = Evaluation(features=RawPixels(), metrics={"psnr": PSNR(), "kid": KID()}, split=HELD_OUT, count=500)
    generator = replace(least.experiment.generator, network=Identity(), terms={"l1": jaxgan.Reconstruction()})
    settings = {"data": folder / "data", "direction": "BtoA", "layout": "AB", "conditional": True, "latent": None}
    experiment = replace(least.experiment, generator=generator, evaluation=evaluation, steps=1, **settings)
    return jaxgan.train(experiment, folder / "run")


def test_training_and_eval_score_each_held_out_pair_once(run, cli):
    scores = jaxgan.evaluate(run)
    assert scores["psnr"].value == pytest.approx(np.mean(20 * np.log10(255 / GAPS[TEST])))
    assert scores["kid"].value == pytest.approx(KID()(*(x[TEST].reshape(20, -1) / 255 for x in (INPUTS, TARGETS))))
    assert all(run.log()[-1][f"scores/{name}"] == pytest.approx(score.value) for name, score in scores.items())
    protocols = json.loads((run.path / "protocols.json").read_text())[0]["protocols"]
    assert protocols == {name: score.protocol for name, score in scores.items()}
    assert jaxgan.evaluate(run, metrics="kid")["kid"] == scores["kid"]
    assert jaxgan.evaluate(run, run.data_path, metrics="psnr")["psnr"] == scores["psnr"]
    assert jaxgan.evaluate(run, metrics="kid", count=50)["kid"].protocol["count"] == 50
    own = jaxgan.evaluate(run, metrics="l1", overrides=["split=train"])["l1"]
    assert own.value == pytest.approx(GAPS[:10].mean() / 255) and "features" not in own.protocol
    with pytest.raises(InputError, match="at most 20"):
        jaxgan.evaluate(run, count=21)


def test_an_exports_derived_inputs_are_made_again_from_its_settings(run):
    entries = describe(replace(run.experiment, inputs=Noisy(3.0)))
    export = SimpleNamespace(data_path=None, settings={entry.path: entry.value for entry in entries})
    assert recorded_spec(export).inputs == Noisy(3.0)


def test_a_count_takes_random_pairs_and_keeps_them_together():
    evaluation = Evaluation(metrics={"l1": L1()}, count=5, reference_count=20)
    scorer = evaluation.scorer(Dataset(TARGETS, INPUTS))
    rows = [np.flatnonzero((x == INPUTS).all(axis=(1, 2, 3)))[0] for x in scorer.inputs]
    assert max(rows) > 5 and scorer(scorer.inputs)["l1"].value == pytest.approx(GAPS[rows].mean() / 255)


def test_which_inputs_training_scores(run, capsys):
    def scorer(evaluation, **changes):
        experiment = replace(run.experiment, **{"evaluation": evaluation, "direction": None, "layout": None, **changes})
        return scorer_for(experiment, experiment.load_data())

    pairs, domains = Dataset(TARGETS, INPUTS), Dataset(TARGETS, INPUTS[:7], paired=False)
    mixed = Evaluation(metrics={"kid": KID(), "l1": L1()}, split=HELD_OUT)
    assert list(scorer(mixed, data=pairs).protocols) == ["l1"] and "training pictures" in capsys.readouterr().out
    assert scorer(mixed, data=pairs, split="fit").count == 6 and "training pictures" not in capsys.readouterr().out
    kid = Evaluation(features=RawPixels(), metrics={"kid": KID()})
    unpaired = scorer(kid, data=domains)
    assert np.array_equal(unpaired.inputs, INPUTS[:7]) and unpaired.protocols["kid"]["reference_count"] == 30
    as_stored_runs_have_it = scorer(kid, data=pairs).protocols["kid"]
    assert as_stored_runs_have_it["count"] == 2_000 and "inputs" not in as_stored_runs_have_it
    with pytest.raises(InputError, match="unpaired, so no result has a target for l1"):
        scorer(mixed, data=domains)
    with pytest.raises(InputError, match="this run takes no images"):
        scorer(mixed, data=pairs, conditional=False)


def test_lpips_is_refused_where_a_loss_has_seen_its_backbone(run, narrow):
    generator = replace(run.experiment.generator, terms={"seen": Perceptual(1.0, narrow.backbone, ("conv1_1",))})
    experiment = replace(run.experiment, generator=generator, evaluation=Evaluation(metrics={"lpips": narrow}))
    with pytest.raises(InputError, match=r"trained against the weights of these features \(vgg\)"):
        scorer_for(experiment, Dataset(*references.pairs()))


def test_translated_files_are_matched_with_their_targets(run, cli):
    def l1(*words):
        return json.JSONDecoder().raw_decode(cli("eval", *words, "--metrics", "l1", "--json"))[0]["l1"]["value"]

    expected, own = pytest.approx(GAPS[TEST].mean() / 255), ("--against", run.data_path)
    nhwc = "source.layout=NHWC"
    save("results", INPUTS[TEST], [name.replace("png", "bmp") for name in NAMES])
    save("targets", TARGETS[TEST])
    np.savez("named.npz", images=INPUTS[TEST][::-1], names=NAMES[:20][::-1])
    np.save("short.npy", INPUTS[:19])
    assert l1("results", "--against", "targets") == l1("named.npz", "--against", "targets", nhwc) == expected
    assert l1("results", *own, "split=test", "direction=BtoA", "against.layout=AB") == expected
    assert jaxgan.evaluate(Dataset(INPUTS[TEST]), Dataset(TARGETS[TEST]), metrics="l1")["l1"].value == expected
    assert "psnr: grey from 0 to 1" in cli("eval", "results", "--against", "targets", "--metrics", "psnr")
    for words, message in [
        (("results", *own, "direction=BtoA", "against.layout=AB"), "no one partner for 10.bmp and 9 more"),
        (("results", *own, "split=test"), "look like pairs side by side"),
        (("short.npy", "--against", "targets", nhwc), "cannot be paired in order"),
    ]:
        assert message in cli("eval", *words, "--metrics", "l1", code=2)
