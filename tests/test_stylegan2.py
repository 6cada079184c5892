"""StyleGAN2 against its PyTorch version and the paper's settings."""

from dataclasses import replace
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import stylegan2_references as peer
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxgan.experiments import stylegan2
from stylegan2_references import LABELS, REAL, SHAPE, Z

import jaxgan
from jaxgan import R1, Batch, InputError, PathLength, Phase, Player, layers
from jaxgan.config.settings import build
from jaxgan.game.apply import apply, named_method
from jaxgan.game.state import Weights
from jaxgan.networks import DenseDiscriminator, StyleGAN2Discriminator, StyleGAN2Generator
from jaxgan.shard import Shard


def test_outputs_penalties_and_gradients_are_pytorchs(monkeypatch):
    monkeypatch.setattr(layers, "normal", lambda noise, shape: peer.drawn(noise.path[0], shape))

    def record(params):
        params = unflatten_dict(params, sep=".")
        generator = peer.GENERATOR.bind({"params": params["g"]})
        discriminate = lambda x: peer.DISCRIMINATOR.apply({"params": params["d"]}, x, LABELS, True)  # noqa: E731
        return SimpleNamespace(
            generator=generator,
            discriminate=discriminate,
            input_gradients=lambda: [jax.grad(lambda x: discriminate(x).sum())(REAL)],
            real=REAL,
            fake=REAL,
            fake_labels=LABELS,
            keys=peer.keys(),
            latent=peer.LATENT,
            mean=jnp.mean,
        )

    def adversarial(record):
        loss = jax.nn.softplus(-record.discriminate(record.generator(Z, LABELS, SHAPE, True))).mean()
        return loss, {"mixed": record.generator.synthesis(peer.STYLES, SHAPE)}

    def r1(record):
        return R1(10.0)(record), {"logits": record.discriminate(REAL)}

    def path_length(record):
        value, target = PathLength()(record, peer.TARGET)
        return value, {"target": target}

    @jax.jit
    def ours(params):
        found = {}
        for term, player in {adversarial: "", r1: "d.", path_length: "g."}.items():
            (value, others), gradient = jax.value_and_grad(lambda p, term=term: term(record(p)), has_aux=True)(params)
            flat = jnp.concatenate([gradient[path].ravel() for path in sorted(params) if path.startswith(player)])
            found |= {term.__name__: value, f"{term.__name__} gradient": flat, **others}
        return found

    found, stored = ours(peer.parameters()), np.load(peer.STORED)
    assert set(found) == set(stored)
    for name, expected in stored.items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-3, atol=1e-5 * abs(expected).max(), err_msg=name)


def test_styles_are_mixed_at_one_cut_for_the_batch_and_only_in_training():
    network = replace(peer.GENERATOR, mixing=0.9)
    weights = Weights(unflatten_dict(peer.parameters(), sep=".")["g"], {})

    def styles(key):
        options = {"key": key, "method": named_method("styles")}
        cases = [(True, None), (False, None), (True, "last")]
        return [apply(network, weights, Z, LABELS, SHAPE, train, measuring=m, **options)[0] for train, m in cases]

    trained, sampled, measured = map(np.asarray, jax.jit(jax.vmap(styles))(jax.random.split(jax.random.key(0), 1000)))
    assert (sampled == sampled[:1, :, :1]).all() and (measured == sampled).all()
    is_own = np.isclose(trained, sampled).all(axis=3)
    cuts = is_own.sum(axis=2)
    assert (cuts == cuts[:, :1]).all() and (is_own == (np.arange(4) < cuts[..., None])).all()
    assert np.bincount(cuts[:, 0]) / 1000 == pytest.approx([0, 0.3, 0.3, 0.3, 0.1], abs=0.04)


class Quadratic(StyleGAN2Generator):
    """Has the mapping and the mixing, and a synthesis that compiles quickly."""

    def synthesis(self, styles, shape):
        return jnp.square(styles).reshape(len(styles), *shape)


def test_the_path_length_is_the_same_on_any_number_of_devices():
    generator = Player(Quadratic(w_size=2, mapping_layers=1, mixing=1.0), optax.sgd(1.0), {"length": PathLength()})
    critic = Player(DenseDiscriminator(hidden=(1,)), optax.sgd(1.0))
    game = jaxgan.Game(generator=generator, discriminator=critic, loss=jaxgan.losses.hinge, latent=peer.LATENT)
    real = jnp.zeros((4, 2, 2, 1))
    state = jax.tree.map(lambda x: np.ones(x.shape, x.dtype), jax.eval_shape(lambda: jaxgan.init(game, Batch(real))))

    def step(real, axis=None):
        after, metrics = jaxgan.train_step(game, [Phase(generator=("length",))], state, [Batch(real)], axis=axis)
        return after.generator.terms["length"], metrics["generator/length"], metrics["generator/gradient_norm"]

    def on_devices(count):
        return jax.vmap(lambda real: step(real, "devices"), axis_name="devices")(real.reshape(count, -1, 2, 2, 1))

    whole, split = jax.jit(lambda: (step(real), on_devices(2)))()
    assert whole[0] != 1 and whole[2] > 0
    np.testing.assert_allclose(np.transpose(split), [whole, whole], rtol=1e-4)
    with pytest.raises(InputError, match="shrink=1"):
        jax.eval_shape(lambda: on_devices(4))


def test_weights_start_unscaled_and_styles_start_at_1():
    network = StyleGAN2Generator(widest=16, w_size=64, mapping_layers=1)
    params = jax.jit(lambda: network.init(jax.random.key(0), Z, None, (4, 4, 1), False))()["params"]
    layer = params["conv4"]
    weights = (params["mapping"]["dense0"]["kernel"], params["constant"], layer["kernel"], layer["style"]["kernel"])
    assert [np.asarray(x).std() for x in weights] == pytest.approx([100, 1, 1, 1], rel=0.15)
    assert (np.asarray(layer["style"]["bias"]) == 1).all() and not np.asarray(layer["bias"]).any()


def shapes(network, *inputs):
    variables = jax.eval_shape(lambda: network.init(jax.random.key(0), *inputs, False))
    return {path: x.shape for path, x in flatten_dict(variables["params"], sep=".").items()}


def test_a_conditional_network_can_take_every_weight_of_an_unconditional_one_but_the_output():
    conditional = {path: x.shape for path, x in peer.parameters().items()}
    found = {"g": shapes(peer.GENERATOR, Z, None, SHAPE), "d": shapes(peer.DISCRIMINATOR, REAL, None)}
    left = {path for path, shape in flatten_dict(found, sep=".").items() if conditional.get(path) != shape}
    assert left == {"d.output.kernel", "d.output.bias"}


def test_the_auto_preset_follows_the_image_size_and_the_batch_size():
    real = np.empty((4, 256, 256, 0))
    record = SimpleNamespace(real=real, shard=Shard(microbatches=4), input_gradients=lambda: [np.full(4, 2**0.5)])
    assert [stylegan2.AutoR1()(record), stylegan2.AutoR1(3.0)(record)] == pytest.approx([0.8192, 3])
    half_lives = np.log(0.5) / np.log(build(stylegan2.experiment.ema, np.array([100, 10**6]), batch_size=16))
    assert 16 * half_lives == pytest.approx([0.05 * 1600, 5000], rel=1e-3)
    phases = [(phase.generator, phase.discriminator, phase.scale) for phase in stylegan2.experiment.updates(15)]
    assert phases == [(True, False, 1), (("path_length",), False, 4), (False, True, 1), (False, ("r1",), 16)]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: StyleGAN2Generator().num_styles((2,)), "takes images"),
        (lambda: StyleGAN2Generator(32).num_styles((64, 64, 3)), "no channels at the size 64"),
        (lambda: peer.GENERATOR.bind({}).synthesis(peer.STYLES[:, :3], SHAPE), r"batch of styles \(4, 5\)"),
        (lambda: StyleGAN2Generator(mixing=9), "mixing is a probability"),
        (lambda: StyleGAN2Discriminator(group_size=0), "group_size must be at least 1"),
        (lambda: stylegan2.AutoR1(-1.0), "gamma must be 0 or more"),
        (lambda: PathLength(decay=1), "decay under 1"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
