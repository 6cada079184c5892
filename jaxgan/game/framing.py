"""Random enlargements, crops and flips of the real images. Unlike `augment`, they change what the generator learns."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxgan.errors import require
from jaxgan.game.game import Game
from jaxgan.game.state import Batch
from jaxgan.shard import Shard, fold_in


def framed(game: Game, batch: Batch, key: Array, shard: Shard) -> Batch:
    """Applies the game's `jitter`, `crop` and `flip`. A label that is an image moves with its example, if paired."""
    for name in ("jitter", "crop", "flip"):
        require(
            batch.real.ndim == 4 or not getattr(game, name),
            f"{name} takes images, and the data is vectors. Set {name}={getattr(Game, name)}.",
        )

    def moved(key: Array, x: Array) -> Array:
        if x.ndim == 4 and (game.crop or game.jitter):
            cut = partial(_cut, game.jitter, *_grid_and_window(game.crop, batch))
            x = jax.vmap(cut)(shard.keys(fold_in(key, "crop"), len(x)), x)
        if x.ndim == 4 and game.flip:
            mirrored = jax.vmap(jax.random.bernoulli)(shard.keys(fold_in(key, "flip"), len(x)))
            x = jnp.where(mirrored[:, None, None, None], x[:, :, ::-1], x)
        return x

    labels_key = fold_in(key, "unpaired") if game.paired is False else key
    return Batch(moved(key, batch.real), jax.tree.map(partial(moved, labels_key), batch.labels))


def _grid_and_window(crop: int | None, batch: Batch) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Returns the size of the smallest image in an example, and that of its crop. All are cut along its pixels."""
    sizes = [x.shape[1:3] for x in jax.tree.leaves(batch) if x.ndim == 4]
    grid = min(sizes)
    require(
        all(size == tuple(size[0] // grid[0] * side for side in grid) for size in sizes),
        f"crop and jitter take images whose sizes differ by a whole factor, not {' and '.join(map(str, sizes))}.",
    )
    if crop is None:
        return grid, grid
    factor = sizes[0][0] // grid[0]
    require(crop % factor == 0, f"The inputs are {factor} times smaller, so crop must be a multiple of that: {crop}.")
    return grid, tuple(min(crop // factor, side) for side in grid)


def _cut(jitter: float, grid: tuple[int, ...], window: tuple[int, ...], key: Array, image: Array) -> Array:
    factor, channels = len(image) // grid[0], image.shape[2]
    height, width = (round(side * (1 + jitter)) for side in grid)
    if (height, width) != grid:
        enlarged = jax.image.resize(image, (factor * height, factor * width, channels), "cubic")
        image = enlarged.clip(image.min(), image.max())  # since a cubic overshoots at an edge
    top, left = factor * jax.random.randint(key, (2,), 0, jnp.array([height - window[0], width - window[1]]) + 1)
    return lax.dynamic_slice(image, (top, left, 0), (factor * window[0], factor * window[1], channels))
