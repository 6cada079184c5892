"""R3GAN, SNGAN and ADA's transforms, against closed forms and the numbers that baseline_references.py stored."""

from dataclasses import dataclass

import baseline_references as peer
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxgan import InputError, networks
from jaxgan.augmentations import ADA
from jaxgan.convolution.warping import warp

STORED, KEY = np.load(peer.STORED), jax.random.key(0)


def assert_close(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("name", peer.PAIRS)
def test_outputs_and_gradients_are_pytorchs(name):
    (generator, discriminator), held, labels = peer.PAIRS[name], peer.variables(name), peer.LABELS[name]

    def total(params):
        fake, _ = generator.apply(held["G"] | {"params": params["G"]}, peer.Z, labels, peer.SHAPE, True, mutable=True)
        logits, _ = discriminator.apply(held["D"] | {"params": params["D"]}, fake, labels, True, mutable=True)
        return logits.sum(), {"fake": fake, "logits": logits}

    gradient, found = jax.jit(jax.grad(total, has_aux=True))({player: held[player]["params"] for player in "GD"})
    found["gradient"] = np.concatenate([np.ravel(x) for x in jax.tree.leaves(gradient)])
    for part, array in found.items():
        assert_close(array, STORED[f"{name}.{part}"])


def test_r3gans_class_vectors_are_as_wide_as_its_last_stage_and_start_small():
    network = networks.R3GANDiscriminator((100,), 1, 2)
    vectors = jax.jit(lambda: network.init(KEY, jnp.ones((1, 1, 1, 1)), jnp.ones((1, 25)), True)["params"]["classes"])()
    assert vectors["kernel"].shape == (25, 100) and np.std(vectors["kernel"]) == pytest.approx(1 / 5 / 10, rel=0.05)


@dataclass(frozen=True)
class Given(ADA):
    """Takes the transforms' amounts in place of a key."""

    def draw(self, key, probability):
        return key


def test_each_of_adas_transforms_and_all_at_once_are_pytorchs():
    def total(image):
        changed = jax.vmap(lambda drawn: Given(cutout=1)(drawn, image, 1))(peer.DRAWN)
        return jnp.sin(changed[peer.MIDDLE]).sum(), changed

    gradient, changed = jax.jit(jax.grad(total, has_aux=True))(peer.IMAGE)
    for found, expected in zip(np.asarray(changed)[peer.MIDDLE], STORED["ada.middle"], strict=True):
        assert_close(found, expected)
    assert_close(gradient, STORED["ada.gradient"])
    blanked = np.asarray(changed)[list(peer.AMOUNTS).index("cutout")] == 0
    assert blanked[1:9, :9].all() and blanked.sum() == 8 * 9 * 3


def test_ada_is_the_identity_at_0_even_in_its_second_derivative():
    def penalty(x):
        return jnp.sum(jax.grad(lambda x: jnp.sum(augment(x) ** 3) / 3)(x) ** 2)

    def augment(x):
        return ADA(cutout=1)(KEY, x, 0.0)

    grey = peer.noise("grey", 5, 2, 1)
    same, second = jax.jit(lambda x: (augment(x), jax.grad(penalty)(x)))(grey)
    assert_close(same, grey, 1e-6)
    assert_close(second, 4 * grey**3, 1e-5)


def test_a_warp_reflects_without_end():
    smooth = np.add.outer(np.cos(np.linspace(0, np.pi, 9)), np.cos(np.linspace(0, np.pi, 12)))[..., None]
    moved = jax.jit(warp)(smooth, np.array([[1.0, 0, 21], [0, 1, -30]]))
    assert_close(moved, np.pad(smooth, ((0, 21), (30, 0), (0, 0)), "reflect")[21:, :12], 0.05)


def test_adas_transforms_have_the_papers_chances_and_sizes():
    augment, count = ADA(geometry=0.5, xfrac=0, colour=0.5, hue=0.5, cutout=1), 20_000
    drawn = jax.device_get(jax.jit(lambda: jax.vmap(augment.draw, (0, None))(jax.random.split(KEY, count), 0.8))())
    assert not drawn["xfrac"].any()
    assert np.mean(drawn["rotate"] + drawn["rotate_again"] > 0) == pytest.approx(0.4, abs=0.015)
    turn = np.pi / 3**0.5
    chances_and_deviations = {
        **{"xflip": (0.4, 0), "rotate90": (0.6, np.pi / 6**0.5), "xint": (0.8, 1 / 8 / 3**0.5), "scale": (0.4, 0.2)},
        **{"rotate": (1 - 0.6**0.5, turn), "aniso": (0.4, 0.2), "brightness": (0.4, 0.2), "contrast": (0.4, 0.5)},
        **{"lumaflip": (0.2, 0), "hue": (0.2, turn), "saturation": (0.4, 1), "cutout": (0.8, 0)},
    }
    for name, expected in chances_and_deviations.items():
        applied = drawn[name] != 0
        assert (applied.mean(), drawn[name][applied].std()) == pytest.approx(expected, rel=0.05), name


def test_ada_refuses_what_it_cannot_do():
    with pytest.raises(InputError, match="ADA's rotate is a number from 0 to 1"):
        ADA(rotate=-1)
    with pytest.raises(InputError, match="ADA takes images"):
        ADA()(KEY, np.ones(3), 1.0)
