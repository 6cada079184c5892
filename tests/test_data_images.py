"""Folders and archives of images."""

import io
import json
import os
import resource
import shutil
import struct
import tarfile
import unicodedata
import zipfile
import zlib
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import finish, load, new_python, read_until
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

from jaxgan import InputError
from jaxgan.data import convert, decode, trees
from jaxgan.data.decode import decode_all
from jaxgan.system.files import cache_root

NOISE = np.random.RandomState(0).randint(0, 256, (8, 12, 3), "uint8")
RAMP = np.tile(np.arange(256, dtype="uint8"), (2, 1))


def save(name, image, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(name, **options)


def make(*names, folder="set"):
    """Flat grey images, each as bright as ten times its place in the list."""
    for place, name in enumerate(names):
        save(f"{folder}/{name}", np.full((4, 4), 10 * place, "uint8"), format="PNG")


def places(dataset):
    return (dataset.examples[:, 0, 0, 0] // 10).tolist()


def class_names(dataset):
    return None if dataset.labels is None else [dataset.classes[label] for label in dataset.labels]


def test_every_mode_loads_and_alpha_lies_over_white():
    palette = Image.new("P", (4, 4), 1)
    palette.putpalette([0, 0, 0, 10, 200, 30])
    cases = {
        "a.png": (Image.new("L", (4, 4), 77), {}, (77, 77, 77)),
        "b.png": (Image.new("1", (4, 4), 1), {}, (255, 255, 255)),
        "c.png": (Image.new("RGBA", (4, 4), (255, 0, 0, 128)), {}, (255, 127, 127)),
        "d.png": (Image.new("LA", (4, 4), (0, 0)), {}, (255, 255, 255)),
        "e.gif": (palette, {}, (10, 200, 30)),
        "f.png": (palette, {"transparency": 1}, (255, 255, 255)),
        "g.JPG": (Image.new("CMYK", (4, 4), (255, 0, 0, 0)), {}, (0, 255, 255)),
        "h.webp": (Image.new("RGB", (4, 4), (1, 99, 200)), {"lossless": True}, (1, 99, 200)),
        "i.png": (Image.new("I;16", (4, 4), 999), {"transparency": 999}, (255, 255, 255)),
    }
    for name, (image, options, _) in cases.items():
        save(f"set/{name}", image, **options)
    np.testing.assert_allclose(load("set").examples[:, 2, 2], [colour for *_, colour in cases.values()], atol=1)


@pytest.mark.parametrize(("name", "dtype"), [("a.png", "<u2"), ("a.tif", "<u2"), ("a.tif", ">u2"), ("a.pgm", "<u2")])
def test_a_16_bit_ramp_stays_a_ramp(name, dtype):
    save(f"set/{name}", (RAMP.astype("uint16") * 257).astype(dtype))
    np.testing.assert_array_equal(load("set", image_size="2x256").examples, RAMP[None, ..., None])


def test_a_float_tiff_loads_only_if_its_range_is_plain():
    save("set/a.tif", RAMP.astype("float32") / 255)
    np.testing.assert_array_equal(load("set", image_size="2x256").examples[0, ..., 0], RAMP)
    save("set/a.tif", RAMP.astype("float32") * 9)
    with pytest.raises(InputError, match="no set black and white"):
        load("set")


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_all_eight_orientations_are_upright_before_the_crop(suffix):
    upright = np.arange(0, 240, 40, dtype="uint8").reshape(2, 3).repeat(8, 0).repeat(8, 1)
    flat = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    for orientation, stored in enumerate([*flat, *(image.T for image in flat)], start=1):
        exif = Image.Exif()
        exif[0x0112] = orientation
        save(f"set/{orientation}.{suffix}", stored.copy(), exif=exif)
    assert load("set").examples.shape == (8, 16, 24, 1)
    np.testing.assert_allclose(load("set", image_size=16).examples[..., 0], [upright[:, 4:20]] * 8, atol=2)


def test_a_colour_profile_is_applied_and_a_broken_one_ignored():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    for name, icc in (("a", swapped), ("b", b"nonsense")):
        save(f"set/{name}.png", Image.new("RGB", (4, 4), (200, 0, 0)), icc_profile=icc)
    np.testing.assert_allclose(load("set").examples[:, 0, 0], [(0, 0, 200), (200, 0, 0)], atol=2)


def test_a_set_is_grey_only_if_every_image_is():
    for number in range(300):  # enough for worker processes, and for the survey to miss number 1
        save(f"set/{number:03d}.png", Image.new("RGB", (4, 4), (number % 256,) * 3))
    assert load("set").examples[:, 0, 0].tolist() == [[number % 256] for number in range(300)]
    assert load("set", channels=3).examples.shape == (300, 4, 4, 3)
    save("set/001.png", Image.new("RGB", (4, 4), (255, 0, 0)))
    assert load("set").examples[:3, 0, 0].tolist() == [[0, 0, 0], [255, 0, 0], [2, 2, 2]]
    assert load("set", channels=1).examples[1, 0, 0].tolist() == [76]


def test_resizing_crops_the_centre_and_is_antialiased():
    stripes = np.zeros((90, 150), "uint8")
    stripes[:, 30:120:2] = 200
    save("set/a.png", stripes)
    np.testing.assert_allclose(load("set", image_size=30).examples[0, :, 2:-2], 100, atol=3)
    assert load("set", image_size="48x80").examples.shape == (1, 48, 80, 1)


def test_photographs_get_a_size_and_the_report_says_which():
    for number, size in enumerate([(640, 480), (480, 640), (500, 333)]):
        save(f"set/{number}.jpg", Image.fromarray(NOISE).resize(size))
    assert "3 images were cropped and resized to 64x64" in str(load("set"))


@pytest.mark.parametrize("packing", ["folder", "zip", "tar", "gztar", "xztar"])
def test_each_image_is_read_once_in_order_whatever_lies_around(packing):
    accent = unicodedata.normalize("NFD", "é [1]")
    names = ["cat/2.JPG", "cat/deep/1.jpeg", "dog/a b.webp", f"{accent}/0.png"]
    litter = ["cat/._2.JPG", ".ipynb_checkpoints/a.png", "../__MACOSX/wrapper/cat/a.png", ".DS_Store", "cat/notes.txt"]
    make(*names, *litter, folder="my set [x]/wrapper")
    path = "my set [x]" if packing == "folder" else shutil.make_archive("packed", packing, "my set [x]")
    dataset = load(path)
    assert (places(dataset), class_names(dataset)) == ([0, 1, 2, 3], ["cat", "cat", "dog", "é [1]"])
    assert dataset.skipped == {"wrapper/cat/notes.txt": "not an image"}


@pytest.mark.parametrize(
    ("names", "split", "expected", "classes"),
    [
        (["only/a.png", "only/b.png"], "train", [0, 1], None),
        (["train/a.png", "test/b.png"], "train", [0], None),
        (["Train/x/a.png", "Train/y/a.png", "val/y/a.png", "cover.png"], "val", [2], ["y"]),
        (["train/bus/a.png", "train/train/a.png", "test/images/a.png"], "train", [0, 1], ["bus", "train"]),
        (["train/bus/a.png", "train/train/a.png", "test/images/a.png"], "test", [2], None),
        (["x/train/a.png", "x/test/a.png", "y/train/a.png"], "train", [0, 2], ["x", "y"]),
        (["a.png", "x/a.png", "y/a.png"], "train", [0, 1, 2], None),
    ],
)
def test_splits_and_classes(names, split, expected, classes):
    make(*names)
    dataset = load("set", split=split)
    assert (places(dataset), class_names(dataset)) == (expected, classes)


def test_a_folder_that_may_be_a_class_or_a_split_is_asked_about():
    make("bus/a.png", "car/a.png", "train/a.png")
    with pytest.raises(InputError, match="train may be a split or a class"):
        load("set")


def test_linked_folders_are_followed_but_not_in_circles():
    make("x/a.png")
    make("a.png", folder="elsewhere")
    Path("set/y").symlink_to("../elsewhere")
    Path("set/x/back").symlink_to("..")
    assert class_names(load("set")) == ["x", "y"]


def test_unreadable_files_are_all_named_and_skipping_them_is_recorded(least, cli):
    make("a/1.png", "a/3.png", "b/1.png")
    whole = io.BytesIO()
    Image.fromarray(NOISE).resize((99, 99)).save(whole, "JPEG")
    broken = {"a/0.png": b"", "a/2.jpg": whole.getvalue()[:-500], "b/0.jpg": b"<html>", "b/2.heic": b"ftypheic"}
    for name, content in broken.items():
        Path("set", name).write_bytes(content)
    output = cli("train", least, "data=set", "--workdir", "run", code=2)
    assert all(name in output for name in broken) and "empty" in output and "truncated" in output
    assert not Path("run").exists()
    dataset = load("set", skip_unreadable=True)
    assert (places(dataset), class_names(dataset)) == ([0, 1, 2], ["a", "a", "b"])
    cli("train", least, "data=set", "skip_unreadable=True", "steps=1", "--workdir", "run")
    assert json.loads(Path("run/config.json").read_text())["data"]["skipped"].keys() == broken.keys()
    # The same pixels in another place and packing are the same data.
    packed = shutil.make_archive("packed", "zip", "set")
    assert "Nothing is left" in cli(
        "train", least, f"data={packed}", "skip_unreadable=True", "steps=1", "--workdir", "run"
    )


def test_a_long_list_of_unreadable_files_goes_to_a_file():
    Path("set").mkdir()
    for number in range(30):
        Path(f"set/{number}.png").touch()
    with pytest.raises(InputError, match=r"unreadable\.txt"):
        load("set", skip_unreadable=True)
    assert len((cache_root() / "unreadable.txt").read_text().splitlines()) == 30


def test_the_cache_is_used_until_a_file_changes(monkeypatch):
    for name in "ab":
        save(f"set/{name}.bmp", NOISE)
    first = load("set")
    with monkeypatch.context() as patch:
        patch.setattr(convert, "decode_all", None)
        np.testing.assert_array_equal(load("set").examples, first.examples)
    before = Path("set/a.bmp").stat()
    save("set/a.bmp", 255 - NOISE)  # the same size, and then the same time
    os.utime("set/a.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    np.testing.assert_array_equal(load("set").examples[0], 255 - NOISE)
    np.testing.assert_array_equal(first.examples[0], NOISE)  # a run that is under way keeps its pixels
    Path("set/b.bmp").unlink()
    assert len(load("set")) == 1
    (entry,) = cache_root().glob("decoded/*.bin")
    entry.write_bytes(b"cut")
    np.testing.assert_array_equal(load("set").examples[0], 255 - NOISE)


def test_an_archives_names_never_reach_the_disk(tmp_path):
    make("a.png")
    Path("inside").mkdir()
    with zipfile.ZipFile("inside/a.zip", "w") as archive:
        for name in ("../escaped.png", str(tmp_path / "absolute.png")):
            archive.writestr(zipfile.ZipInfo(name), Path("set/a.png").read_bytes())
    before = set(tmp_path.rglob("*"))
    assert len(load("inside/a.zip")) == 2
    assert set(tmp_path.rglob("*")) == before and not list(cache_root().rglob("*.png"))


@pytest.mark.parametrize(("packing", "kept"), [("zip", 0.5), ("gztar", 0.9), ("tar", 0.5), ("tar", 0)])
def test_an_archive_that_is_cut_short_is_refused(packing, kept):
    for number in range(40):
        save(f"set/{number}.png", NOISE + number)
    path = Path(shutil.make_archive("packed", packing, "set"))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size) // 512 * 512])
    with pytest.raises(InputError, match=r"Cannot read|cut short"):
        load(path)


def test_limits_are_refused_from_the_headers():
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 8, 0, 0, 0, 0)
    assert decode_all([b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT")], (8, 8)) == [
        "over the limit of 500,000,000 pixels"
    ]
    member = tarfile.TarInfo("a.png")
    member.size = trees.MAX_UNPACKED + 1
    Path("a.tar").write_bytes(member.tobuf() + bytes(1024))
    with pytest.raises(InputError, match="over 2 TiB"):
        load("a.tar")


@settings(max_examples=60)
@given(st.sampled_from(["PNG", "JPEG", "GIF", "BMP", "WEBP"]), st.data())
def test_a_file_cut_anywhere_gives_its_own_pixels_or_a_reason(kind, data):
    file = io.BytesIO()
    Image.fromarray(NOISE).save(file, kind)
    content = file.getvalue()
    whole, cut = decode_all([content, content[: data.draw(st.integers(0, len(content)))]], (8, 12))
    assert isinstance(cut, str) or cut == whole


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}, {"optimize": True}])
def test_jpegs_that_share_a_header_decode_as_they_do_alone(mode, options):
    files = []
    for pixels in (NOISE, 255 - NOISE, NOISE[:4], NOISE[::-1]):
        Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), "JPEG", **options)
        files.append(file.getvalue())
    assert decode_all(files, (8, 12)) == [decode_all([file], (8, 12))[0] for file in files]


def test_the_data_command_reports_and_writes(cli):
    make("x/a.png", "x/b.png", "y/a.png", "notes.txt")
    output = cli("data", "set", "--out", "set.npz", "image_size=6x2", "channels=3")
    for expected in ("3 images of 6x2x3", "uint8, 0 to 20", "x: 2", "notes.txt: not an image"):
        assert expected in output
    again = load("set.npz")
    assert (places(again), class_names(again)) == ([0, 1, 2], ["x", "x", "y"])
    cli("data", "set", "--out", "preview.png")
    assert np.asarray(Image.open("preview.png"))[::4, ::4].tolist() == [[0, 10], [20, 0]]
    assert "change the data itself" in cli("data", "set", "--out", "set/preview.png", code=2)
    assert "does not apply" in cli("data", "set", "layout=NCHW", code=2)


def test_a_decoded_set_that_was_damaged_in_the_cache_is_decoded_again(tmp_path):
    Path("a").mkdir()
    Image.new("L", (4, 4), 200).save("a/1.png")
    load("a")
    (pixels,) = Path(os.environ["JAXGAN_CACHE"]).glob("decoded/*.bin")
    pixels.write_bytes(bytes(16))
    assert (load("a").examples == 200).all()


def test_a_full_disk_in_a_conversion_blames_the_cache():
    Path("a").mkdir()
    Image.new("L", (4, 4), 200).save("a/1.png")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, limits[1]))
    try:
        with pytest.raises(InputError, match=f"Cannot write {os.environ['JAXGAN_CACHE']}.*File too large"):
            load("a", image_size=64)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("mode", ["RGBA", "P", "LA", "RGB"])
def test_a_large_picture_decodes_in_strips_to_the_same_pixels(monkeypatch, mode):
    image = Image.fromarray(np.random.RandomState(0).randint(0, 256, (90, 70, 4), "uint8")).convert(mode)
    whole = decode.decode_all([image], (16, 20))
    monkeypatch.setattr(decode, "_STRIP_PIXELS", 500)
    assert decode.decode_all([image], (16, 20)) == whole and len(set(whole[0].pixels)) > 20


def test_the_decoders_end_when_their_parent_is_killed():
    code = (
        "import time, joblib; from jaxgan.data import convert, source; joblib.cpu_count = lambda: 2\n"
        "def read(row):\n"
        "    if row == 999: print('decoding', flush=True); time.sleep(1000)\n"
        "    return b''\n"
        "list(convert._decoded(source.Pictures(range(1000), read), range(1000), (1, 1)))"
    )
    process = new_python("-c", code)
    read_until(process, "decoding")
    children = psutil.Process(process.pid).children()
    process.kill()
    finish(process, code=-9)  # which reads on until the last of them has closed the pipe
    assert len(children) >= 2
