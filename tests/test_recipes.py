"""The bundled experiments against their sources' sizes, orders and formulas."""

import math
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import peer_references
import pytest
from helpers import few_digits, load, tiny_efficientnet
from jax.scipy.stats import norm
from jaxgan.experiments import cyclegan_fast, goodfellow_cifar10, goodfellow_mnist, quickdraw

import jaxgan
from jaxgan.game.step import initial_state
from jaxgan.run import checkpoints, logs
from jaxgan.shell.bundled import bundled
from jaxgan.shell.overrides import apply
from jaxgan.training.checks import check_settings

DIGIT = (28, 28, 1)


def recipe(name, *overrides):
    module = import_module(f"jaxgan.experiments.{name}")
    return apply(module.experiment, overrides, vars(module))


def dense(*widths):
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))


def convolutions(size, *channels):
    return sum(size**2 * inputs * outputs for inputs, outputs in pairwise(channels))


def traced(experiment, shape):
    """The shapes of the state after a step with each kind of phase, and of the step's metrics."""

    def first_step():
        labels = jnp.zeros((experiment.batch_size, 10)) if experiment.conditional else None
        batch = jaxgan.Batch(jnp.zeros((experiment.batch_size, *shape)), labels)
        phases = tuple(dict.fromkeys(experiment.updates(0)))
        batches = [batch for phase in phases if phase.fresh]
        return jaxgan.train_step(experiment, phases, jaxgan.init(experiment, batch), batches)

    return jax.eval_shape(first_step)


def counts(state):
    return [sum(x.size for x in jax.tree.leaves(player.params)) for player in (state.generator, state.discriminator)]


def image_networks(generator, discriminator):
    """Of these widths, for three halvings of a colour image to 4x4."""
    g, d = ([width, 2 * width, 4 * width] for width in (generator, discriminator))
    return (
        64 * 16 * g[2] + convolutions(4, 3, *g) + 2 * sum(g) + 3,
        convolutions(4, 3, *d) + sum(d) + dense(16 * d[2], 1),
    )


SMALL_GENERATOR = 256 * 1568 + convolutions(4, 32, 16, 8, 1) + 2 * (256 + 1568 + 16 + 8) + 1  # less its first layer
SMALL_CRITIC = convolutions(4, 1, 16, 32) + 16 + 32 + 1568 * 256 + 2 * 256 + dense(256, 1)
R3GAN_BODY = 8 * (dense(768, 1536) + dense(9 * 16, 1536) + 1536 * 768) + 4 * 4 * 768 + 3 * 768

# An example's shape, and the parameters of G and of D. What is taken from a source's count is the biases that batch
# normalisation would cancel. Where there is no count to quote, it is worked out from the layers.
SIZES = {
    "tfgan_mnist": (DIGIT, 6_659_809, 6_556_865),
    "mlp_mnist": (DIGIT, 561_184, 534_273),
    "quickdraw": (DIGIT, 837_377 - (3136 + 128 + 64 + 64), 720_833),
    "cdcgan_mnist": (DIGIT, 7_065_211 - (1024 + 6272 + 128), 3_769_479 - (74 + 1024)),
    "goodfellow_mnist": (DIGIT, 2_503_984, 1_231_441),
    "goodfellow_cifar10": (
        (32, 32, 3),
        dense(100, 8000, 8000, 3072),
        dense(3072, 5 * 1600) + dense(1600, 5 * 1600) + dense(1600, 1),
    ),
    "dcgan": (
        (64, 64, 3),
        dense(100, 4 * 4 * 512) + convolutions(5, 512, 256, 128, 64, 3) + 2 * (512 + 256 + 128 + 64) + 3,
        convolutions(5, 3, 64, 128, 256, 512) + 64 + 2 * (128 + 256 + 512) + dense(4 * 4 * 512, 1),
    ),
    "wgan_dcgan": (
        DIGIT,
        convolutions(4, 100, 256, 128, 64, 1) + 2 * (256 + 128 + 64),
        convolutions(4, 1, 64, 128, 256, 1) + 2 * (128 + 256),
    ),
    "wgan_mlp": (DIGIT, dense(100, 512, 512, 512, 784), dense(784, 512, 512, 512, 1)),
    "wgan_gp_toy": ((2,), dense(2, 512, 512, 512, 2), dense(2, 512, 512, 512, 1)),
    "goodfellow_1d": ((1,), dense(1, 4) + dense(1 + 4, 1), dense(1, 32, 32, 1)),
    "mnist_fast": (
        DIGIT,
        32 * 4 * 4 * 64 + convolutions(4, 64, 32, 16, 1) + 2 * (64 + 32 + 16) + 1,
        convolutions(4, 1, 16, 32, 64) + 16 + 32 + 64 + dense(4 * 4 * 64, 1),
    ),
    "infogan_mnist": (DIGIT, SMALL_GENERATOR + (12 + 6) * 256, SMALL_CRITIC + dense(256, 12)),
    "bigan_mnist": (DIGIT, dense(50, 512, 512, 784) + dense(784, 512, 512, 50) + 2 * 512, dense(784 + 50, 512, 512, 1)),
    "acgan_mnist": (DIGIT, SMALL_GENERATOR + (10 + 32) * 256, SMALL_CRITIC + dense(256, 10)),
    "quickstart": (DIGIT, SMALL_GENERATOR + 32 * 256, SMALL_CRITIC),
    "grid25": ((2,), dense(8, 128, 128, 128, 128, 2), 2 * 64 + dense(2 + 2 * 64, 64, 64, 1)),
    "images": (
        DIGIT,  # each of three maps has a gain and an offset from z, a noise strength and an output
        64 * 16 * 128 + convolutions(4, 128, 64, 32, 1) + (2 * 64 + 1) * (128 + 64 + 32) + 3 + 3,
        convolutions(4, 1, 48, 96, 192) + 48 + 96 + 192 + dense(16 * 192, 1),
    ),
    "stacked_mnist": ((28, 28, 3), *image_networks(48, 48)),
    "sngan_cifar10": (  # 4.28M and 1.05M
        (32, 32, 3),
        dense(128, 4 * 4 * 256) + 3 * (2 * 9 + 1) * 256**2 + 7 * 2 * 256 + dense(9 * 256, 3),
        dense(9 * 3, 128) + 7 * dense(9 * 128, 128) + dense(3, 128) + dense(128, 128) + dense(128, 1),
    ),
    "biggan_cifar10": ((32, 32, 3), 9_416_196, 2_415_170),
    "projected": ((256, 256, 3), 79_354_307, 10_331_328),
    "r3gan_stacked_mnist": ((32, 32, 3), R3GAN_BODY + 64 * 768, R3GAN_BODY + 768),  # 20.7M each
    "r3gan_cifar10": ((32, 32, 3), R3GAN_BODY + 10 * 64 + 128 * 768, 21_280_512),
    "stylegan2": ((256, 256, 3), 23_191_522, 24_001_089),
    "stylegan2_256": ((256, 256, 3), 24_767_458, 24_001_089),
    "stylegan2_1024": ((1024, 1024, 3), 30_370_060, 29_012_513),
    "stylegan2_cifar10": ((32, 32, 3), 20_215_315, 23_089_664),
    "pix2pix": ((256, 256, 3), 54_413_955, 2_768_705),
    "cyclegan": ((256, 256, 3), 2 * 11_378_179, 2 * 2_764_737),
    "stargan": ((128, 128, 3), 8_430_528, 44_762_048),
    "esrgan": ((128, 128, 3), 16_697_987, 14_499_401),
}
LABELS = {"pix2pix": (256, 256, 3), "cyclegan": (256, 256, 3), "stargan": (5,), "esrgan": (32, 32, 3)}

FAST = ("pix2pix_fast", "cyclegan_fast")


def offline(name):
    return [f"discriminator.network.backbone.weights={tiny_efficientnet()}"] if name in ("images", "projected") else []


@pytest.mark.parametrize("name", [name for name in bundled() if name not in FAST])
def test_at_full_size_the_parameters_are_the_sources_and_a_step_traces(name):
    (shape, *expected), experiment = SIZES[name], recipe(name, *offline(name))
    check_settings(experiment)
    labels = jnp.zeros((2, *LABELS.get(name, (10,)))) if experiment.conditional else None
    state = jax.eval_shape(lambda: jaxgan.init(experiment, jaxgan.Batch(jnp.zeros((2, *shape)), labels)))
    assert counts(state) == expected
    if name.startswith("r3gan"):  # whose second derivatives take seconds to trace through every block
        experiment, shape = recipe(name, *narrowed("channels=16 blocks=1")), (4, 4, 3)
    if name == "projected":
        experiment, shape = recipe(name, *offline(name), *narrowed("width=1", "taps=stem,")), (8, 8, 3)
    if name == "biggan_cifar10":
        experiment = recipe(name, *narrowed("channels=2,2 attention=None", "channels=2 halvings=0 attention=None"))
    if name.startswith("stylegan2"):  # with the lazy terms in every step
        experiment, shape = recipe(name, "updates=alternating", "augment=None", "augment_probability=0"), (4, 4, 3)
    # Other tests train these, or they differ from stylegan2 only in numbers.
    if name not in (*SMALL, *LABELS, *peer_references.SHAPES, "goodfellow_1d", "stylegan2_256", "stylegan2_1024"):
        metrics = traced(experiment, shape)[1]
        assert all(f"discriminator/{term}" in metrics for term in experiment.discriminator.terms)


def test_images_judges_a_large_photograph_in_frozen_features_and_by_its_colours():
    experiment, batch = recipe("images", *offline("images")), jaxgan.Batch(jnp.zeros((2, 683, 1024, 3)), jnp.eye(2))
    state = jax.eval_shape(lambda: initial_state(experiment, batch, 0, None))
    assert set(state.discriminator.params) == {"stage2", "stage3", "stage5", "stage7", "colours"}
    assert all("classes" in head for head in state.discriminator.params.values())
    assert state.generator.params["Dense_0"]["kernel"].shape[1] == 6 * 8 * 128  # the first map, of seven halvings
    photographs = state._replace(augment_probability=0.25)
    digits = photographs._replace(discriminator=state.discriminator._replace(params={}))
    assert [experiment.probability(photographs), experiment.probability(digits)] == [1, 0.25]
    assert recipe("images", "augment_probability=0.5").probability(photographs) == 0.5


@pytest.mark.parametrize(("name", "channels"), [("pix2pix_fast", (3, 1)), ("cyclegan_fast", (1, 3))])
def test_the_fast_translators_take_odd_sizes_and_sides_of_other_channels(name, channels, monkeypatch):
    monkeypatch.setenv("JAXGAN_DATA", str(Path.cwd()))
    (folder := Path(jaxgan.pretrained.EfficientNet.weights)).mkdir(parents=True)
    tiny_efficientnet(folder / "model.safetensors")
    monkeypatch.chdir(folder)  # from where the name is no path
    experiment = recipe(name, "discriminator.network.taps=stage2,", "generator.network.levels=2")
    batch = jaxgan.Batch(*(jnp.zeros((2, 21, 35, count)) for count in channels))
    _, metrics = jax.eval_shape(
        lambda: jaxgan.train_step(experiment, experiment.updates(0), initial_state(experiment, batch, 0, None), [batch])
    )
    assert {f"generator/{term}" for term in experiment.generator.terms} <= metrics.keys()


def test_a_skip_unet_with_an_open_gate_returns_its_input():
    network, x = jaxgan.networks.SkipUNet(2, levels=1), np.random.RandomState(0).uniform(-0.9, 0.9, (2, 5, 7, 1))
    shapes = jax.eval_shape(lambda: network.init(jax.random.key(0), None, x, (5, 7, 3), False))
    variables = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), shapes)
    variables["params"]["Dense_0"]["bias"][-1] = 30
    found = jax.jit(lambda: network.apply(variables, None, x, (5, 7, 3), False))()
    np.testing.assert_allclose(found, x.repeat(3, axis=3), atol=1e-5)


def test_the_terms_that_keep_a_scene_have_their_closed_forms():
    four = np.eye(4, dtype=np.float32).reshape(1, 2, 2, 4)  # about their mean, any two have a cosine of -1/3
    term = cyclegan_fast.PatchNCE(2.0, lambda x: {"pixels": x}, ("pixels",), temperature=0.5)
    total = math.log(math.exp(2) + 3 * math.exp(-2 / 3))
    for fake, own in ((3 * four + 1, 2), (four[:, ::-1], -2 / 3)):
        found = jax.jit(lambda x: term(SimpleNamespace(fake=x, outputs={"input": four})))(fake)
        assert found == pytest.approx(2 * (total - own), abs=1e-4)
    record = SimpleNamespace(fake=np.array([0.1, -0.3]).reshape(2, 1, 1, 1), outputs={"input": 0})
    assert cyclegan_fast.change(record, 2.0) == pytest.approx(0.1**2 + 0.3**2)


def order(experiment, step=100):
    """A letter for each update: B for both players at once, and lower case on the data and noise of the last."""
    phases = experiment.updates(step)
    letters = ["B" if len(phase.players) == 2 else phase.players[0][0].upper() for phase in phases]
    return "".join(letter if phase.fresh else letter.lower() for letter, phase in zip(letters, phases, strict=True))


def test_the_order_of_updates_is_each_sources():
    orders = {
        **dict.fromkeys(["tfgan_mnist", "projected"], "GD"),
        **dict.fromkeys(["stylegan2", "stylegan2_256", "stylegan2_1024", "stylegan2_cifar10"], "GD"),
        "quickdraw": "DdG",
        **dict.fromkeys(["mnist_fast", "infogan_mnist", "acgan_mnist", "grid25", "stacked_mnist"], "Dg"),
        "pix2pix": "Dg",
        **dict.fromkeys(["cyclegan", *FAST], "B"),
        "esrgan": "G",
        **dict.fromkeys(["quickstart", "goodfellow_1d", "r3gan_cifar10", "r3gan_stacked_mnist"], "DG"),
        **dict.fromkeys(["images", "bigan_mnist", "mlp_mnist", "goodfellow_mnist", "goodfellow_cifar10"], "B"),
        **dict.fromkeys(["dcgan", "cdcgan_mnist"], "Dgg"),
        **dict.fromkeys(["wgan_mlp", "wgan_dcgan", "wgan_gp_toy", "sngan_cifar10", "biggan_cifar10"], "DDDDDG"),
        "stargan": "DDDDDG",
    }
    assert {name: order(recipe(name)) for name in bundled()} == orders
    wgan = recipe("wgan_dcgan")
    assert [step for step in range(1100) if order(wgan, step) == 100 * "D" + "G"] == [*range(25), 500, 1000]
    assert [phase.inference for phase in recipe("quickdraw").updates(0)] == [(), ("generator",), ()]


def test_algorithm_1_is_an_override():
    experiment = recipe("goodfellow_mnist", "updates=alternating", "updates.critic_steps=3", "loss=minimax")
    assert order(experiment) == "DDDG" and experiment.loss is jaxgan.losses.minimax


def narrowed(generator, discriminator=None):
    settings = {"generator": generator, "discriminator": discriminator or generator}
    return [f"{player}.network.{one}" for player, some in settings.items() for one in some.split()]


SMALL = {
    **dict.fromkeys(["wgan_mlp", "wgan_gp_toy"], narrowed("hidden=8")),
    "cdcgan_mnist": narrowed("dense=8 channels=2", "dense=8 channels=2,2"),
    "quickdraw": narrowed(
        "channels=4,2 kernel_sizes=5,3 strides=2,1 transposed=False,False", "channels=2 kernel_sizes=3 strides=2"
    ),
    "goodfellow_mnist": [*narrowed("hidden=8"), "split=train"],
}


def trained(name, *overrides, scores=()):
    """A narrow run of three steps on small digits, its log's one row, and its state by dotted path."""
    small = [f"data={few_digits(100, step=2)}", "batch_size=8", "steps=3"]
    run = jaxgan.train(name, "run", [*small, *SMALL[name], *(scores or ["evaluation=None"]), *overrides])
    (row,) = logs.read(run.path / "metrics.jsonl")
    assert run.sample(2).shape == (2, 14, 14, 1)
    assert row["generator/gradient_norm"] > 0 and row["discriminator/gradient_norm"] > 0
    arrays = checkpoints.restore(run.path / "checkpoints")[1]
    return row, {".".join(path): array for path, array in arrays.items()}


@pytest.mark.parametrize(("name", "updates"), [("wgan_gp_toy", [3, 15]), ("cdcgan_mnist", [6, 3])])
def test_three_steps_make_so_many_updates_of_each_player(name, updates):
    row, state = trained(name)
    assert [state[f"{player}.optimizer.0.count"] for player in ("generator", "discriminator")] == updates
    assert all(row[f"discriminator/{term}"] > 0 for term in recipe(name).discriminator.terms)


def test_wgan_clips_the_critic_alone():
    assert (recipe("wgan_dcgan").generator.clip, recipe("wgan_dcgan").discriminator.clip) == (None, 0.01)
    _, state = trained("wgan_mlp", "updates.long_critic_steps=2")

    def largest(player):
        return max(abs(array).max() for path, array in state.items() if path.startswith(f"{player}.params"))

    assert largest("discriminator") == np.float32(0.01) < largest("generator")


def test_quickdraw_logs_accuracies_that_it_does_not_minimise():
    row, _ = trained("quickdraw")
    for name in ("discriminator/real_accuracy", "discriminator/fake_accuracy", "generator/accuracy"):
        assert 24 * row[name] == pytest.approx(round(24 * row[name])) and 0 <= row[name] <= 1  # of 3 batches of 8
    assert row["discriminator/loss"] == pytest.approx(row["discriminator/real"] + row["discriminator/fake"])
    record = SimpleNamespace(real_logits=jnp.array([1, 2, 3, -1]), fake_logits=jnp.array([-1, -2, -3, -4, 5]))
    found = [f(record) for f in (quickdraw.reals_passed, quickdraw.fakes_caught, quickdraw.fakes_passed)]
    assert found == pytest.approx([3 / 4, 4 / 5, 1 / 5])


def test_quickdraws_layer_options():
    options = narrowed(
        "transposed=True,False,True,False strides=4,2,1,1 batch_norm=False dropout=0.1 activation=leaky_relu",
        "batch_norm=True dropout=0 kernel_sizes=5,5,5,3",
    )
    state, _ = traced(recipe("quickdraw", *options), DIGIT)
    assert counts(state) == [
        dense(100, 4 * 4 * 64) + convolutions(5, 64, 128, 64, 64, 1) + 128 + 64 + 64 + 1,
        720_833 - (25 - 9) * 128 * 128 + (2 - 1) * (64 + 128 + 128),
    ]
    assert {"ConvTranspose_0", "UpsampleConv_0", "ConvTranspose_1"} < set(state.generator.params)
    with pytest.raises(jaxgan.InputError, match="one entry for each convolution"):
        recipe("quickdraw", "generator.network.strides=2,2")


def test_max_examples_cuts_a_folder_of_drawings_to_equal_shares(tmp_path):
    for number, (name, count) in enumerate({"camel": 9, "cat": 7, "fish": 30}.items()):
        np.save(tmp_path / name, np.full((count, 784), 10 + number, "uint8"))
    cut = load(tmp_path, max_examples=12)
    assert cut.summary.class_counts == (4, 4, 4) and (cut.examples[:, 0, 0, 0] == 10 + cut.labels).all()
    assert "max_examples=12 leaves out the last 9" in str(cut)
    assert len(load(tmp_path, max_examples=80_000)) == 21
    assert load(tmp_path, max_examples=2, split="train[-5:]").labels.tolist() == [1, 2]
    with pytest.raises(jaxgan.InputError, match="max_examples must be at least 1"):
        load(tmp_path, max_examples=0)


def test_goodfellows_generator_starts_at_the_mean_image():
    scores = ["evaluation.split=train[-20:]", "evaluation.count=64"]
    row, state = trained("goodfellow_mnist", "generator.optimizer.learning_rate=0", scores=scores)
    assert math.isfinite(row["scores/parzen"])
    mean = load("digits.npz").examples.mean(axis=0).ravel() / 255
    bias = state["generator.params.output.bias"]
    assert mean.min() == 0 and bias.min() == pytest.approx(math.log(1e-7))
    assert 1 / (1 + np.exp(-bias)) == pytest.approx(mean, abs=1e-6)


def test_goodfellows_discriminator_is_maxout():
    network, x = goodfellow_mnist.MaxoutDiscriminator((3,)), np.random.RandomState(0).randn(4, 6).astype("float32")
    logits, variables = jax.jit(lambda: network.init_with_output(jax.random.key(0), x, None, False))()
    first, last = (np.asarray(variables["params"][name]["kernel"]) for name in ("Dense_0", "output"))
    assert -0.005 <= first.min() < -0.004 and 0.004 < first.max() <= 0.005
    assert logits == pytest.approx(np.max([x @ piece for piece in np.split(first, 5, axis=1)], axis=0) @ last, 1e-4)


def test_goodfellows_rate_falls_and_momentum_rises():
    sgd = goodfellow_mnist.experiment.generator.optimizer()

    @jax.jit
    def update(count):  # with a gradient of 1 now, and a velocity of 1
        state = jax.tree.map(lambda x: x + (count if x.dtype == "int32" else 1), sgd.init(jnp.zeros(())))
        return sgd.update(jnp.ones(()), state)[0]

    for epoch, momentum in {0: 0.5, 125: 0.6, 250: 0.7, 1000: 0.7}.items():
        assert update(500 * epoch) == pytest.approx(-0.1 / 1.000004 ** (500 * epoch) * (1 + momentum), 1e-5)


def test_cifar10_is_scaled_to_norm_55_and_samples_are_stretched():
    images = np.random.RandomState(0).randint(100, 152, (3, 8, 8, 3), "uint8")
    images[2] = 9
    pixels = goodfellow_cifar10.experiment.pixels
    x = np.asarray(jax.jit(pixels.encode)(images))
    assert np.linalg.norm(x.reshape(3, -1), axis=1) == pytest.approx([55, 55, 0], abs=1e-3)
    assert x.mean(axis=(1, 2, 3)) == pytest.approx(0, abs=1e-4)
    shown = np.asarray(jax.jit(pixels.decode)(x))
    assert (shown[:2] == 5 * (images[:2] - 100)).all() and not shown[2].any()


def test_in_one_dimension_training_follows_the_theory():
    experiment, x = recipe("goodfellow_1d"), np.linspace(-3, 4, 141, dtype="float32")

    def after(steps):
        """D's output, the two densities, and the Kolmogorov distance between them."""
        run = jaxgan.train("goodfellow_1d", "run", [f"steps={steps}", "sample_every=3000"])
        like = jax.eval_shape(lambda: jaxgan.init(experiment, jaxgan.Batch(jnp.zeros((1, 1)))))
        params = checkpoints.unflatten(checkpoints.restore(run.path / "checkpoints")[1], like).discriminator.params
        output = jax.nn.sigmoid(experiment.discriminator.network.apply({"params": params}, x[:, None], None, False))
        fake = np.sort(run.sample(20_000)[:, 0])
        distance = abs(norm.cdf(fake, 1, 0.5) - np.linspace(0, 1, len(fake))).max()
        generated = np.histogram(fake, len(x), (-3.025, 4.025), density=True)[0]
        return np.asarray(output), np.asarray(norm.pdf(x, 1, 0.5)), generated, distance

    output, data, generated, distance = after(200)
    assert distance > 0.3 and np.average(abs(output - 0.5), weights=data + generated) > 0.15
    assert np.average(abs(output - data / (data + generated)), weights=data + generated) < 0.06
    output, data, generated, distance = after(3000)
    assert distance < 0.02 and np.average(abs(output - 0.5), weights=data + generated) < 0.02
    values = [row["discriminator/loss"] for row in logs.read(Path("run/metrics.jsonl"))]
    assert np.mean(values[-20:]) == pytest.approx(math.log(4), abs=0.005)
