"""The sizes of a network's maps. They round up on the way down, so any image size works."""

import math

from jaxgan.errors import require


def map_sizes(shape: tuple[int, ...], doublings: int) -> list[tuple[int, int]]:
    """From the smallest map's height and width to the image's."""
    require(len(shape) == 3, "The data is vectors, and this generator makes images. Start from grid25 or wgan_gp_toy.")
    return [(math.ceil(shape[0] / 2**up), math.ceil(shape[1] / 2**up)) for up in range(doublings, -1, -1)]
