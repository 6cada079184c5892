"""pix2pix and CycleGAN: their networks and steps, and the crops and the pool that they train with."""

from dataclasses import replace
from functools import partial
from importlib import import_module

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import translation_references as references
from jaxgan.experiments import cyclegan, pix2pix

import jaxgan
from jaxgan.config.settings import build
from jaxgan.convolution import choice, forms
from jaxgan.game.framing import framed
from jaxgan.game.phases import PLAYERS
from jaxgan.game.pool import empty_pool, exchanged
from jaxgan.networks import PatchDiscriminator, ResNetGenerator, UNetGenerator
from jaxgan.run.checkpoints import flatten_paths, unflatten
from jaxgan.sampling.inference import DataRows, Inference
from jaxgan.shard import Shard
from jaxgan.shell.overrides import apply

KEY = jax.random.key(0)


def narrow(name, *overrides):
    module = import_module(f"jaxgan.experiments.{name}")
    widths = [f"{player}.network.width={references.WIDTH}" for player in PLAYERS]
    blocks = [f"generator.network.blocks={references.BLOCKS}"] if name == "cyclegan" else []
    return apply(module.experiment, [*widths, *blocks, *overrides], vars(module))


@pytest.mark.parametrize("name", references.INPUT_CHANNELS)
def test_a_step_is_pytorchs(name, monkeypatch):
    monkeypatch.setattr(choice, "on_cpu", lambda *_: forms.direct)  # which compiles soonest. The others have tests
    game, batch = narrow(name, "jitter=0", "flip=False"), jaxgan.Batch(*references.sides(name)[::-1])
    like = jax.eval_shape(partial(jaxgan.init, game), batch)
    arrays = {path: np.zeros(x.shape, x.dtype) for path, x in flatten_paths(like).items()}
    names = {path: ".".join([path[0], *path[2:]]) for path in arrays if path[1:2] == ("params",)}
    arrays |= {path: references.parameter(names[path], arrays[path].shape) for path in names}

    @jax.jit
    def step(state):
        state, metrics = jaxgan.train_step(game, game.updates(0), state, [batch])
        moments = {player: optax.tree.get(getattr(state, player).optimizer, "mu") for player in PLAYERS}
        return [metrics["discriminator/loss"], metrics["generator/loss"]], moments

    losses, moments = jax.device_get(step(unflatten(arrays, like)))
    stored = {key.split()[1]: x for key, x in np.load(references.STORED).items() if key.startswith(name)}
    assert losses == pytest.approx(stored.pop("losses"), 1e-5)
    assert stored.keys() == set(names.values())
    for path, moment in flatten_paths(moments).items():
        expected = stored[key := ".".join(path)]
        tolerance = 1e-3 * float(abs(expected).max()) + 1e-4  # a bias under a norm gets only rounding errors
        assert references.sketch(key, moment) == pytest.approx(expected, abs=tolerance), key


@pytest.mark.parametrize("network", [UNetGenerator(1), ResNetGenerator(1, 1)])
def test_a_generator_takes_other_sizes_than_it_was_made_for(network):
    def outputs():
        weights = network.init(KEY, None, jnp.zeros((1, 9, 12, 2)), (5,), True)
        return [network.apply(weights, None, jnp.zeros((1, *size, 2)), (5,), False) for size in ((3, 1), (37, 70))]

    assert [x.shape for x in jax.eval_shape(outputs)] == [(1, 3, 1, 5), (1, 37, 70, 5)]


def test_patches_have_the_papers_number():
    def logits(halvings, size):
        x = jnp.zeros((1, size, size, 3))
        return jax.eval_shape(lambda: PatchDiscriminator(1, halvings).init_with_output(KEY, x, x, True)[0]).shape[1]

    assert [logits(0, 256), logits(1, 256), logits(3, 256), logits(5, 256), logits(3, 8)] == [256, 126, 30, 6, 2]


def test_cyclegan_takes_sides_of_different_channels():
    game, batch = narrow("cyclegan"), jaxgan.Batch(np.zeros((1, 8, 8, 3), "float32"), np.zeros((1, 8, 8, 1), "float32"))
    fakes, labels = jax.eval_shape(partial(jaxgan.init, game), batch).pool.fakes
    assert (fakes.shape, labels.shape) == ((50, 8, 8, 3), (50, 8, 8, 1))


def places(size):
    """64 images whose two channels are each pixel's row and column, as shares of the side."""
    return np.tile((np.indices((size, size), "float32").transpose(1, 2, 0) + 0.5) / size, (64, 1, 1, 1))


def moved(batch, **settings):
    return jax.jit(lambda batch: framed(replace(pix2pix.experiment, **settings), batch, KEY, Shard()))(batch)


def test_a_pair_of_two_sizes_is_cut_and_mirrored_alike():
    real, labels = map(np.asarray, moved(jaxgan.Batch(places(16), places(8)), crop=12, jitter=0.25))
    pooled = real.reshape(64, 6, 2, 6, 2, 2).mean(axis=(2, 4))
    np.testing.assert_allclose(pooled, labels, atol=0.02)  # where a pixel of the labels is 0.1
    assert np.diff(real[:, 5:7, 0, 0]) == pytest.approx(1 / 20, abs=0.003)
    assert set(np.floor(10 * labels[:, 1, 0, 0]).tolist()) == {1, 2, 3, 4, 5}
    assert 20 < (real[:, 0, 0, 1] > real[:, 0, -1, 1]).sum() < 44


def test_unpaired_sides_move_apart():
    real, labels = map(np.asarray, moved(jaxgan.Batch(places(4), places(4)), crop=3, jitter=0, paired=False))
    assert set(map(bytes, real)) == set(map(bytes, labels)) and len(set(map(bytes, real))) == 8
    assert (real == labels).all(axis=(1, 2, 3)).sum() < 20


@pytest.mark.parametrize(
    ("sizes", "crop", "message"),
    [((8, 2), 6, "a multiple of"), ((8, 3), 8, "by a whole factor")],
)
def test_a_crop_that_cannot_be_cut_is_refused(sizes, crop, message):
    with pytest.raises(jaxgan.InputError, match=message):
        moved(jaxgan.Batch(*map(places, sizes)), crop=crop)


def test_a_crop_takes_as_much_as_there_is():
    batch = jaxgan.Batch(places(16)[:, :8], places(4)[:, :2])
    assert [x.shape[1:3] for x in jax.eval_shape(partial(moved, crop=12), batch)] == [(8, 12), (2, 3)]


def test_a_u_net_samples_at_the_depth_that_its_crops_gave_it():
    game, images = narrow("pix2pix", "crop=4", "jitter=0", "flip=False"), np.zeros((1, 8, 8, 1), np.uint8)
    shapes = Inference(game, jaxgan.Dataset(images, images).summary, 1, DataRows())._shapes
    assert "down_1" in shapes.params and "down_2" not in shapes.params


def test_a_pool_fills_then_swaps_half_and_is_the_same_on_any_number_of_devices():
    def through(shard, fakes):
        compared = jaxgan.Pass(fakes, fakes, -fakes, -fakes)
        return exchanged(empty_pool(50, compared), compared, KEY, shard)

    fakes = np.arange(1.0, 1051)
    pool, (used, labels) = jax.device_get(jax.jit(partial(through, Shard()))(fakes))
    swapped = used != fakes
    assert not swapped[:50].any() and 450 < swapped.sum() < 550 and (used <= fakes).all() and (labels == -used).all()
    # Whatever went in has come out once, or is still there.
    assert sorted([*used[swapped], *pool.fakes[0]]) == [*fakes[:50], *fakes[swapped]]
    pools, (parts, _) = jax.jit(jax.vmap(partial(through, Shard("devices")), axis_name="devices"))(fakes.reshape(3, -1))
    assert (np.ravel(parts) == used).all() and (np.asarray(pools.fakes[0]) == pool.fakes[0]).all()


def test_a_label_map_can_keep_its_colours_and_still_move_with_its_example():
    game = replace(pix2pix.experiment, augment=jaxgan.DiffAugment(recolour_labels=False))
    both = jax.jit(lambda x: (game.augmented(KEY, x, 1.0), game.augmented_label(KEY, x, 1.0)))
    example, label = map(np.asarray, both(places(8)[0]))
    assert ((example == 0) == (label == 0)).all() and (label == 0).any()
    assert set(label.flat) <= {0, *places(8).flat} and not set(example.flat) <= {0, *places(8).flat}


def test_a_schedule_in_images_is_not_built_without_the_batch_size():
    ramp = jaxgan.Ramp(0, 1, images=100)
    assert (build(ramp, 0), build(ramp, 5, 10)) == (0, 0.5)
    with pytest.raises(jaxgan.InputError, match="needs the batch size"):
        build(ramp, 5)


def test_a_pool_is_refused_with_microbatches():
    with pytest.raises(jaxgan.InputError, match="A pool takes whole batches"):
        replace(cyclegan.experiment, microbatches=2)
