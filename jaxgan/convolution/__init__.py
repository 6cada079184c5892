"""Two-dimensional convolution whose derivatives, of any order, are fast."""

from jaxgan.convolution.forms import Pair
from jaxgan.convolution.primitive import conv, conv_transpose

__all__ = ["Pair", "conv", "conv_transpose"]
