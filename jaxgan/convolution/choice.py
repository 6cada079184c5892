"""Which form computes which operand: by platform and shape, never by timing, which would make runs differ."""

import math

from jaxgan.convolution import winograd
from jaxgan.convolution.forms import Form, Geometry, W, X, Y, block_geometry, direct, patches, shifts, unstrided

FEW = 4  # channels: too few to fill a vector register or a tensor core


def on_cpu(unknown: int, geometry: Geometry) -> Form:
    *_, inputs, outputs = w = geometry.shapes[W]
    pixels = math.prod(geometry.shapes[Y][:3])
    is_mostly_kernel = outputs >= 256 and pixels <= 8 * outputs  # then copies of the image cost little beside it
    # XLA's own convolution runs under the speed of a matrix product, which patches reach.
    if winograd.cost(block_geometry(geometry)) < (1.2 if is_mostly_kernel else 1.45) * pixels * math.prod(w):
        return unstrided(winograd.winograd)
    if is_mostly_kernel:
        return patches
    if unknown == Y and outputs <= FEW < inputs:
        return shifts
    # XLA inserts zeros to transpose a strided convolution, and takes up to 100 times as long.
    if unknown == X:
        return patches if _kernel_outsizes(block_geometry(geometry), Y) else unstrided(direct)
    return patches if _kernel_outsizes(geometry, X) else direct


def on_gpu(unknown: int, geometry: Geometry) -> Form:
    *taps, inputs, outputs = geometry.shapes[W]
    if outputs <= FEW < inputs:
        return shifts
    if unknown != Y and (inputs <= FEW or _kernel_outsizes(geometry, Y)):
        return patches
    # On an H100, cuDNN ran 6x6 kernels up to 3 times slower than their blocks, and 5x5 ones faster.
    return unstrided(direct) if unknown != X and math.prod(taps) > 32 else direct


def for_any_batch(unknown: int, geometry: Geometry) -> Form:
    """In an export: XLA's own convolutions, since every rule above counts pixels."""
    return unstrided(direct) if unknown == X else direct


def _kernel_outsizes(geometry: Geometry, operand: int) -> bool:
    """Then XLA swaps the two, into a convolution that is 10 to 100 times slower."""
    return math.prod(geometry.shapes[W][:2]) > math.prod(geometry.shapes[operand][1:3])
