"""A pool of old fakes, so that the discriminator does not forget them. Shrivastava et al. 2017, section 2.3."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxgan.game.forward_pass import Pass
from jaxgan.game.state import Pool, Tree
from jaxgan.shard import Shard, fold_in, keys_at


def empty_pool(size: int, compared: Pass) -> Pool:
    fakes = jax.tree.map(lambda x: jnp.zeros((size, *x.shape[1:]), x.dtype), (compared.fake, compared.fake_labels))
    return Pool(fakes, jnp.int32(0))


def exchanged(pool: Pool, compared: Pass, key: Array, shard: Shard) -> tuple[Pool, Tree]:
    """Returns the new pool, and the (fakes, labels) that the discriminator gets in place of those in `compared`.

    Until the pool is full, each fake is stored and used. From then on, half of them change places with a stored one.
    Every device goes through the global batch in order, so all keep one pool.
    """
    size = len(pool.fakes[0])

    def exchange(pool: Pool, example: tuple[Array, Tree]) -> tuple[Pool, Tree]:
        key, new = example
        draw, is_full = jax.random.randint(key, (), 0, 2 * size), pool.filled == size
        place, swaps = jnp.where(is_full, draw % size, pool.filled), is_full & (draw < size)
        used = jax.tree.map(lambda held, x: jnp.where(swaps, held[place], x), pool.fakes, new)
        fakes = jax.tree.map(
            lambda held, x: held.at[place].set(jnp.where(swaps | ~is_full, x, held[place])), pool.fakes, new
        )
        return Pool(fakes, jnp.minimum(pool.filled + 1, size)), used

    new = jax.tree.map(shard.gather, (compared.fake, compared.fake_labels))
    pool, used = lax.scan(exchange, pool, (keys_at(fold_in(key, "pool"), jnp.arange(len(new[0]))), new))
    return pool, jax.tree.map(shard.own_rows, used)
