"""Terms that regularise a network: penalties on its input gradients, and weight decay."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict
from jax import Array

from jaxgan.config.schedules import Scalar
from jaxgan.errors import require, suggest
from jaxgan.game.record import Record, WeightedTerm
from jaxgan.shard import fold_in


@dataclass(frozen=True)
class GradientPenalty(WeightedTerm):
    """WGAN-GP's penalty: weight * E[(|grad D(x)| - 1)^2], where x lies between a real and a fake.

    Equation 3 of Gulrajani et al. 2017, https://arxiv.org/abs/1704.00028. With `one_sided`, norms under 1 go
    free (Petzka et al. 2018). Where the two sides have different labels, those are interpolated too.
    """

    weight: Scalar = 10.0
    one_sided: bool = False

    def __call__(self, record: Record) -> Array:
        share = jax.vmap(jax.random.uniform)(record.keys)

        def between(real: Array, fake: Array) -> Array:
            return real if real is fake else real + jnp.expand_dims(share, range(1, real.ndim)) * (fake - real)

        x, labels = jax.tree.map(between, (record.real, record.labels), (record.fake, record.fake_labels))
        gradient = jax.grad(lambda x: record.discriminate(x, labels)["logits"].sum())(x)
        # The root has no derivative at 0, where a constant critic sits.
        norm = jnp.sqrt(jnp.sum(gradient**2, tuple(range(1, x.ndim))) + 1e-12)
        return self.weight * jnp.mean((jax.nn.relu(norm - 1) if self.one_sided else norm - 1) ** 2)


@dataclass(frozen=True)
class R1(WeightedTerm):
    """gamma / 2 * E[|grad D(x)|^2] on the reals, through any augmentation.

    Equation 9 of Mescheder et al. 2018, https://arxiv.org/abs/1801.04406. Logits for patches are summed.
    """

    gamma: Scalar = 1.0

    def __call__(self, record: Record) -> Array:
        return self.gamma / 2 * jnp.sum(record.input_gradients()[0] ** 2) / len(record.real)


@dataclass(frozen=True)
class R2(WeightedTerm):
    """gamma / 2 * E[|grad D(x)|^2] on the fakes: equation 10 of the same paper as `R1`."""

    gamma: Scalar = 1.0

    def __call__(self, record: Record) -> Array:
        return self.gamma / 2 * jnp.sum(record.input_gradients()[1] ** 2) / len(record.fake)


@dataclass(frozen=True)
class PathLength(WeightedTerm):
    """StyleGAN2's penalty on the generator: weight * E[(|J^T y| - a)^2], so that equal steps in w matter equally.

    J is the Jacobian of `synthesis` by the output of `styles`, which are two methods of the generator, and y is an
    image of noise. The target a is the state. Equation 4 of Karras et al. 2020, https://arxiv.org/abs/1912.04958.

    Attributes:
        decay: of a, which is a moving average of the lengths.
        shrink: it takes one example in so many.
    """

    weight: Scalar = 2.0
    decay: float = 0.99
    shrink: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.decay < 1 and self.shrink > 0, "PathLength takes a decay under 1, and a shrink of 1 or more.")

    def init(self) -> Array:
        return jnp.zeros(())

    def __call__(self, record: Record, target: Array) -> tuple[Array, Array]:
        count, shape = len(record.fake), record.fake.shape[1:]
        require(
            count % self.shrink == 0,
            f"PathLength takes one example in {self.shrink}, and a device has {count} at a time. "
            "Change batch_size, or set the term's shrink=1.",
        )
        keys, labels = jax.tree.map(lambda x: x[:: self.shrink], (record.keys, record.fake_labels))
        styles = record.generator.styles(jax.vmap(record.latent)(keys), labels, shape, True)
        y = jax.vmap(lambda key: jax.random.normal(fold_in(key, "y"), shape))(keys) / math.sqrt(math.prod(shape[:-1]))
        gradient = jax.grad(lambda styles: jnp.sum(record.generator.synthesis(styles, shape) * y))(styles)
        # The root has no derivative at 0.
        lengths = jnp.sqrt(jnp.sum(gradient**2, axis=2).mean(axis=1) + 1e-12)
        target = self.decay * target + (1 - self.decay) * record.mean(lengths)
        return self.weight * jnp.mean((lengths - target) ** 2), target


@dataclass(frozen=True)
class L2(WeightedTerm):
    """Weight decay: weight * sum(w^2) / 2 over the layers that have a kernel, but for those named in `skip`."""

    weight: Scalar
    biases: bool = False
    skip: tuple[str, ...] = ()

    def __call__(self, record: Record) -> Array:
        params = flatten_dict(record.params)
        layers = [path[:-1] for path in params if path[-1] == "kernel"]
        require(layers, "L2 found no parameter named kernel in the network.")
        names = sorted({name for layer in layers for name in layer})
        for name in self.skip:
            require(name in names, f"L2 is to skip the layer {name}, and there is none. {suggest(name, names)}")
        kinds = ("kernel", "bias") if self.biases else ("kernel",)
        paths = [(*layer, kind) for layer in layers if set(layer).isdisjoint(self.skip) for kind in kinds]
        return self.weight / 2 * optax.tree.norm([params[path] for path in paths if path in params], squared=True)
