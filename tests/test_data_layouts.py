"""Layouts that could be misread without a word, and the parts `fit` and `held_out`."""

import errno
from pathlib import Path

import numpy as np
import pytest
from helpers import load

from jaxgan import InputError
from jaxgan.data import decode
from jaxgan.data.spec import DataSpec
from jaxgan.plots import pictures

IMAGES = np.arange(50, dtype="uint8").repeat(36).reshape(50, 6, 6, 1) * 5


def folder(*names, side=6):
    for name in names:
        pictures.save_png(np.full((side, side, 1), 9, "uint8"), Path("set", name))
    return "set"


def test_fit_and_held_out_share_nothing_and_both_have_every_class():
    data = (IMAGES, np.arange(50) // 25)
    fit, held_out = (load(data, split=name) for name in ("fit", "held_out"))
    numbers = [part.examples[:, 0, 0, 0] // 5 for part in (fit, held_out)]
    assert sorted(np.concatenate(numbers)) == [*range(50)] and len(held_out) == 10
    assert (held_out.labels == numbers[1] // 25).all() and all(held_out.summary.class_counts)
    np.testing.assert_array_equal(load(data, split="fit[:7]").examples, fit.examples[:7])
    with pytest.raises(InputError, match="Train on split=fit"):
        DataSpec(data=data).reference("held_out", fit.summary)


def test_a_reference_split_takes_the_size_of_the_training_one():
    folder("test/a.png", side=9)
    spec = DataSpec(data=folder("train/a.png"))
    assert spec.reference("test", spec.load().summary).summary.shape == (6, 6, 1)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["training_set/cat/a.png", "test_set/cat/a.png"], "look like splits"),
        (["train/a.png", "test/a.png", "held_out/a.png"], "Rename that folder"),
    ],
)
def test_folders_that_would_be_misread_are_refused(names, message):
    with pytest.raises(InputError, match=message):
        load(folder(*names))


def test_previews_never_stand_for_the_array_beside_them():
    folder("preview.png")
    np.savez("set/data.npz", images=IMAGES)
    with pytest.raises(InputError, match=r"1 images and data\.npz"):
        load("set")


def test_another_librarys_dataset_info_is_not_tfdss():
    folder("a.png")
    Path("set/dataset_info.json").write_text('{"splits": {"train": {}}}')
    assert len(load("set")) == 1


def test_a_passing_read_error_is_not_cached(monkeypatch):
    def failing(*_):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="Input/output error"):
        patch.setattr(decode._Decoder, "decode", failing)
        load(folder("a.png"), skip_unreadable=True)
    assert len(load("set")) == 1


def test_the_advice_on_a_range_gives_pictures():
    dim = IMAGES / 500
    with pytest.raises(InputError, match=r"value_range=0,1\."):
        load(dim)
    with pytest.raises(InputError, match="all be one shade"):
        load(dim, value_range=(0, 255))
    assert not load(0 * IMAGES).examples.any()


def test_items_and_labels_as_other_libraries_give_them():
    assert load([(point,) for point in np.eye(2)]).summary.shape == (2,)
    assert load([{"image": image, "labels": 1} for image in IMAGES]).labels.sum() == 50
    assert load((IMAGES[:2], np.array(["dog", "cat"], object))).classes == ("cat", "dog")
    assert "1 of its 3 classes have no example" in str(load((IMAGES[:2], np.array([1, 2]))))
    for data, message in (([(IMAGES[0], 1, 0)], "has 3 parts"), ({"images": IMAGES}, "is a mapping")):
        with pytest.raises(InputError, match=message):
            load(data)
