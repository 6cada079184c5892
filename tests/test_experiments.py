import re
import shutil
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import outcome

import jaxgan
from jaxgan.networks import ConvDiscriminator, ConvGenerator, DCGANDiscriminator, DCGANGenerator

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(("shape", "labels"), [((30, 30, 1), None), ((48, 80, 3), np.eye(3)[:2]), ((1, 5, 3), None)])
@pytest.mark.parametrize("networks", [(ConvGenerator, ConvDiscriminator), (DCGANGenerator, DCGANDiscriminator)])
def test_networks_take_their_shapes_from_the_data(networks, shape, labels):
    generator, discriminator = networks

    def both(key):
        fake, _ = generator().init_with_output(key, jnp.zeros((2, 7)), labels, shape, True)
        return fake, discriminator().init_with_output(key, fake, labels, True)[0]

    assert [x.shape for x in jax.eval_shape(both, jax.random.key(0))] == [(2, *shape), (2,)]


class Small(nn.Module):
    @nn.compact
    def __call__(self, x, labels, *rest):
        x = jnp.concatenate([x.reshape(len(x), -1), labels], axis=1)
        x = nn.Dense(1)(nn.leaky_relu(nn.Dense(32)(x)))
        return x.reshape(-1, *rest[0]) if len(rest) == 2 else x


def test_a_conditional_gan_learns_each_class_of_one_pixel_images():
    labels = np.arange(2000) % 2
    images = np.random.RandomState(0).normal(70 + 120 * labels, 15).astype("uint8").reshape(-1, 1, 1, 1)
    experiment = jaxgan.Experiment(
        data=jaxgan.Dataset(images, labels),
        conditional=True,
        generator=jaxgan.Player(Small(), jaxgan.Call(optax.adam, 5e-4, b1=0.0)),
        discriminator=jaxgan.Player(Small(), jaxgan.Call(optax.adam, 1e-2, b1=0.0)),
        batch_size=128,
        loss=jaxgan.losses.non_saturating,
        latent=jaxgan.Normal(2),
        ema=0.995,
        steps=3000,
    )
    run = jaxgan.train(experiment, "run")
    for label, mean in enumerate((70, 190)):
        samples = run.sample(2000, label=label)
        assert (samples.mean(), samples.std()) == pytest.approx((mean, 15), abs=5)


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_example_in_the_docs_trains_resumes_and_samples(cli):
    Path("my_gan.py").write_text(examples("docs/experiments.md")[0])
    cli("train", "my_gan.py", "steps=6", "checkpoint_every=3", "--workdir", "straight")
    shutil.copytree("straight", "runs/my_gan", ignore=shutil.ignore_patterns("6", "*06.*"))
    assert "Resuming from step 3" in cli("train", "my_gan.py", "steps=6")
    assert outcome(Path("runs/my_gan")) == outcome(Path("straight"))
    Path("my_gan.py").unlink()
    cli("sample", "runs/my_gan", "--count", 3, "--out", "digits.npz")
    assert np.load("digits.npz")["images"].shape == (3, 28, 28, 1)


def test_the_update_order_and_the_loop_in_the_docs_run():
    names = {}
    for example in examples("docs/experiments.md"):
        exec(compile(example, "docs/experiments.md", "exec"), names)
    assert names["state"].step == 3
    assert [len(names["warm_up"](step)) for step in (0, 25, 500)] == [101, 6, 101]
