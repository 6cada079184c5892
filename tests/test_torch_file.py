"""Reading PyTorch's files: those that PyTorch wrote, damaged ones, and ones that would run code."""

import contextlib
import io
import pickle
import zipfile
from pathlib import Path

import feature_references as references
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxgan import InputError
from jaxgan.pretrained.torch_file import read_state_dict

with np.load(references.PATH) as kept:
    FILES = {name: kept[f"file_{name}"].tobytes() for name in ("zip", "stream")}
HEADER = references.torch_file({}, {}).partition(b"(d.")[0]
formats = pytest.mark.parametrize("name", FILES)


def assert_is_whole(found):
    expected = references.small_tensors(np)
    assert list(found) == list(expected)
    for key, array in expected.items():
        np.testing.assert_array_equal(found[key], array, strict=True)


def rezipped(changes):
    with zipfile.ZipFile(io.BytesIO(FILES["zip"])) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for member in old.namelist():
            new.writestr(member, changes.get(member.partition("/")[2], old.read(member)))
    return file.getvalue()


def holding(name, pickled):
    return rezipped({"data.pkl": pickled}) if name == "zip" else HEADER + pickled + pickle.dumps([])


@formats
def test_strided_and_shared_tensors_read_as_pytorch_saved_them(name):
    assert_is_whole(read_state_dict(FILES[name], "w.pth"))


@formats
def test_a_file_cut_anywhere_is_refused(name):
    for length in (*range(0, len(FILES[name]), 7), len(FILES[name]) - 1):
        with pytest.raises(InputError, match=r"w\.pth is not a whole file"):
            read_state_dict(FILES[name][:length], "w.pth")


@formats
@given(st.integers(0, 10**6), st.integers(1, 255))
def test_a_changed_byte_gives_arrays_or_a_short_error(name, place, change):
    content = bytearray(FILES[name])
    content[place % len(content)] ^= change
    try:
        found = read_state_dict(bytes(content), "w.pth")
    except InputError as error:
        assert len(str(error).splitlines()) == 2
    else:
        assert all(isinstance(array, np.ndarray) for array in found.values())
        if name == "zip":  # only this format has checksums
            assert_is_whole(found)


@given(st.integers(0, 12), st.integers(-1, 13), st.lists(st.tuples(st.integers(0, 4), st.integers(-1, 5)), max_size=3))
def test_a_view_is_read_only_if_it_lies_inside_its_storage(length, offset, axes):
    shape, strides = tuple(size for size, _ in axes), tuple(stride for _, stride in axes)
    places = offset + np.tensordot(np.array(strides, int), np.indices(shape), 1)
    content = references.torch_file({"x": ("0", offset, shape, strides)}, {"0": np.arange(length, dtype="float32")})
    fits = min([offset, *strides]) >= 0 and (places < length).all()
    with contextlib.nullcontext() if fits else pytest.raises(InputError, match="not a whole"):
        np.testing.assert_array_equal(read_state_dict(content, "w.pth")["x"], places)


@formats
@pytest.mark.parametrize(
    "pickled",
    [
        b"cos\nmkdir\n(Vran\ntR.",
        b"(Vran\nios\nmkdir\n.",
        b"\x80\x04\x8c\x02os\x8c\x05mkdir\x93\x8c\x03ran\x85R.",
        b"\x80\x04ccollections\nOrderedDict.__class__\n.",
        b"ctorch.storage\n_load_from_bytes\n.",
    ],
)
def test_a_pickle_that_names_anything_else_is_refused_and_not_run(name, pickled):
    for content in (holding(name, pickled), pickled):
        with pytest.raises(InputError, match=r"It names '(os|collections|torch)\..*no part of a plain state dict"):
            read_state_dict(content, "w.pth")
    assert not Path("ran").exists()


@formats
@pytest.mark.parametrize("value", [[], {"epoch": 3}, {"model": {}}])
def test_a_file_of_something_else_is_refused(name, value):
    with pytest.raises(InputError, match="not a dict of tensors"):
        read_state_dict(holding(name, pickle.dumps(value)), "w.pth")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>Sign in</html>", "not a whole"),
        (rezipped({"data/0": b""}), "not a whole"),
        (rezipped({"byteorder": b"big"}), "big-endian"),
    ],
    ids=["page", "empty storage", "big-endian"],
)
def test_other_bad_files_are_named(content, message):
    with pytest.raises(InputError, match=rf"w\.pth.*{message}"):
        read_state_dict(content, "w.pth")
