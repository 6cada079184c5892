import gzip
import hashlib
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from jaxgan import Dataset, InputError
from jaxgan.data import named
from jaxgan.data.order import batch_rows

IMAGES, LABELS = np.arange(60, dtype="uint8").reshape(5, 4, 3), np.array([3, 1, 4, 1, 5], "uint8")


def idx(array):
    return struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape) + array.tobytes()


def write_mnist(folder, pack=gzip.compress, suffix=".gz"):
    folder.mkdir(parents=True)
    (folder / f"t10k-images-idx3-ubyte{suffix}").write_bytes(pack(idx(IMAGES)))
    (folder / f"t10k-labels-idx1-ubyte{suffix}").write_bytes(pack(idx(LABELS)))


def assert_is_the_test_set(dataset):
    np.testing.assert_array_equal(dataset.images, IMAGES[..., None])
    np.testing.assert_array_equal(dataset.labels, LABELS)


@pytest.mark.parametrize(("pack", "suffix"), [(gzip.compress, ".gz"), (bytes, ""), (bytes, ".gz")])
def test_mnist_is_found_under_jaxgan_data_packed_or_not(monkeypatch, pack, suffix):
    write_mnist(Path("data/mnist"), pack, suffix)
    monkeypatch.setenv("JAXGAN_DATA", "data")
    assert_is_the_test_set(named.load("mnist", "test"))


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder that a server on loopback offers as MNIST."""
    write_mnist(folder := tmp_path / "served")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(named, "MNIST_ADDRESS", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(
        named, "MNIST_SHA256", {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in folder.iterdir()}
    )
    yield folder
    server.shutdown()
    server.server_close()


def test_mnist_is_downloaded_once(served):
    assert_is_the_test_set(named.load("mnist", "test"))
    for file in served.iterdir():
        file.unlink()
    assert_is_the_test_set(named.load("mnist", "test"))


@pytest.mark.parametrize(
    ("spoil", "cause"), [(Path.unlink, "HTTPError"), (lambda p: p.write_text("<html>"), "checksum")]
)
def test_a_failed_download_gives_the_address_and_the_place_and_keeps_nothing(served, spoil, cause):
    spoil(served / "t10k-images-idx3-ubyte.gz")
    with pytest.raises(InputError, match=rf"(?s)http://127.*{cause}.*cache/jaxgan/mnist"):
        named.load("mnist", "test")
    assert list(Path("cache/jaxgan/mnist").iterdir()) == []


@given(arrays("uint8", array_shapes(max_dims=3)), st.booleans(), st.data())
def test_an_idx_file_reads_back_and_a_cut_one_is_refused(tmp_path_factory, array, packed, data):
    path, content = tmp_path_factory.getbasetemp() / "idx", gzip.compress(idx(array), mtime=0) if packed else idx(array)
    path.write_bytes(content)
    np.testing.assert_array_equal(named.read_idx(path), array)
    path.write_bytes(content[: data.draw(st.integers(0, len(content) - 1))])
    with pytest.raises(InputError, match="not a whole IDX file"):
        named.read_idx(path)


def test_the_bundled_digits_are_balanced_in_any_slice():
    assert named.load("mnist_5k").summary.class_counts == (500,) * 10
    part = named.load("mnist_5k", "train[-100:]")
    assert (part.images.shape, part.summary.class_counts) == ((100, 28, 28, 1), (10,) * 10)
    ink = [part.images[part.labels == digit].mean() for digit in range(10)]
    assert np.argmin(ink) == 1


@pytest.mark.parametrize(
    ("data", "split", "message"),
    [
        ("mnsit", "train", "Did you mean mnist"),
        ("mnist_5k", "test", "no split named test"),
        ("mnist_5k", "train[:6000]", "past the 5,000"),
        ("mnist_5k", "train[9:3]", "no images"),
        ("mnist_5k", "train[:50%]", "Cannot read"),
    ],
)
def test_bad_names_and_splits_are_named(data, split, message):
    with pytest.raises(InputError, match=message):
        named.load(data, split)


@pytest.mark.parametrize("arguments", [(IMAGES[..., None] / 255,), (IMAGES[..., None], LABELS[:3]), (IMAGES,)])
def test_arrays_are_never_guessed_at(arguments):
    with pytest.raises(InputError, match="must be"):
        Dataset(*arguments)


@given(st.integers(1, 80), st.integers(1, 70), st.integers(0, 2**32 - 1))
def test_batches_are_full_and_each_epoch_has_each_row_once(count, batch_size, seed):
    batches = [batch_rows(count, batch_size, number, seed, 0) for number in range(3 * count // batch_size + 1)]
    assert {len(batch) for batch in batches} == {batch_size}
    epochs = np.concatenate(batches)[: 3 * count].reshape(3, count)
    assert (np.sort(epochs) == np.arange(count)).all()
    assert count < 15 or (epochs[0] != epochs[1]).any()
