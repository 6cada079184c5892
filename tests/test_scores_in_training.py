"""Scores in the log, and the best checkpoint."""

import json
import os
import signal
from dataclasses import replace
from pathlib import Path

import least
import numpy as np
import pytest
import tiny
from helpers import outcome, saved_state

import jaxgan
from jaxgan.metrics import Frechet, RawPixels
from jaxgan.run import checkpoints
from jaxgan.run.scores import scorer_for

EXTRA = """
import dataclasses
from jaxgan.metrics import RawPixels
experiment = dataclasses.replace(experiment, evaluation=jaxgan.Evaluation(features=RawPixels(), count=70))
"""


PLAIN = replace(least.experiment, data=tiny.experiment.data, steps=20, log_every=5, checkpoint_every=5)


def scored(metric, **changes):
    evaluation = jaxgan.Evaluation(features=RawPixels(), metrics={"score": metric}, count=70)
    return replace(PLAIN, **{"evaluation": evaluation, "evaluate_every": 4, **changes})


class Scripted:
    """Gives these scores in turn. Its state is in a module, where it is no setting."""

    left = iter(())

    def __init__(self, *values):
        Scripted.left = iter(values)

    def __call__(self, fake, real):
        return next(Scripted.left)


def scores(run):
    return {row["step"]: row["scores/score"] for row in run.log() if "scores/score" in row}


def kept():
    return checkpoints.steps(Path("run/checkpoints"))


def test_scores_are_logged_as_eval_gives_them_and_change_no_weight():
    run, plain = jaxgan.train(scored(Frechet()), "run"), jaxgan.train(PLAIN, "plain")
    assert saved_state(run.path) == saved_state(plain.path)
    assert [row["step"] for row in run.log()] == [4, 5, 8, 10, 12, 15, 16, 20]
    assert plain.log()[-1].items() < run.log()[-1].items()
    score = jaxgan.evaluate(run, tiny.experiment.data.data, count=70)["score"]
    assert scores(run)[20] == pytest.approx(score.value)
    assert json.loads(Path("run/protocols.json").read_text())[0]["protocols"] == {"score": score.protocol}
    with pytest.raises(jaxgan.InputError, match="no best checkpoint"):
        jaxgan.load("plain", checkpoint="best")


def test_a_large_reference_is_cut_to_the_same_examples_each_time():
    def reference_mean(fake, real):
        return real.vectors.mean()

    data = PLAIN.load_data()
    evaluation = jaxgan.Evaluation(features=RawPixels(), metrics={"mean": reference_mean}, count=5, reference_count=7)
    score = evaluation.scorer(data)(data.examples[:5])["mean"]
    assert score.protocol["reference_count"] == 7 and score.value == pytest.approx(data.some(7).mean() / 255)
    assert replace(evaluation, reference_count=len(data) + 1).scorer(data).reference is data


def test_the_best_is_kept_also_when_training_on_takes_back_a_last_score():
    jaxgan.train(scored(Scripted(2.0, 3.0, 4.0, 5.0, 1.0), steps=17, checkpoint_every=1), "run")
    assert jaxgan.load("run", checkpoint="best").step == 17
    run = jaxgan.train(scored(Scripted(6.0, 7.0), steps=24, checkpoint_every=1), "run")
    assert scores(run) == {4: 2, 8: 3, 12: 4, 16: 5, 20: 6, 24: 7}
    assert kept()[0] == jaxgan.load("run", checkpoint="best").step == 4 and kept()[-3:] == [22, 23, 24]
    assert jaxgan.load("run", checkpoint=23).step == 23
    with pytest.raises(jaxgan.InputError, match=r"no checkpoint or snapshot of step 25\. It has .*4,"):
        jaxgan.load("run", checkpoint=25)


def test_scores_of_another_protocol_are_ranked_apart_and_the_old_best_stays():
    jaxgan.train(scored(Scripted(1.0, 2.0), steps=8), "run")
    experiment = scored(Scripted(9.0, 8.0, 10.0), checkpoint_every=1)
    jaxgan.train(replace(experiment, evaluation=replace(experiment.evaluation, count=64)), "run")
    assert jaxgan.load("run", checkpoint="best").step == 16 and 4 in kept()


def test_a_stop_while_scoring_loses_no_score(monkeypatch):
    chunks, calls = jaxgan.sampling.sampler.Sampler.chunks, []

    def interrupted(*args):
        calls.append(1)
        if len(calls) == 2:
            os.kill(os.getpid(), signal.SIGTERM)
        return chunks(*args)

    monkeypatch.setattr(jaxgan.sampling.sampler.Sampler, "chunks", interrupted)
    with pytest.raises(jaxgan.Stopped, match="saved at step 8"):
        jaxgan.train(scored(Frechet()), "run")
    assert outcome(jaxgan.train(scored(Frechet()), "run").path) == outcome(jaxgan.train(scored(Frechet()), "b").path)


def test_missing_weights_are_named_before_training(tiny, cli):
    tiny.write_text(tiny.read_text() + EXTRA)
    output = cli("train", tiny, "evaluation.features=Inception('absent.pth')", "--workdir", "run", code=2)
    assert "absent.pth" in output and not Path("run/config.json").exists()


def test_data_that_no_bundled_features_suit_goes_unscored(capsys):
    run = jaxgan.train(replace(PLAIN, evaluation=jaxgan.Evaluation(), steps=5), "run")
    assert "Scores: none" in capsys.readouterr().out
    assert not any(name.startswith("scores/") for name in run.log()[-1])


def test_a_run_gives_its_latents_and_both_networks():
    run = jaxgan.train(replace(tiny.experiment, steps=5), "run")
    np.testing.assert_array_equal(run.generate(run.latents(70, seed=3)[::-1]), run.sample(70, seed=3)[::-1])
    params = checkpoints.under(checkpoints.restore(Path("run/checkpoints")).arrays, "discriminator", "params")
    x = tiny.images[:5].reshape(5, -1) / 127.5 - 1
    hidden = np.tanh(x @ params["Dense_1", "kernel"] + params["Dense_1", "bias"])
    expected = hidden @ params["Dense_0", "kernel"][:, 0] + params["Dense_0", "bias"]
    np.testing.assert_allclose(run.discriminate(tiny.images[:5]), expected, atol=1e-5)
    with pytest.raises(jaxgan.InputError, match="uint8"):
        run.discriminate(tiny.images / 255)


def test_a_run_built_in_python_keeps_its_evaluation_and_its_split():
    jaxgan.train(scored(Frechet(), steps=4, max_examples=40), "run", ["evaluation.split=train[:60]"])
    assert jaxgan.load("run").experiment.evaluation.count == 70
    assert json.loads(Path("run/protocols.json").read_text())[0]["protocols"]["score"]["reference_count"] == 60
    with pytest.raises(jaxgan.InputError, match="is a run"):
        jaxgan.evaluate("mnist_5k", "run")


def test_a_score_outlives_another_interval_and_another_evaluation(capsys):
    jaxgan.train(scored(Scripted(2.0, 1.0), steps=5), "run")
    jaxgan.train(replace(PLAIN, checkpoint_every=1), "run")
    assert jaxgan.load("run", checkpoint="best").step == 5
    Path("run").rename("$(a run)")
    jaxgan.train(scored(Frechet()), "$(a run)")
    assert "scores nothing. Use `jaxgan eval '$(a run)'`" in capsys.readouterr().err


def test_a_cut_log_is_named_and_costs_no_best_checkpoint(capsys):
    jaxgan.train(scored(Scripted(1.0, 2.0), steps=8), "run")
    Path("run/metrics.jsonl").write_text(Path("run/metrics.jsonl").read_text()[:20])
    jaxgan.train(scored(Scripted(2.0, 3.0, 4.0), steps=16, checkpoint_every=2), "run")
    assert "lost its rows after step 0, up to step 5" in capsys.readouterr().err
    assert jaxgan.load("run", checkpoint="best").step == 4 and 4 in kept()


@pytest.mark.filterwarnings("ignore:.*cannot fix the covariance")
def test_a_singular_covariance_never_chooses_the_best():
    def scorer(examples, width, count=None):
        data = jaxgan.Dataset(np.random.RandomState(0).randn(examples, width).astype("float32"))
        found = scorer_for(replace(PLAIN, evaluation=jaxgan.Evaluation(count=count)), data)
        return list(found.protocols), found.count

    assert scorer(30, 8) == (["frechet"], 2_000)
    assert scorer(2_100, 2_048) == (["frechet"], 10_000)
    assert scorer(30, 8, count=8)[0] == scorer(8, 8)[0] == ["kid", "frechet"]
    with pytest.raises(jaxgan.InputError, match="to 1,000,000"):
        scorer(30, 8, count=10**9)
