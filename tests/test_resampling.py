"""FIR resampling, against NumPy's convolution."""

import jax
import numpy as np
import pytest

from jaxgan.convolution.resampling import upfirdn


@pytest.mark.parametrize(
    ("taps", "up", "down", "pad", "expected_pad"),
    [
        ((1, 3, 3, 1), 2, 1, None, (2, 1)),
        ((1, 3, 3, 1), 1, 2, None, (1, 1)),
        ((1, 2, 5), 3, 2, (3, 1), (3, 1)),
    ],
)
def test_upfirdn_inserts_zeros_convolves_and_skips(taps, up, down, pad, expected_pad):
    def along_a_line(line):
        spread = np.kron(line, np.eye(up)[0])
        return np.convolve(np.pad(spread, expected_pad), taps, "valid")[::down] * up / sum(taps)

    x = np.random.default_rng(0).normal(size=(2, 6, 5, 3)).astype("float32")
    expected = np.apply_along_axis(along_a_line, 2, np.apply_along_axis(along_a_line, 1, x))
    np.testing.assert_allclose(jax.jit(lambda x: upfirdn(x, taps, up, down, pad))(x), expected, atol=1e-5)
