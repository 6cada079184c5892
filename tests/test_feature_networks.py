"""Inception and DINOv2 against outputs of torch-fidelity and transformers, and how they find their weights."""

import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import feature_references as references
import flax.linen as nn
import jax
import numpy as np
import pytest
from huggingface_hub import constants, try_to_load_from_cache

from jaxgan import InputError
from jaxgan.data import named
from jaxgan.metrics.feature_networks import DINOv2, Inception
from jaxgan.pretrained import inception
from jaxgan.pretrained.frozen import jit_for_scores
from jaxgan.system.files import cache_root

with np.load(references.PATH) as kept:
    EXPECTED = dict(kept)
IMAGES = references.images()
ONE_LAYER = {"layers_0.weight": np.ones((1, 3, 1, 1), "float32")}


def one_layer(parent):
    return nn.Sequential([nn.Conv(1, (1, 1), use_bias=False)], parent=parent)


def seeded(network):
    return references.weights(json.loads(str(EXPECTED[f"{network}_shapes"])))


def assert_agrees(found, expected):
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-5 * abs(expected).max())


@pytest.fixture(autouse=True)
def no_hub(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def test_inception_agrees_with_torch_fidelity():
    Path("seeded.pth").write_bytes(content := references.state_dict_file(seeded("inception")))
    extractor = Inception("seeded.pth").load()
    assert (extractor.protocol["weights"], extractor.protocol["standard"]) == (
        hashlib.sha256(content).hexdigest(),
        False,
    )
    for name, batch in IMAGES.items():
        vectors, logits = extractor.apply(batch)
        assert_agrees(vectors, EXPECTED[f"inception_{name}"][:, :2048])
        assert_agrees(logits, EXPECTED[f"inception_{name}"][:, 2048:])


@pytest.mark.parametrize("size", references.SIZES)
def test_the_resize_is_that_of_tensorflow_1(size):
    found = np.asarray(jax.jit(inception.resize)(references.image(*size, 1)))
    expected = EXPECTED["resized_{}x{}".format(*size)].repeat(3, axis=-1)
    np.testing.assert_allclose(found[references.PROBES], expected, rtol=0, atol=1e-4)


def test_products_are_at_the_highest_precision():
    with jax.default_matmul_precision("default"):
        assert "HIGHEST" in jit_for_scores(lambda x: x @ x).lower(np.ones((2, 2), "float32")).as_text()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The standard file, on a server on loopback. It and the network are cut down to one layer."""
    (folder := tmp_path / "served").mkdir()
    (folder / inception.FILE).write_bytes(content := references.state_dict_file(ONE_LAYER))
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(named.ADDRESSES, "inception", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(inception, "SHA256", hashlib.sha256(content).hexdigest())
    monkeypatch.setattr(inception, "InceptionV3", one_layer)
    yield folder / inception.FILE
    server.shutdown()
    server.server_close()


def test_the_standard_weights_are_downloaded_once_and_known_under_any_name(served):
    protocol = Inception().load().protocol
    assert protocol["standard"] is True
    served.rename("mine.pth")
    assert Inception().load().protocol == Inception("mine.pth").load().protocol == protocol


def test_a_copy_under_jaxgan_data_is_used_and_checked(served, monkeypatch):
    monkeypatch.setenv("JAXGAN_DATA", "data")
    Path("data/inception").mkdir(parents=True)
    own = served.rename(Path("data/inception", inception.FILE))
    assert Inception().load().protocol["standard"] is True
    own.write_bytes(own.read_bytes()[:-1] + b"\0")
    with pytest.raises(InputError, match=r"data/inception/weights.* is not the standard file"):
        Inception().load()


@pytest.mark.parametrize(("content", "cause"), [(None, "HTTP 404"), ("<html>", "checksum")])
def test_a_failed_download_names_the_file_and_its_place_and_keeps_nothing(served, content, cause):
    served.write_text(content) if content else served.unlink()
    with pytest.raises(InputError, match=rf"{inception.FILE} \(.*{cause}.*\n.*\$JAXGAN_DATA/inception"):
        Inception().load()
    assert list(cache_root().glob("downloads/*/*")) == []


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (None, r"There is no w\.pth"),
        ({}, r"w\.pth holds another network's weights: .*layers_0\.weight .* is missing"),
        ({"layers_0.weight": np.ones((3, 1, 1, 1), "float32")}, r"should be \(1, 1, 3, 1\) .* is \(1, 1, 1, 3\)"),
    ],
)
def test_a_wrong_file_of_weights_is_named(served, tensors, message):
    if tensors is not None:
        Path("w.pth").write_bytes(references.state_dict_file(tensors))
    with pytest.raises(InputError, match=message):
        Inception("w.pth").load()


@pytest.fixture
def narrow():
    Path("narrow").mkdir()
    references.write_dinov2(Path("narrow"), seeded("dinov2"))
    return "narrow"


def test_dinov2_agrees_with_transformers(narrow):
    extractor = DINOv2(narrow).load()
    assert extractor.protocol["weights"] == hashlib.sha256(Path(narrow, "model.safetensors").read_bytes()).hexdigest()
    for name, batch in IMAGES.items():
        assert_agrees(extractor.apply(batch).vectors, EXPECTED[f"dinov2_narrow_{name}"])
    pair = np.concatenate([IMAGES["small"][:, ::-1], IMAGES["small"]])
    assert_agrees(extractor.apply(pair).vectors[1:], EXPECTED["dinov2_narrow_small"])


def test_dinov2_agrees_with_transformers_on_real_weights():
    if not isinstance(try_to_load_from_cache("facebook/dinov2-small", "model.safetensors"), str):
        pytest.skip("needs `hf download facebook/dinov2-small config.json model.safetensors`")
    extractor = DINOv2("facebook/dinov2-small").load()
    for name, batch in IMAGES.items():
        assert_agrees(extractor.apply(batch).vectors, EXPECTED[f"dinov2_real_{name}"])


def test_offline_the_missing_dinov2_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(
        InputError, match=r"config\.json of facebook/dinov2-large.*\n.*dinov2-large/config\.json.*folder"
    ):
        DINOv2().load()
    with pytest.raises(InputError, match=r"There is no absent/config\.json"):
        DINOv2("./absent").load()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", None, r"There is no narrow/model\.safetensors"),
        ("model.safetensors", "<html>", "whole safetensors"),
        ("config.json", "<html>", "as JSON"),
        ("config.json", {"use_swiglu_ffn": True}, "use_swiglu_ffn=True"),
        ("config.json", {"model_type": "dinov2_with_registers"}, "with_registers"),
        ("config.json", {"num_attention_heads": 5}, "num_attention_heads=5"),
        ("config.json", {"hidden_size": 48}, "another network's weights"),
    ],
)
def test_a_wrong_dinov2_folder_is_named(narrow, file, content, message):
    path = Path(narrow, file)
    content = json.dumps(references.NARROW | content) if isinstance(content, dict) else content
    path.write_text(content) if content else path.unlink()
    with pytest.raises(InputError, match=message):
        DINOv2(narrow).load()
