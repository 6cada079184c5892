"""Chooses the form that computes each operand: by platform and shape, never by timing, which would make runs differ."""

import math
from functools import cache

from jaxgan.convolution import forms, winograd
from jaxgan.convolution.forms import Form, Geometry, W, X, Y, channels_last, direct, patches, shifts, unstrided

FEW = 4  # channels: too few to fill a vector register or a tensor core


def on_cpu(unknown: int, geometry: Geometry) -> Form:
    if geometry.is_depthwise:
        return forms.depthwise
    *_, inputs, outputs = geometry.shapes[W]
    if unknown != X and outputs <= FEW < inputs:
        return shifts if unknown == Y else unstrided(forms.mirrored(patches))
    if unknown == X and inputs <= FEW:
        return unstrided(patches)
    return _cheapest(geometry)


@cache
def _cheapest(geometry: Geometry) -> Form:
    """Returns the form with the least estimated cost. All three operands get the same one, so that they share work.

    Costs are in multiplications. The constants stand for memory traffic, and fit 170 random layers on two Zen 5 cores.
    """
    (x, w, y), outputs = map(math.prod, geometry.shapes), geometry.shapes[Y][3]
    copied = y // outputs * w // outputs  # the values in all patches
    costs: dict[Form, float] = {patches: copied * (outputs + 62) + 60 * (x + y) + 23 * w}
    if not _kernel_outsizes(forms.block_geometry(geometry), Y) and not _kernel_outsizes(geometry, X):
        if min(geometry.shapes[W][2:]) <= FEW:
            return channels_last
        costs[channels_last] = copied * (1.1 * outputs + 10) + 100 * (x + y) + 330 * w
    costs.update((form, form.cost(geometry)) for form in winograd.candidates(geometry))
    return min(costs, key=costs.__getitem__)


def on_gpu(unknown: int, geometry: Geometry) -> Form:
    *taps, inputs, outputs = geometry.shapes[W]
    if geometry.is_depthwise:  # XLA fuses the sum of a few taps with the layers around it, which it cannot with cuDNN's
        return forms.depthwise if unknown != W and math.prod(taps) <= 25 else direct
    if outputs <= FEW < inputs:
        return shifts
    if unknown != Y and (inputs <= FEW or _kernel_outsizes(geometry, Y)):
        return patches
    # On an H100, cuDNN ran 6x6 kernels up to 3 times slower than their blocks, and 5x5 ones faster.
    return unstrided(direct) if unknown != X and math.prod(taps) > 32 else direct


def for_any_batch(unknown: int, geometry: Geometry) -> Form:
    """Chooses XLA's own convolutions for an export, whose symbolic batch size the other rules cannot count with."""
    return unstrided(direct) if unknown == X and not geometry.is_depthwise else direct


def _kernel_outsizes(geometry: Geometry, operand: int) -> bool:
    """Tells if the kernel has more pixels than the operand. XLA then swaps the two, and is 10 to 100 times slower."""
    return math.prod(geometry.shapes[W][:2]) > math.prod(geometry.shapes[operand][1:3])
