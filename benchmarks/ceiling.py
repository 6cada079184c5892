"""The machine's rate for matrix products, and the arithmetic in each recipe's step.

    python benchmarks/ceiling.py float32

prints the device and its rate as JSON. It is a program of its own so that the benchmark never holds a GPU.
"""

import json
import sys
import timeit
from itertools import pairwise


def operations(recipe: str) -> float:
    """The floating-point operations in one step's dense layers and convolutions, done by the textbook.

    A layer's forward pass, its input's gradient and its kernel's gradient each take the same multiply-adds.
    """
    batch, g, d = _LAYERS[recipe]
    train_g, train_d = 3 * sum(g) - g[0], 3 * sum(d) - d[0]  # noise and data need no gradient
    update_g = train_g + 2 * sum(d)
    penalty = 6 * sum(d) - d[0] - 3 * d[-1]  # forward and back, and then both of those differentiated
    passes = {
        "mlp_mnist": 2 * train_d + train_g + sum(d),
        "tfgan_mnist": update_g + sum(g) + 2 * train_d + penalty,
        "quickdraw": 2 * train_d + sum(g) + update_g,
        "dcgan": 2 * train_d + 2 * update_g,  # D's update shares the fakes of G's first
    }
    return 2.0 * batch * passes[recipe]


def _dense(*sizes: int) -> list[int]:
    return [a * b for a, b in pairwise(sizes)]


def _convs(kernel: int, channels: tuple[int, ...], sides: tuple[int, ...]) -> list[int]:
    """`sides` are those of each layer's smaller map."""
    return [(kernel * side) ** 2 * pairs for side, pairs in zip(sides, _dense(*channels), strict=True)]


# The batch size, and the multiply-adds for one example in each layer of G and of D.
_LAYERS = {
    "mlp_mnist": (256, _dense(100, 256, 512, 784), _dense(784, 512, 256, 1)),
    "tfgan_mnist": (
        16,
        _dense(64, 1024, 6272) + _convs(4, (128, 64, 32, 1), (7, 14, 28)),
        _convs(4, (1, 64, 128), (14, 7)) + _dense(6272, 1024, 1),
    ),
    "quickdraw": (
        64,
        _dense(100, 3136) + _convs(5, (64, 128, 64, 64, 1), (14, 28, 28, 28)),
        _convs(5, (1, 64, 64, 128, 128), (14, 7, 4, 4)) + _dense(2048, 1),
    ),
    "dcgan": (
        64,
        _dense(100, 8192) + _convs(5, (512, 256, 128, 64, 3), (4, 8, 16, 32)),
        _convs(5, (3, 64, 128, 256, 512), (32, 16, 8, 4)) + _dense(8192, 1),
    ),
}


def main(precision: str) -> None:
    import jax

    device = jax.local_devices()[0]
    size, calls = (2048, 1) if device.platform == "cpu" else (8192, 5)
    a, b = jax.random.normal(jax.random.key(0), (2, size, size), precision)
    product = jax.jit(lambda a, b: jax.numpy.matmul(a, b, preferred_element_type="float32"))
    times = timeit.repeat(lambda: jax.block_until_ready([product(a, b) for _ in range(calls)]), number=1, repeat=20)
    rate = 2 * size**3 * calls / min(times)
    print(json.dumps({"platform": device.platform, "kind": device.device_kind, "rate": rate}))


if __name__ == "__main__":
    main(sys.argv[1])
