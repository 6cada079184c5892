from functools import partial

import jax.numpy as jnp
import pytest

from jaxgan import losses

REAL, FAKE = jnp.array([-5.0, 1.4, 12.5, 2.7]), jnp.array([10.0, 4.4, -5.5, 3.6])


# The inputs are those of TF-GAN's tests. The values are from there, or from the formulas in float64.
@pytest.mark.parametrize("shape", [(4,), (2, 2)])
@pytest.mark.parametrize(
    ("loss", "generator", "discriminator"),
    [
        (losses.non_saturating, 1.38582, 5.833866),
        (partial(losses.non_saturating, real_target=0.875), 1.38582, 6.19637),
        (losses.minimax, -4.510821, 5.833866),
        (losses.least_squares, 17.69625, 41.73375),
        (losses.wasserstein, -3.125, 0.225),
        (losses.hinge, -3.125, 6.75),
    ],
)
def test_reference_values(loss, generator, discriminator, shape):
    found, parts = loss(REAL.reshape(shape), FAKE.reshape(shape))
    assert (found, parts["real"] + parts["fake"]) == pytest.approx((generator, discriminator), abs=1e-5)


def test_the_relativistic_losses_have_their_reference_values():
    assert losses.relativistic(REAL, FAKE) == pytest.approx((4.597435, 4.822435), abs=1e-5)
    generator, parts = losses.relativistic_average(jnp.array([-2.0, 0.4, 12.5, 2.7]), FAKE)
    assert (generator, sum(parts.values())) == pytest.approx((4.9401135, 4.390114), abs=1e-5)


def test_huge_logits_do_not_overflow():
    generator, parts = losses.non_saturating(jnp.array([-1e4]), jnp.array([-1e4]))
    assert (generator, parts["real"], parts["fake"]) == (1e4, 1e4, 0)
