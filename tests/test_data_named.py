"""Named sets, downloads, toy sets, splits, and the order of the data."""

import gzip
import hashlib
import io
import struct
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from helpers import load
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from jaxgan import InputError
from jaxgan.data import named
from jaxgan.data.formats import read_idx
from jaxgan.data.order import stream_rows
from jaxgan.data.trees import File
from jaxgan.system.files import cache_root

RANDOM = np.random.RandomState(0)
DIGITS = {split: RANDOM.randint(0, 256, (count, 6, 5), "uint8") for split, count in (("train", 7), ("test", 3))}
COLOUR = RANDOM.randint(0, 256, (6, 32, 32, 3), "uint8")
DRAWINGS = RANDOM.randint(0, 256, (4, 784), "uint8")


def idx(array):
    return struct.pack(f">3sB{array.ndim}I", b"\0\0\x08", array.ndim, *array.shape) + array.tobytes()


def write_mnist(folder, pack=gzip.compress, ending="-ubyte.gz"):
    folder.mkdir(parents=True, exist_ok=True)
    for prefix, images in zip(("train", "t10k"), DIGITS.values(), strict=True):
        (folder / f"{prefix}-images-idx3{ending}").write_bytes(pack(idx(images)))
        (folder / f"{prefix}-labels-idx1{ending}").write_bytes(pack(idx(np.arange(len(images), dtype="uint8"))))


def write_cifar(path):
    with tarfile.open(path, "w:gz") as archive:
        for name, rows in (("data_batch_2", [2, 3]), ("test_batch", [4, 5]), ("data_batch_1", [0, 1])):
            content = b"".join(bytes([row]) + COLOUR[row].transpose(2, 0, 1).tobytes() for row in rows)
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def assert_is_digits(dataset, split):
    np.testing.assert_array_equal(dataset.examples, DIGITS[split][..., None])
    np.testing.assert_array_equal(dataset.labels, range(len(dataset)))


def test_mnist_is_found_under_jaxgan_data_packed_or_not_or_both(monkeypatch):
    monkeypatch.setenv("JAXGAN_DATA", "data")
    for pack, ending in ((bytes, "-ubyte.gz"), (gzip.compress, "-ubyte.gz"), (bytes, "-ubyte")):
        write_mnist(Path("data/mnist"), pack, ending)
        for split in DIGITS:
            assert_is_digits(load("mnist", split=split), split)
    assert_is_digits(load("data/mnist/t10k-images-idx3-ubyte.gz"), "test")


def test_stacked_mnist_has_a_digit_in_each_channel(monkeypatch):
    write_mnist(Path("data/mnist"))
    monkeypatch.setenv("JAXGAN_DATA", "data")
    stacked = load("stacked_mnist", split="test")
    assert (len(stacked.classes), len(np.unique(stacked.labels))) == (1000, 3**3)
    for image, label in zip(stacked.examples[:20], stacked.labels, strict=False):
        np.testing.assert_array_equal(image, np.dstack([DIGITS["test"][int(d)] for d in stacked.classes[label]]))


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The folder from which a server on loopback offers every named set."""
    write_mnist(folder := tmp_path / "served")
    write_cifar(folder / "cifar-10-binary.tar.gz")
    np.save(folder / "hot dog.npy", DRAWINGS)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    sums = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(named, "ADDRESSES", dict.fromkeys(named.ADDRESSES, f"http://127.0.0.1:{server.server_port}/"))
    monkeypatch.setattr(named, "SHA256", {name: {f: sums[f] for f in files} for name, files in named.SHA256.items()})
    yield folder
    server.shutdown()
    server.server_close()


def test_every_named_set_is_downloaded_once(served):
    for _ in range(2):
        assert_is_digits(load("mnist", split="test"), "test")
        assert load("fashion_mnist").classes[1] == "trouser"
        np.testing.assert_array_equal(load("quickdraw/hot dog").examples.reshape(4, 784), DRAWINGS)
        np.testing.assert_array_equal(load("cifar10").examples, COLOUR[:4])
        test = load("cifar10", split="test")
        assert [test.classes[label] for label in test.labels] == ["deer", "dog"]
        for file in served.iterdir():
            file.unlink()


@pytest.mark.parametrize(
    ("name", "file", "content", "cause"),
    [
        ("cifar10", "cifar-10-binary.tar.gz", None, "HTTP 404"),
        ("cifar10", "cifar-10-binary.tar.gz", "<html>", "checksum"),
        ("quickdraw/hot dog", "hot dog.npy", "<html>", "did not give an array"),
    ],
)
def test_a_failed_download_gives_the_address_and_the_place_and_keeps_nothing(served, name, file, content, cause):
    (served / file).write_text(content) if content else (served / file).unlink()
    with pytest.raises(InputError, match=rf"(?s)http://127.*{cause}.*JAXGAN_DATA.*downloads"):
        load(name)
    assert list(cache_root().glob("downloads/*/*")) == []


@given(arrays("uint8", array_shapes(max_dims=3)), st.booleans(), st.data())
def test_an_idx_file_reads_back_and_a_cut_one_is_refused(array, packed, data):
    content = gzip.compress(idx(array), mtime=0) if packed else idx(array)
    np.testing.assert_array_equal(read_idx(File(lambda: io.BytesIO(content))), array)
    cut = content[: data.draw(st.integers(0, len(content) - 1))]
    with pytest.raises((ValueError, EOFError)):
        read_idx(File(lambda: io.BytesIO(cut)))


@pytest.mark.parametrize("name", ["train-images-idx3-ubyte.gz", "data_batch_1.bin", "a.npy"])
@pytest.mark.parametrize("content", [b"", b"<html>", gzip.compress(idx(COLOUR))[:-99], b"\0\0\x08\x03" + b"\xff" * 12])
def test_a_broken_file_of_arrays_is_named(name, content):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is not a whole"):
        load(name)


def test_the_bundled_digits_are_balanced_in_any_slice():
    assert load("mnist_5k").summary.class_counts == (500,) * 10
    part = load("mnist_5k", split="train[-100:]")
    assert (part.examples.shape, part.summary.class_counts) == ((100, 28, 28, 1), (10,) * 10)
    assert np.argmin([part.examples[part.labels == digit].mean() for digit in range(10)]) == 1


@pytest.mark.parametrize(
    ("name", "modes", "farthest", "deviation"),
    [("mixture_1d", 2, 2, 0.5), ("gaussians8", 8, 1.414, 0.01414), ("gaussians25", 25, 2, 0.01768)],
)
def test_mixtures_have_their_modes(name, modes, farthest, deviation):
    toy = load(name)
    groups = [toy.examples[toy.labels == mode] for mode in range(modes)]
    assert len({tuple(group.mean(axis=0).round(1)) for group in groups}) == modes
    assert max(np.linalg.norm(group.mean(axis=0)) for group in groups) == pytest.approx(farthest, rel=0.01)
    np.testing.assert_allclose([group.std(axis=0) for group in groups], deviation, rtol=0.05)
    assert (load(name, split="test").examples != toy.examples[:10_000]).any()


def test_the_swiss_roll_is_a_spiral():
    x, y = 7.5 * load("swiss_roll").examples.T
    radius = np.hypot(x, y)
    assert np.quantile(radius, [0.25, 0.75]) == pytest.approx([2.25 * np.pi, 3.75 * np.pi], rel=0.01)
    assert np.mean(np.cos(radius - np.arctan2(y, x))) > 0.95


@pytest.mark.parametrize(
    ("data", "split", "message"),
    [
        ("mnsit", "train", "Did you mean mnist"),
        ("mnist_5k", "test", "no split named test"),
        ("mnist_5k", "train[:6000]", "past its 5,000"),
        ("mnist_5k", "train[9:3]", "no examples"),
        ("mnist_5k", "train[:50%]", "Cannot read"),
    ],
)
def test_bad_names_and_splits_are_named(data, split, message):
    with pytest.raises(InputError, match=message):
        load(data, split=split)


@given(st.integers(1, 80), st.integers(1, 70), st.integers(0, 2**32 - 1))
def test_batches_are_full_and_each_epoch_has_each_row_once(count, batch_size, seed):
    batches = [stream_rows(count, range(at, at + batch_size), seed, 0) for at in range(0, 3 * count + 1, batch_size)]
    assert {len(batch) for batch in batches} == {batch_size}
    epochs = np.concatenate(batches)[: 3 * count].reshape(3, count)
    assert (np.sort(epochs) == np.arange(count)).all()
    assert count < 15 or (epochs[0] != epochs[1]).any()
