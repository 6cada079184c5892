import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import flax.linen as nn
import jax
import least
import numpy as np
import pytest
import tiny
from safetensors.numpy import load_file

import jaxgan
from jaxgan.run import checkpoints
from jaxgan.sampling.export import FORMAT

# The example in docs/exports.md, where importing anything else of ours or of Flax's fails.
ALONE = """
import re, sys
sys.modules.update(dict.fromkeys(["jaxgan", "flax", "optax", "orbax", "safetensors"]))
exec(re.search(r"```python\\n(from pathlib.*?)```", open(sys.argv[1]).read(), re.DOTALL)[1])
import numpy
numpy.save("alone.npy", images)
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A conditional run with both kinds of convolution, and its export."""
    folder = tmp_path_factory.mktemp("trained")
    np.savez(folder / "data.npz", images=tiny.images.repeat(2, axis=1), labels=np.arange(70) % 3)
    generator = jaxgan.Player(jaxgan.networks.ConvGenerator((4, 2), dense=4), tiny.adam)
    critic = jaxgan.Player(jaxgan.networks.DenseDiscriminator(()), least.sgd)
    experiment = replace(tiny.experiment, generator=generator, discriminator=critic, updates=jaxgan.Simultaneous())
    experiment = replace(experiment, data=folder / "data.npz", conditional=True, steps=10)
    run = jaxgan.train(experiment, folder / "run")
    jaxgan.export(run, folder / "export")
    return run, folder / "export"


def test_a_moved_export_gives_the_runs_samples_with_jax_alone(trained):
    run, export = trained
    shutil.copytree(export, "digits")
    subprocess.run([sys.executable, "-c", ALONE, Path(__file__).parents[1] / "docs/exports.md"], check=True)
    assert run.sample(10, seed=1).std() > 10
    np.testing.assert_allclose(np.load("alone.npy"), run.sample(10, seed=1).astype(int), atol=1)


def test_the_commands_take_an_export_as_they_take_its_run(trained, cli):
    run, export = trained
    cli("sample", export, "--count", 70, "--seed", 2, "--label", 1, "--truncation", 0.5, "--out", "a.npz")
    np.testing.assert_allclose(np.load("a.npz")["images"], run.sample(70, 2, 1, 0.5).astype(int), atol=1)
    scores = [jaxgan.evaluate(source, features="raw", count=70)["frechet"] for source in (export, run)]
    assert scores[0].value == pytest.approx(scores[1].value, 1e-3) and scores[0].protocol == scores[1].protocol
    assert "holds one generator" in cli("sample", export, "--raw", code=2)
    assert "export takes a run" in cli("export", export, "--out", "again", code=2)
    assert "is taken" in cli("export", run.path, "--out", export, code=2)


def test_an_export_holds_plain_convolutions_for_three_platforms_and_the_averaged_weights(trained):
    run, export = trained
    program = jax.export.deserialize(bytearray((export / "generate.jaxexport").read_bytes()))
    assert program.platforms == ("cpu", "cuda", "tpu") and "stablehlo.convolution" in program.mlir_module()
    saved = checkpoints.restore(run.path / "checkpoints").arrays
    weights = load_file(export / "weights.safetensors")
    np.testing.assert_array_equal(weights["params.output.kernel"], saved["ema", "output", "kernel"])
    assert jaxgan.load(export).classes == ("0", "1", "2") and not list(export.rglob("*.py"))


def test_damage_and_a_later_format_are_named(trained, cli):
    copy = Path(shutil.copytree(trained[1], "copy"))
    (copy / "inputs.jaxexport").write_bytes(b"half")
    assert "inputs.jaxexport is missing or damaged" in cli("sample", copy, code=2)
    (copy / "export.json").write_text(json.dumps({"jaxgan_export": FORMAT + 1}))
    assert "Upgrade" in cli("sample", copy, code=2)


def test_truncation_scales_the_latents_and_raw_weights_are_not_the_average(trained, cli):
    run = trained[0]
    np.testing.assert_array_equal(run.sample(5, 3, 0, truncation=0.5), run.generate(run.latents(5, 3) / 2, 0))
    assert "truncation is from 0 to 1" in cli("sample", run.path, "--truncation", "nan", code=2)
    raw = jaxgan.load(run.path, checkpoint=5, raw=True)
    saved = checkpoints.restore_at(run.path / "checkpoints", 5).arrays
    np.testing.assert_array_equal(raw._weights.params["output"]["bias"], saved["generator", "params", "output", "bias"])
    assert (raw.sample(5) != jaxgan.load(run.path, checkpoint=5).sample(5)).any()


class Noisy(nn.Module):
    @nn.compact
    def __call__(self, z, labels, shape, train):
        return nn.Dense(2)(z) + jax.random.normal(self.make_rng("params"), (len(z), *shape))


def test_a_generator_with_noise_of_its_own_exports_whole():
    experiment = replace(
        least.experiment,
        generator=jaxgan.Player(Noisy(), least.sgd),
        discriminator=jaxgan.Player(jaxgan.networks.DenseDiscriminator(()), least.sgd),
        data="gaussians8",
        steps=1,
        latent=lambda key: jax.random.normal(key, (2,)),
    )
    run = jaxgan.train(experiment, "run", [])
    jaxgan.export(run, "export")
    np.testing.assert_allclose(jaxgan.load("export").sample(70), run.sample(70), rtol=1e-5)
    with pytest.raises(jaxgan.InputError, match="cannot be truncated"):
        jaxgan.load("export").sample(1, truncation=0.5)


def test_an_export_holds_no_path_no_name_of_a_file_and_nothing_that_a_closure_captured(least, finished, cli):
    Path("hidden_data").mkdir()
    np.save("hidden_data/images.npy", np.random.RandomState(0).randint(0, 256, (40, 4, 4), "uint8"))
    Path("hidden_data/hidden_notes.txt").touch()
    finished.rename("hidden_run")
    least.rename("hidden_nets.py")
    Path("mine.py").write_text(
        "import argparse, dataclasses, hidden_nets\n"
        "def weighted(args, table='/home/hidden_table.csv'):\n"
        "    return lambda real, fake, file=table, files={table: 1}: (-args.weight * fake.mean(), -real.mean())\n"
        "loss = weighted(argparse.Namespace(weight=1.0, key='hidden_key'))\n"
        "experiment = dataclasses.replace(hidden_nets.experiment, loss=loss)\n"
    )
    cli("train", "mine.py", "data=hidden_data", "layout=NHW", "start_from=hidden_run", "--workdir", "run")
    cli("export", "run", "--out", "export")
    for path in Path("export").iterdir():
        assert not re.search(rb"hidden|\.py|/tmp|/home|<args>", path.read_bytes()), path
    assert "hidden_key" not in Path("run/config.json").read_text() + Path("run/report.html").read_text()
    assert jaxgan.load("export").settings["generator.network"] == "Generator"
    assert "40 of" in cli("eval", "export", "--features", "raw", "--count", 64)  # this account knows where the data is
