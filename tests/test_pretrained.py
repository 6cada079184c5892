"""Frozen networks: where they can be called, how they find their weights, and the image networks against timm."""

import hashlib
import json
import os
from dataclasses import replace
from pathlib import Path

import feature_references as references
import flax.linen as nn
import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import tiny_efficientnet
from safetensors.numpy import save_file

from jaxgan import InputError
from jaxgan.config.description import describe
from jaxgan.metrics.extraction import frozen_extractor
from jaxgan.pretrained import DINOv2, EfficientNet, Frozen, Inception, ResNet, weights
from jaxgan.pretrained.frozen import using
from jaxgan.system.xla import is_slow_in_a_loop

with np.load(references.PATH) as kept:
    EXPECTED = dict(kept)
KERNEL = np.arange(6, dtype="float32").reshape(3, 2)
X = np.array([[1, 0, -2]], "float32")


def linear(source="w.safetensors"):
    return Frozen(nn.Sequential([nn.Dense(2, use_bias=False)]), source)


def save(path, kernel=KERNEL):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    save_file({"layers_0.weight": kernel.T.copy()}, path)


@pytest.fixture
def frozen():
    save("w.safetensors")
    return linear()


@pytest.fixture
def hub(monkeypatch):
    """Stands in for Hugging Face, and lists what was asked of it. Its files are in the folder `served`."""
    asked = []

    def download(model, name):
        asked.append((model, name))
        return Path("served", model, name).resolve(strict=True)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    weights._download.cache_clear()
    yield asked
    weights._download.cache_clear()


def test_a_frozen_network_is_a_value_with_only_its_settings():
    assert {linear(): 1}[linear(Path("w.safetensors"))] == 1
    assert len({linear(), linear("other.pth"), ResNet(), ResNet(), ResNet(size=8), DINOv2(), Inception()}) == 6
    assert [entry.value for entry in describe({"net": replace(ResNet("a/b"), size=8)})] == [
        "jaxgan.pretrained.ResNet",
        "a/b",
        8,
    ]


def test_a_calling_network_gains_no_variables(frozen):
    class Caller(nn.Module):
        field: Frozen

        @nn.compact
        def __call__(self, x):
            assert Frozen(nn.Dense(2), "a.pth") == made_outside
            return self.field(x) + frozen(x) + linear()(x)

    made_outside = Frozen(nn.Dense(2), "a.pth")
    y, variables = jax.jit(Caller(frozen).init_with_output)(jax.random.key(0), X)
    assert variables == {}
    np.testing.assert_array_equal(y, 3 * X @ KERNEL)


@pytest.mark.parametrize("transform", [lambda f: jax.jit(jax.vmap(f)), jax.pmap])
def test_the_first_call_can_be_under_a_trace(frozen, transform):
    gradient = transform(jax.grad(lambda x: frozen(x).sum()))(X)
    np.testing.assert_array_equal(gradient[0], KERNEL.sum(axis=1))
    np.testing.assert_array_equal(frozen.load().arrays["params.layers_0.kernel"], KERNEL)
    np.testing.assert_array_equal(frozen(X), X @ KERNEL)


def test_a_file_is_read_once_until_it_is_replaced(frozen):
    first = frozen.load()
    assert linear().load() is first
    assert first.sha256 == hashlib.sha256(Path("w.safetensors").read_bytes()).hexdigest()
    save("w.safetensors", -KERNEL)
    os.utime("w.safetensors", (1, 1))
    assert frozen.load().sha256 != first.sha256
    np.testing.assert_array_equal(frozen(X), -X @ KERNEL)


def test_an_exports_names_and_python_arguments_are_taken_and_init_is_traced_once():
    inits = []

    class Generator(nn.Module):
        @nn.compact
        def __call__(self, z, labels, shape, train):
            inits.append(self.is_initializing())
            x = nn.BatchNorm(not train, epsilon=0, use_bias=False, use_scale=False)(nn.Dense(2, use_bias=False)(z))
            return x.reshape(shape)

    stats = {"stats.batch_stats.BatchNorm_0.mean": np.ones(2), "stats.batch_stats.BatchNorm_0.var": np.full(2, 4.0)}
    save_file({"params.Dense_0.kernel": KERNEL, **stats}, "weights.safetensors")
    for _ in range(2):
        y = Frozen(Generator(), "weights.safetensors")(X, None, (2,), train=False)
        np.testing.assert_allclose(y, (X[0] @ KERNEL - 1) / 2, rtol=1e-6)
    assert inits == [True, False, False]


def test_folders_state_dicts_and_half_precision_give_the_same_arrays():
    save("folder/model.safetensors", KERNEL.astype(jnp.bfloat16))
    Path("w.pt").write_bytes(references.state_dict_file({"layers_0.weight": KERNEL.T.copy()}))
    for source in ("folder", "w.pt"):
        np.testing.assert_array_equal(linear(source).load().arrays["params.layers_0.kernel"], KERNEL, strict=True)


def test_given_arrays_are_arguments_even_of_an_inner_jit(frozen):
    inner = jax.jit(lambda x: frozen(x))
    inner(X)  # this trace holds the file's arrays

    def step(arrays, x):
        with using({frozen: arrays}):
            return inner(x)

    Path("w.safetensors").unlink()
    for factor in (2, 3):  # each is a program of its own, with its own tracers
        y = jax.jit(lambda *arguments: step(*arguments))({"params.layers_0.kernel": factor * KERNEL}, X)
        np.testing.assert_array_equal(y, factor * X @ KERNEL)
    with using({}), pytest.raises(InputError, match="field of a network or a term, or a global of the experiment"):
        inner(X)
    with pytest.raises(InputError, match="There is no"):
        frozen(X)


def test_a_name_is_downloaded_once_or_taken_from_the_place_that_the_error_gives(hub, monkeypatch):
    save("served/owner/model/model.safetensors")
    assert linear("owner/model").load() is linear("owner/model").load()
    assert hub == [("owner/model", "model.safetensors")]
    monkeypatch.setenv("JAXGAN_DATA", "data")
    with pytest.raises(InputError, match=r"of owner/other .*\n.*save it as data/owner/other/model\.safetensors"):
        linear("owner/other").load()
    save("data/owner/other/model.safetensors")
    assert linear("owner/other").load().sha256 == linear("owner/model").load().sha256


@pytest.mark.parametrize(
    "path", ["typo", "./a/typo", "a/typo.pth", "a/b/typo", "mine/typo", "mine", "/a/typo", "~/typo"]
)
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, path):
    Path("mine").mkdir()
    with pytest.raises(InputError, match="There is no"):
        linear(path).load()
    assert hub == []


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Frozen(nn.Dense, "w.pth"), "instance of a Flax module"),
        (lambda: ResNet(None), "a path or a name"),
        (lambda: ResNet(size=0), "size must be a whole number"),
        (lambda: ResNet()(np.zeros((1, 8, 8, 3), "uint8")), "float images from -1 to 1"),
        (lambda: ResNet()(np.zeros((1, 3, 8, 8))), r"not float64 of shape \(1, 3, 8, 8\)"),
        (lambda: linear()(X[:, :2]), r"layers_0\.kernel .* should be \(2, 2\) in Flax's layout, and is \(3, 2\)"),
        (lambda: Frozen(nn.Dense(2), "w.safetensors")(X), "is missing"),
        (lambda: ResNet("w.safetensors").load(), "not a plain ResNet"),
    ],
)
def test_mistakes_are_named(frozen, mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def seeded_resnet(kind, edit=dict):
    tensors = references.resnet_weights(json.loads(str(EXPECTED[f"resnet_{kind}_shapes"])))
    save_file(edit(tensors | {"bn1.num_batches_tracked": np.zeros((), "int64")}), "resnet.safetensors")
    return ResNet("resnet.safetensors")


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * abs(expected).max())


def assert_agrees_with_timm(outputs, kind):
    means = [np.asarray(outputs[name]).mean() for name in ("stem", "layer1", "layer2", "layer3", "layer4")]
    np.testing.assert_allclose(means, EXPECTED[f"resnet_{kind}_maps"], rtol=1e-4)
    assert_close(np.asarray(outputs["logits"])[:, :10], EXPECTED[f"resnet_{kind}_logits"])


def test_a_basic_resnet_and_its_gradient_agree_with_timm_and_suit_a_loop():
    network = seeded_resnet("basic")

    def total(x):
        outputs = network(x)
        return outputs["logits"].sum(), outputs

    lowered = jax.jit(jax.grad(total, has_aux=True)).lower(references.resnet_image())
    gradient, outputs = lowered.compile()(references.resnet_image())
    assert_agrees_with_timm(outputs, "basic")
    assert_close(gradient, EXPECTED["resnet_basic_gradient"])
    assert not is_slow_in_a_loop(lowered)


def test_a_bottleneck_resnet_agrees_with_timm():
    assert_agrees_with_timm(jax.jit(seeded_resnet("bottleneck"))(references.resnet_image()), "bottleneck")


def on_real_weights(network):
    try:
        network.load()
    except InputError as error:
        if "Cannot download" not in str(error):
            raise
        pytest.skip(f"needs `hf download {network.weights} model.safetensors`")

    @jax.jit
    def apply(arrays, x):
        with using({network: arrays}):
            return network(x)

    return apply(network.load().arrays, references.resnet_image())


def test_resnet18_agrees_with_timm_on_real_weights():
    assert_agrees_with_timm(on_real_weights(ResNet()), "real")


def test_a_resnet_with_more_or_fewer_layers_is_refused():
    with pytest.raises(InputError, match=r"not a plain ResNet.*layer1\.0\.se\.fc1"):
        seeded_resnet("basic", lambda tensors: tensors | {"layer1.0.se.fc1.weight": KERNEL}).load()
    with pytest.raises(InputError, match=r"no layer4\.0\.conv1\.weight"):
        seeded_resnet("basic", lambda tensors: {k: x for k, x in tensors.items() if "layer4" not in k}).load()


def test_an_extractor_resizes_grey_images_and_needs_no_classifier():
    network = replace(seeded_resnet("basic", lambda all: {k: x for k, x in all.items() if "fc." not in k}), size=4)
    extractor = frozen_extractor(network)
    vectors, logits = extractor.apply(references.image(9, 7, 1))
    assert (vectors.shape, logits) == ((1, 8), None)
    resize = "antialiased bilinear to 4x4"
    assert extractor.protocol == {"features": "resnet", "weights": network.load().sha256, "resize": resize}


def assert_is_timms_efficientnet(outputs, kind):
    means = [abs(np.asarray(outputs[name])).mean() for name in ("stem", *(f"stage{i}" for i in range(1, 8)))]
    np.testing.assert_allclose(means, EXPECTED[f"efficientnet_{kind}_maps"], rtol=1e-4)
    assert_close(np.asarray(outputs["logits"])[:, :10], EXPECTED[f"efficientnet_{kind}_logits"])


def test_an_efficientnet_and_its_gradient_agree_with_timm_and_suit_a_loop():
    def total(x):
        outputs = EfficientNet(tiny_efficientnet())(x)
        return outputs["logits"].sum(), outputs

    lowered = jax.jit(jax.grad(total, has_aux=True)).lower(references.resnet_image())
    gradient, outputs = lowered.compile()(references.resnet_image())
    assert_is_timms_efficientnet(outputs, "tiny")
    assert_close(gradient, EXPECTED["efficientnet_tiny_gradient"])
    assert not is_slow_in_a_loop(lowered)


def test_efficientnet_lite0_agrees_with_timm_on_real_weights():
    assert_is_timms_efficientnet(on_real_weights(EfficientNet()), "real")


def test_an_efficientnet_needs_no_head():
    path = tiny_efficientnet(edit=lambda all: {k: x for k, x in all.items() if k.startswith(("b", "conv_stem"))})
    outputs = jax.eval_shape(EfficientNet(path, size=64), np.zeros((2, 9, 7, 1), "float32"))
    assert (outputs["stage7"].shape, outputs["features"].shape, "logits" in outputs) == ((2, 2, 2, 4), (2, 4), False)


def test_other_efficientnets_are_refused(hub):
    with pytest.raises(InputError, match=r"not an EfficientNet-Lite.*se\.conv_reduce"):
        EfficientNet(tiny_efficientnet(edit=lambda all: all | {"blocks.0.0.se.conv_reduce.weight": KERNEL})).load()
    Path("config.json").write_text('{"architecture": "tf_efficientnet_lite0"}')
    for source in ("timm/tf_efficientnet_lite0.in1k", tiny_efficientnet("model.safetensors")):
        with pytest.raises(InputError, match="trained in TensorFlow"):
            EfficientNet(source).load()
    assert hub == []


def test_dinov2_gives_its_patches_as_a_map():
    references.write_dinov2(Path(), references.weights(json.loads(str(EXPECTED["dinov2_shapes"]))))
    outputs = jax.eval_shape(DINOv2("model.safetensors", size=42), np.zeros((2, 9, 7, 1), "float32"))
    assert {name: x.shape for name, x in outputs.items()} == {"features": (2, 24), "patches": (2, 3, 3, 24)}
    with pytest.raises(InputError, match="multiple of 14, not 40"):
        DINOv2(".", size=40).load()
