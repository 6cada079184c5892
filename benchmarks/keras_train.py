"""Trains a recipe in Keras, with the whole step in one tf.function. It needs only tensorflow.

    python benchmarks/keras_train.py tfgan_mnist IMAGES.npy --mode graph --steps 5000

graph  TensorFlow's own kernels
xla    jit_compile=True

Like the PyTorch peer it computes no gradient norms or accuracies, and adds L2's gradient without its value.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
import peer
import tensorflow as tf
from keras import layers, optimizers

Tensor = Any
Step = Callable[[], tuple[Tensor, Tensor]]  # returns the discriminator's loss and the generator's
Draw = Callable[[int], Tensor]  # a batch of reals
Recipe = tuple[keras.Model, keras.Model, Step]


def network(shape: tuple[int, ...], *stack: layers.Layer) -> keras.Model:
    """Its output is float32, whatever the precision inside."""
    return keras.Sequential([keras.Input(shape), *stack, layers.Activation("linear", dtype="float32")])


def descend(model: keras.Model, optimizer: Any, loss: Callable[[], Tensor], l2: Sequence[Any] = ()) -> Tensor:
    """`l2` lists the layers whose kernels and biases decay."""
    with tf.GradientTape() as tape:
        value = loss()
    decayed = {id(w) for layer in l2 for w in layer.trainable_weights if w.name in ("kernel", "bias")}
    pairs = zip(tape.gradient(value, model.trainable_weights), model.trainable_weights, strict=True)
    optimizer.apply_gradients([(slope + 2.5e-5 * w if id(w) in decayed else slope, w) for slope, w in pairs])
    return value


def as_real(d: keras.Model, x: Tensor) -> Tensor:
    return tf.reduce_mean(tf.nn.softplus(-d(x, training=True)))


def as_fake(d: keras.Model, x: Tensor) -> Tensor:
    return tf.reduce_mean(tf.nn.softplus(d(x, training=True)))


def mlp_mnist(real: Draw) -> Recipe:
    def hidden(units: int) -> tuple[layers.Layer, ...]:
        return layers.Dense(units, use_bias=False), layers.BatchNormalization(), layers.LeakyReLU(0.3)

    g = network((100,), *hidden(256), *hidden(512), layers.Dense(784, "tanh", False), layers.BatchNormalization())
    d = network((784,), *hidden(512), *hidden(256), layers.Dense(1))
    adam = optimizers.Adam(1e-4)

    def step() -> tuple[Tensor, Tensor]:
        with tf.GradientTape(persistent=True) as tape:
            logits = d(g(tf.random.normal((256, 100)), training=True), training=True)
            g_loss = tf.reduce_mean(tf.nn.softplus(-logits))
            d_loss = as_real(d, tf.reshape(real(256), (256, 784))) + tf.reduce_mean(tf.nn.softplus(logits))
        gradients = tape.gradient(g_loss, g.trainable_weights) + tape.gradient(d_loss, d.trainable_weights)
        adam.apply(gradients, g.trainable_weights + d.trainable_weights)
        return d_loss, g_loss

    return g, d, step


def tfgan_mnist(real: Draw) -> Recipe:
    def normed(kind: Any, *sizes: Any) -> tuple[layers.Layer, ...]:
        return kind(*sizes, use_bias=False), layers.BatchNormalization(momentum=0.999, scale=False), layers.ReLU()

    g = network(
        (64,),
        *(*normed(layers.Dense, 1024), *normed(layers.Dense, 6272), layers.Reshape((7, 7, 128))),
        *(*normed(layers.Conv2DTranspose, 64, 4, 2, "same"), *normed(layers.Conv2DTranspose, 32, 4, 2, "same")),
        layers.Conv2D(1, 4, 1, "same", activation="tanh"),
    )
    convolutions = (layers.Conv2D(filters, 4, 2, "same", activation="relu") for filters in (64, 128))
    d = network((28, 28, 1), *convolutions, layers.Flatten(), *normed(layers.Dense, 1024), layers.Dense(1))
    body, head = keras.Sequential(d.layers[:4]), keras.Sequential(d.layers[4:])
    g_adam, d_adam = optimizers.Adam(1e-4, 0.5), optimizers.Adam(1e-4, 0.5)

    def fake() -> Tensor:
        return g(tf.random.normal((16, 64)), training=True)

    def critic_loss(real: Tensor, fake: Tensor) -> Tensor:
        between = real + tf.random.uniform((16, 1, 1, 1)) * (fake - real)
        with tf.GradientTape() as tape:
            tape.watch(between)
            logits = d(between, training=True)
        norms = tf.norm(tf.reshape(tape.gradient(logits, between), (16, -1)), axis=1)
        # One product reads the large kernel for reals and fakes, which are normalised apart.
        of_real, of_fake = (head(half, training=True) for half in tf.split(body(tf.concat([real, fake], 0)), 2))
        return tf.reduce_mean(of_fake - of_real) + tf.reduce_mean((norms - 1) ** 2)

    def step() -> tuple[Tensor, Tensor]:
        g_loss = descend(g, g_adam, lambda: -tf.reduce_mean(d(fake(), training=True)), g.layers[:-2])
        return descend(d, d_adam, partial(critic_loss, real(16), fake()), d.layers), g_loss

    return g, d, step


def quickdraw(real: Draw) -> Recipe:
    def normed(kind: Any, size: int) -> tuple[layers.Layer, ...]:
        return kind(size, use_bias=False), layers.BatchNormalization(momentum=0.9), layers.ReLU()

    g = network(
        (100,),
        *(*normed(_dense, 3136), layers.Reshape((7, 7, 64))),
        *(layers.UpSampling2D(), *normed(_conv, 128), layers.UpSampling2D(), *normed(_conv, 64)),
        *(*normed(_conv, 64), _conv(1, activation="tanh")),
    )
    stack = []
    for filters, stride in ((64, 2), (64, 2), (128, 2), (128, 1)):
        stack += [_conv(filters, stride, activation="relu"), layers.Dropout(0.4)]
    d = network((28, 28, 1), *stack, layers.Flatten(), _dense(1))
    g_rmsprop, d_rmsprop = optimizers.RMSprop(4e-4), optimizers.RMSprop(8e-4)

    def step() -> tuple[Tensor, Tensor]:
        descend(d, d_rmsprop, partial(as_real, d, real(64)))
        d_loss = descend(d, d_rmsprop, partial(as_fake, d, g(tf.random.normal((64, 100)), training=False)))
        return d_loss, descend(g, g_rmsprop, lambda: as_real(d, g(tf.random.normal((64, 100)), training=True)))

    return g, d, step


def dcgan(real: Draw) -> Recipe:
    norm = partial(layers.BatchNormalization, momentum=0.9, epsilon=1e-5)
    up, down = [_dense(8192), layers.Reshape((4, 4, 512))], [_conv(64, 2), layers.LeakyReLU(0.2)]
    for filters in (256, 128, 64, 3):
        up += [norm(), layers.ReLU(), _conv(filters, 2, layers.Conv2DTranspose, use_bias=filters == 3)]
    for filters in (128, 256, 512):
        down += [_conv(filters, 2, use_bias=False), norm(), layers.LeakyReLU(0.2)]
    g, d = network((100,), *up, layers.Activation("tanh")), network((64, 64, 3), *down, layers.Flatten(), _dense(1))
    g_adam, d_adam = optimizers.Adam(2e-4, 0.5), optimizers.Adam(2e-4, 0.5)

    def step() -> tuple[Tensor, Tensor]:
        z = tf.random.uniform((64, 100), -1, 1)
        with tf.GradientTape() as tape:
            fake = g(z, training=True)  # serves D's update and G's first
        d_loss = descend(d, d_adam, lambda: as_real(d, real(64)) + as_fake(d, fake))
        with tape:
            g_loss = as_real(d, fake)
        g_adam.apply(tape.gradient(g_loss, g.trainable_weights), g.trainable_weights)
        return d_loss, descend(g, g_adam, lambda: as_real(d, g(z, training=True)))

    return g, d, step


def _dense(units: int, **settings: Any) -> layers.Layer:
    return layers.Dense(units, kernel_initializer=keras.initializers.RandomNormal(stddev=0.02), **settings)


def _conv(filters: int, stride: int = 1, kind: Any = layers.Conv2D, **settings: Any) -> layers.Layer:
    return kind(filters, 5, stride, "same", kernel_initializer=keras.initializers.RandomNormal(stddev=0.02), **settings)


RECIPES = {recipe.__name__: recipe for recipe in (mlp_mnist, tfgan_mnist, quickdraw, dcgan)}


def main() -> None:
    options = peer.arguments(__doc__, RECIPES, ["graph", "xla"])
    if options.device == "cpu":
        tf.config.set_visible_devices([], "GPU")
    elif not tf.config.list_physical_devices("GPU"):
        raise SystemExit("TensorFlow finds no GPU.")
    keras.config.set_dtype_policy("mixed_bfloat16" if options.precision == "bfloat16" else "float32")
    images = tf.Variable(np.load(options.images), trainable=False)  # a constant would be compiled into the step

    def real(count: int) -> Tensor:
        rows = tf.random.uniform((count,), 0, images.shape[0], tf.int32)
        return tf.cast(tf.gather(images, rows), tf.float32) / 127.5 - 1

    *_, step = RECIPES[options.recipe](real)
    peer.train(tf.function(step, jit_compile=options.mode == "xla"), options.steps, options.log_every)


if __name__ == "__main__":
    main()
