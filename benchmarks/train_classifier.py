"""Trains a bundled classifier, and prints its accuracy on the test split.

    python benchmarks/train_classifier.py mnist --out jaxgan/metrics/mnist.npz
    python benchmarks/train_classifier.py fashion_mnist --out jaxgan/metrics/fashion_mnist.npz

New weights change every score, so scores from before and after cannot be compared.
"""

import argparse
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from flax.traverse_util import flatten_dict
from jax import Array
from tqdm import trange

from jaxgan.data.dataset import Dataset
from jaxgan.data.spec import DataSpec
from jaxgan.metrics.digits import SIDE, Classifier, classify
from jaxgan.system import files

BATCH_SIZE, SHIFT = 128, 1


def shifted(images: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    padded = np.pad(images, ((0, 0), (SHIFT, SHIFT), (SHIFT, SHIFT), (0, 0)))
    corners = random.randint(2 * SHIFT + 1, size=(len(images), 2))
    return np.stack([image[y : y + SIDE, x : x + SIDE] for image, (y, x) in zip(padded, corners, strict=True)])


def train(data: Dataset, epochs: int) -> Any:
    assert data.labels is not None
    steps = epochs * len(data) // BATCH_SIZE
    optimizer = optax.adamw(optax.warmup_cosine_decay_schedule(0, 3e-3, steps // 20, steps), weight_decay=0.05)

    def loss(params: Any, images: Array, labels: Array, key: Array) -> Array:
        logits: Any = Classifier().apply({"params": params}, images, True, rngs={"dropout": key})[1]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    @jax.jit
    def update(params: Any, state: Any, images: Array, labels: Array, step: int) -> tuple[Any, Any]:
        gradients = jax.grad(loss)(params, images, labels, jax.random.key(step))
        changes, state = optimizer.update(gradients, state, params)
        return optax.apply_updates(params, changes), state

    params = jax.jit(Classifier().init)(jax.random.key(0), data.examples[:1])["params"]
    state, random = optimizer.init(params), np.random.RandomState(0)
    order = np.concatenate([random.permutation(len(data)) for _ in range(epochs)])
    for step in trange(steps, mininterval=5):
        rows = order[step * BATCH_SIZE : (step + 1) * BATCH_SIZE]
        params, state = update(params, state, shifted(data.examples[rows], random), data.labels[rows], step)
    return params


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=12)
    arguments = parser.parse_args()
    params = train(DataSpec(data=arguments.data).load(), arguments.epochs)
    params = jax.tree.map(lambda x: np.asarray(x, np.float16), params)  # half the file; they are used as float32
    with files.replacing(arguments.out) as file:
        np.savez(file, **flatten_dict(params, sep="/"))
    test = DataSpec(data=arguments.data, split="test").load()
    print(f"Test accuracy: {np.mean(classify(params, test.examples)[1].argmax(axis=1) == test.labels):.2%}")


if __name__ == "__main__":
    main()
