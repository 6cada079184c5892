"""Arrays, Python objects and TensorFlow Datasets."""

import importlib.util
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import load
from PIL import Image

from jaxgan import Dataset, InputError

COLOUR = np.random.RandomState(0).randint(0, 256, (6, 28, 28, 3), "uint8")
GREY, LABELS = COLOUR[..., :1], np.array([2, 0, 1, 1, 0, 2])


def saved(array, **settings):
    np.save("a.npy", array)
    return load("a.npy", **settings)


@pytest.mark.parametrize(
    "scale",
    [
        lambda x: x,
        lambda x: x.astype("int64"),
        lambda x: (x.astype("uint16") * 257).astype(">u2"),
        lambda x: (x / 255).astype("float16"),
        lambda x: x / 127.5 - 1,
        lambda x: np.asfortranarray(x, "float32"),
    ],
)
@pytest.mark.parametrize(
    ("images", "arrange"),
    [
        (COLOUR, lambda x: x),
        (COLOUR, lambda x: x.transpose(0, 3, 1, 2)),
        (GREY, lambda x: x[..., 0]),
        (GREY, lambda x: x.reshape(6, 784)),
    ],
)
def test_any_usual_range_and_layout_gives_the_same_pictures(scale, images, arrange):
    np.testing.assert_array_equal(saved(scale(arrange(images))).examples, images)


@pytest.mark.parametrize(
    ("array", "message", "settings", "expected"),
    [
        (COLOUR.reshape(6, -1), "layout=28x28x3 or 3x28x28", {"layout": "28x28x3"}, COLOUR),
        (COLOUR.transpose(0, 3, 1, 2).reshape(6, -1), "several ways", {"layout": "3x28x28"}, COLOUR),
        (COLOUR[:, :3], "layout=NHWC or NCHW", {"layout": "NHWC"}, COLOUR[:, :3]),
        (COLOUR[0], "one image", {"layout": "NHW"}, COLOUR[0][..., None]),
        (GREY / 255 - 0.5, "value_range", {"value_range": (-0.5, 0.5)}, GREY),
        (GREY.astype("uint16") * 16, "0 to 4080", {"value_range": (0, 4080)}, GREY),
        (np.eye(2, 256, dtype="float32"), "16x16 or vectors", {"layout": "vectors"}, np.eye(2, 256)),
    ],
)
def test_a_doubt_is_named_with_the_setting_that_settles_it(array, message, settings, expected):
    with pytest.raises(InputError, match=message):
        saved(array)
    np.testing.assert_array_equal(load("a.npy", **settings).examples, expected)


@pytest.mark.parametrize("dtype", ["bool", "uint8"])
def test_a_mask_is_black_and_white(dtype):
    np.testing.assert_array_equal(saved((GREY > 99).astype(dtype)).examples, 255 * (GREY > 99))


@pytest.mark.parametrize(
    ("array", "settings", "message"),
    [
        (np.array([{"a": 1}]), {}, "pickled objects"),
        (np.full((4, 2), np.nan), {}, "NaN"),
        (np.zeros((0, 8, 8)), {}, "no examples"),
        (np.ones((4, 2)), {"image_size": 8}, "does not apply to vectors"),
        (GREY, {"value_range": (0, 1)}, "far outside"),
        (COLOUR.transpose(1, 2, 3, 0), {}, "Transpose it"),
    ],
)
def test_arrays_that_cannot_be_used(array, settings, message):
    with pytest.raises(InputError, match=message):
        saved(array, **settings)


def test_an_array_that_is_ready_is_mapped_where_it_lies():
    dataset = saved(COLOUR)
    np.load("a.npy", mmap_mode="r+")[0] = 7
    assert (dataset.examples[0] == 7).all()


def test_an_array_is_resized_as_its_files_would_be():
    Path("set").mkdir()
    for number, image in enumerate(COLOUR):
        Image.fromarray(image).save(f"set/{number}.png")
    settings = {"image_size": "10x14", "channels": 1}
    np.testing.assert_array_equal(saved(COLOUR / 255, **settings).examples, load("set", **settings).examples)


@pytest.mark.parametrize(
    "arrays",
    [
        {"x_train": COLOUR, "y_train": LABELS[:, None], "x_test": COLOUR[:2], "y_test": LABELS[:2]},
        {"images": COLOUR, "labels": np.eye(3)[LABELS], "names": np.array(["a"])},
        {"arr_0": COLOUR, "arr_1": np.array(["a", "b", "c"])[LABELS]},
        {"faces": COLOUR, "target": LABELS.astype(float)},
    ],
)
def test_arrays_are_told_apart_by_name_in_an_npz_or_a_folder(arrays):
    np.savez_compressed("a.npz", **arrays)
    shutil.unpack_archive("a.npz", "folder", "zip")
    for path in ("a.npz", "folder"):
        np.testing.assert_array_equal(load(path).examples, COLOUR)
        np.testing.assert_array_equal(load(path).labels, LABELS)
        assert "x_test" not in arrays or len(load(path, split="test")) == 2


def test_a_folder_of_drawings_has_a_class_for_each_file_in_equal_shares():
    Path("set").mkdir()
    for name, rows in (("cat", GREY[:2]), ("train", GREY[2:])):
        np.save(f"set/{name}.npy", rows.reshape(-1, 784))
    Path("set/.DS_Store").touch()
    dataset = load("set")
    assert (dataset.classes, dataset.labels.tolist()) == (("cat", "train"), [0, 1, 0, 1])
    np.testing.assert_array_equal(dataset.examples, GREY[[0, 2, 1, 3]])


def test_a_folder_with_one_image_in_each_array_is_not_taken_for_classes():
    Path("set").mkdir()
    for number, image in enumerate(GREY):
        np.save(f"set/{number}.npy", image[..., 0])
    with pytest.raises(InputError, match="may be one image"):
        load("set")


def test_pickles_are_refused():
    Path("set").mkdir()
    Path("set/data_batch_1").touch()
    with pytest.raises(InputError, match="pickles"):
        load("set")


@pytest.mark.parametrize("shape", [(50,), (50, 3)])
def test_vectors_train_and_sample_in_their_own_units(cli, shape):
    np.save("a.npy", 1000 + np.random.RandomState(0).randn(*shape))
    small = [f"{player}.network.hidden=8" for player in ("generator", "discriminator")]
    fast = [
        "updates.critic_steps=1",
        "generator.optimizer.learning_rate=0.1",
        "discriminator.optimizer.learning_rate=0.01",
    ]
    cli("train", "wgan_gp_toy", "data=a.npy", "steps=150", *small, *fast, "--workdir", "run")
    cli("sample", "run", "--out", "b.npz")
    vectors = np.load("b.npz")["vectors"]
    assert vectors.shape == (100, *(shape[1:] or [1])) and vectors.mean() > 255
    assert Image.open("run/samples/0000150.png").size == (500, 500)
    assert "makes vectors" in cli("sample", "run", "--out", "a.gif", code=2)


class Items:
    classes = ("a", "b", "c")

    def __init__(self, item):
        self.item = item

    def __len__(self):
        return 6

    def __getitem__(self, row):
        return self.item(row)


@pytest.mark.parametrize(
    "data",
    [
        Items(lambda row: (Image.fromarray(COLOUR[row]), LABELS[row])),
        Items(lambda row: (COLOUR[row].transpose(2, 0, 1) / 255, int(LABELS[row]))),
        Items(lambda row: {"image": COLOUR[row], "label": LABELS[row]}),
        (COLOUR / 255, LABELS),
        Dataset(COLOUR, LABELS),
    ],
)
def test_anything_with_a_length_and_an_index(data):
    dataset = load(data)
    np.testing.assert_array_equal(dataset.examples, COLOUR)
    np.testing.assert_array_equal(dataset.labels, LABELS)
    assert dataset.classes == (("a", "b", "c") if isinstance(data, Items) else ("0", "1", "2"))


def test_a_sources_own_error_passes_and_unequal_items_are_named():
    with pytest.raises(FileNotFoundError):
        load(Items(lambda row: Path("missing").read_bytes()))
    with pytest.raises(InputError, match=r"Item 1 is float64 of shape \(2,\)"):
        load(Items(lambda row: np.zeros(row + 1)))


@pytest.fixture
def tfds(tmp_path, monkeypatch):
    """TFDS, kept off the network, with a small set of our own among its sets."""
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("TFDS_CACHE_DIR", str(tmp_path / "tfds_cache"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    tfds = pytest.importorskip("tensorflow_datasets")
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", tmp_path / "tfds")
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
    if "jaxgan_swatches" not in tfds.list_builders():

        class JaxganSwatches(tfds.core.GeneratorBasedBuilder):
            VERSION = tfds.core.Version("1.0.0")

            def _info(self):
                features = {"photo": tfds.features.Image(), "kind": tfds.features.ClassLabel(names=list("abc"))}
                return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

            def _split_generators(self, _):
                return {"train": self._generate_examples(range(4)), "extra": self._generate_examples([4, 5])}

            def _generate_examples(self, rows):
                for row in rows:
                    Image.fromarray(COLOUR[row]).save(file := io.BytesIO(), "PNG")
                    yield row, {"photo": io.BytesIO(file.getvalue()), "kind": LABELS[row]}

    return tfds


def assert_is_swatches(dataset, rows):
    found = {
        image.tobytes(): dataset.classes[label] for image, label in zip(dataset.examples, dataset.labels, strict=True)
    }
    assert found == {COLOUR[row].tobytes(): "abc"[LABELS[row]] for row in rows}


def test_a_tfds_set_prepared_as_array_record_needs_no_tensorflow(tfds):
    builder = tfds.builder("jaxgan_swatches", file_format="array_record")
    builder.download_and_prepare()
    assert_is_swatches(load("tfds:jaxgan_swatches"), range(4))
    assert_is_swatches(load(builder.data_dir, split="extra"), [4, 5])
    assert len(load("tfds:jaxgan_swatches", split="train[:3]")) == 3
    with pytest.raises(InputError, match="no split named test"):
        load("tfds:jaxgan_swatches", split="test")
    with pytest.raises(InputError, match="Did you mean jaxgan_swatches"):
        load("tfds:jaxgan_swatch")


def test_preparing_a_tfds_set_and_reading_tfrecord_take_tensorflow(tfds):
    if not importlib.util.find_spec("tensorflow"):
        with pytest.raises(InputError, match="tensorflow extra"):
            load("tfds:jaxgan_swatches")
        return
    assert_is_swatches(load("tfds:jaxgan_swatches"), range(4))
    builder = tfds.builder_cls("jaxgan_swatches")(data_dir="records", file_format="tfrecord")
    builder.download_and_prepare()
    assert_is_swatches(load(builder.data_dir), range(4))
