"""Image-to-image data: its layouts, derived inputs, the input side alone, and the order of unpaired training."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import load
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from PIL import Image

from jaxgan import Dataset, InputError
from jaxgan.data.derived import Edges, Grey, Masked, Noisy, Smaller
from jaxgan.data.spec import DataSpec
from jaxgan.plots import pictures
from jaxgan.shell.overrides import apply
from jaxgan.training import feed

RANDOM = np.random.RandomState(0)
A, B = RANDOM.randint(0, 256, (10, 8, 8, 1), "uint8"), RANDOM.randint(0, 256, (10, 8, 8, 3), "uint8")
SIDE_BY_SIDE = np.concatenate([A.repeat(3, axis=3), B], axis=2)


def save(pattern, images):
    for number, image in enumerate(images):
        Path(pattern).parent.mkdir(parents=True, exist_ok=True)
        pictures.to_pillow(image).save(pattern.format(number))


def assert_sides(dataset, inputs, targets, paired=True):
    np.testing.assert_array_equal(dataset.labels, inputs, strict=True)
    np.testing.assert_array_equal(dataset.examples, targets, strict=True)
    assert dataset.summary.condition.is_paired == paired and not dataset.classes


def inputs_of(channels=None, **settings):
    with DataSpec(**settings).input_pictures(channels) as found:
        return dict(found)


def test_a_grey_map_gains_no_classes_and_a_drawing_keeps_its_lines():
    classes, drawing = np.uint8([3, 7, 200])[A[0] % 3], np.full_like(A[0], 255)
    drawing[:, 0] = 0
    save("set/A/{}.png", [classes, drawing])
    save("set/B/{}.png", B[:2])
    settings = {"data": "set", "direction": "AtoB", "image_size": 4}
    small = DataSpec(**settings).load().labels
    np.testing.assert_array_equal(small[0], classes[1::2, 1::2])
    assert small[1, :, 0].max() < 200
    np.testing.assert_array_equal(list(inputs_of(**settings).values()), small)
    np.testing.assert_array_equal(DataSpec(**settings | {"direction": "BtoA"}).load().examples, small)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("A/{split}", "B/{split}"),
        ("{split}/A", "{split}/B"),
        ("{split}_A", "{split}_B"),
        ("{split}_label", "{split}_img"),
        ("wrapper/{split}/lr", "wrapper/{split}/hr"),
        ("{split}/day", "{split}/night"),
        ("{split}/photos", "{split}/gt"),
    ],
)
def test_two_folders_pair_by_stem_and_keep_their_test_pictures_apart(a, b):
    for split, rows in (("train", slice(3)), ("test", slice(3, 5))):
        save(f"set/{a.format(split=split)}/{{}}.png", A[rows])
        save(f"set/{b.format(split=split)}/{{}}.bmp", B[rows])
    spec = DataSpec(data="set", direction="AtoB")
    assert_sides(trained := spec.load(), A[:3], B[:3])
    assert_sides(spec.reference("test", trained.summary), A[3:5], B[3:5])
    assert spec.has_split("test") and not spec.has_split("val")
    with spec.input_pictures() as inputs:
        assert inputs.names == ["0.png", "1.png", "2.png"] and inputs.side.is_guess == a.endswith("day")
    assert_sides(load(shutil.make_archive("packed", "gztar", "set"), direction="BtoA"), B[:3], A[:3])


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(st.integers(0, 9)), st.sets(st.integers(0, 9)), st.integers(0, 9), st.sampled_from(["", "A", "B"]))
def test_whatever_is_missing_or_damaged_is_named_and_the_rest_stays_paired(in_a, in_b, damaged, side):
    shutil.rmtree("set", ignore_errors=True)
    for folder, images, rows in (("A", A, in_a | {damaged}), ("B", B, in_b | {damaged})):
        save(f"set/{folder}/whole.png", images[:1])
        for row in rows:
            save(f"set/{folder}/{row}.png", images[row : row + 1])
    named = {f"{'A' if row in in_a else 'B'}/{row}.png" for row in (in_a ^ in_b) - {damaged}}
    if side:
        Path(f"set/{side}/{damaged}.png").write_text("no picture")
        named.add(f"{side}/{damaged}.png")
    if named:
        with pytest.raises(InputError) as error:
            load("set", paired=True)
        assert all(name in str(error.value) for name in named)
    kept = [*sorted((in_a & in_b) - {damaged} if side else (in_a & in_b) | {damaged}), 0]
    assert_sides(dataset := load("set", paired=True, skip_unreadable=True), A[kept], B[kept])
    assert named <= dataset.skipped.keys()
    if len(kept) >= 5:
        held_out = {"data": "set", "paired": True, "skip_unreadable": True, "split": "held_out"}
        np.testing.assert_array_equal(list(inputs_of(**held_out).values()), load(**held_out).labels)


def test_halves_are_cut_before_they_are_resized():
    save("set/{}.png", SIDE_BY_SIDE)
    assert_sides(load("set", direction="AtoB"), A, B)
    assert_sides(load("set", direction="BtoA", paired=False, split="train[2:]", max_examples=3), B[2:5], A[2:5], False)
    assert load("set", direction="AtoB", channels=(3, 1)).labels.shape == (10, 8, 8, 3)
    black_and_white = np.zeros((1, 200, 401, 1), "uint8")
    black_and_white[:, :, 200], black_and_white[:, :, 201:] = 128, 255
    save("odd/{}.png", black_and_white)
    small = load("odd", direction="AtoB", image_size=6)
    assert small.labels.max() == 0 and small.examples.min() == 255


@pytest.mark.parametrize("width", [32, 64])
def test_photographs_are_not_taken_for_pairs(width):
    slope = np.linspace(0, 240, width)[:, None] + RANDOM.randint(0, 10, (3, 32, width, 3))
    save("set/{}.png", photos := slope.astype("uint8"))
    with pytest.raises(InputError, match=r"do not look like pairs side by side.*layout=AB"):
        load("set", direction="AtoB")
    np.testing.assert_array_equal(inputs_of(data="set", direction="AtoB")["2.png"], photos[2])
    np.testing.assert_array_equal(load("set", layout="AB").labels, photos[:, :, : width // 2])
    save("mixed/{}.png", SIDE_BY_SIDE)
    save("mixed/stray.png", B[:1])
    assert "such as stray.png" in str(load("mixed", direction="AtoB"))


def test_two_domains_are_unpaired_and_never_four_classes():
    for folder, images in {"trainA": A[:5], "trainB": B[:8], "testA": A[5:6], "testB": B[8:], "valA": A[6:]}.items():
        save(f"set/{folder}/{{}}.png", images)
    assert load("set").summary.class_counts == (5, 8) and load("set", split="test").classes == ("A", "B")
    spec = DataSpec(data="set", direction="AtoB")
    assert_sides(trained := spec.load(), A[:5], B[:8], paired=False)
    assert_sides(spec.reference("test", trained.summary), A[5:6], B[8:], paired=False)
    assert_sides(load("set/trainB", inputs="set/trainA"), A[:5], B[:8], paired=False)
    assert (len(trained.subset(6)), len(trained.subset(6).labels), trained.subset(6).paired) == (6, 5, False)
    parts = [load("set", paired=False, split=name) for name in ("fit", "held_out")]
    for side, whole in (("labels", A[:5]), ("examples", B[:8])):
        assert sorted(x.tobytes() for part in parts for x in getattr(part, side)) == sorted(x.tobytes() for x in whole)
    assert not spec.has_split("val") and len(inputs_of(data="set", direction="AtoB", split="val")) == 4
    with pytest.raises(InputError, match=r"trainB/5\.png \(no one file in trainA has its name"):
        load("set", paired=True)


def test_partners_may_differ_by_a_suffix_and_by_a_whole_factor_but_not_in_shape():
    save("small/{}x2.png", A[:, ::2, ::2])
    save("large/{}.png", B)
    assert_sides(load("large", inputs="small", paired=True), A[:, ::2, ::2], B)
    assert load("large", inputs="small", paired=True, image_size=4).labels.shape == (10, 2, 2, 1)
    assert load("large", inputs="small", paired=True, direction="BtoA", image_size=2).labels.shape == (10, 4, 4, 3)
    with pytest.raises(InputError, match="must be a multiple of 2"):
        load("large", inputs="small", paired=True, image_size=5)
    save("small/3x2.png", A[:1, :4])
    with pytest.raises(InputError, match=r"small/3x2\.png is 4x8 and 3\.png is 8x8"):
        load("large", inputs="small", paired=True)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["A/horse.png", "B/zebra.png"], "Nothing in A .* has a partner in B"),
        (["A/0.png", "B/0.png", "A/1.png", "A/1.bmp", "B/1.png"], r"A/1\.bmp"),
        (["A/0.png", "B/0.png", "A/test/1.png", "B/test/1.png", "A/more/2.png"], "would be trained on"),
    ],
)
def test_what_cannot_be_paired_safely_is_refused(names, message):
    for name in names:
        save(f"set/{name}", B[:1])
    with pytest.raises(InputError, match=message):
        load("set", paired=True)


def test_a_reference_has_the_channels_of_each_trained_side():
    for folder, images in {"train/A": B, "train/B": A, "test/A": A, "test/B": B}.items():
        save(f"set/{folder}/{{}}.png", images[:2])
    for direction in ("AtoB", "BtoA"):
        spec = DataSpec(data="set", direction=direction)
        tested = spec.reference("test", trained := spec.load().summary).summary
        assert (tested.shape, tested.condition.shape) == (trained.shape, trained.condition.shape)


def test_arrays_and_python_objects_have_sides_too():
    np.savez("named.npz", inputs=A, targets=B)
    for data, inputs in [((B, A), None), (Dataset(B, A), None), ("named.npz", None), (B, A), (B, list(A))]:
        assert_sides(load(data, inputs=inputs, direction="AtoB"), A, B)
        assert_sides(load(data, inputs=inputs, direction="BtoA", paired=False), B, A, paired=False)
        np.testing.assert_array_equal(inputs_of(data=data, inputs=inputs, direction="AtoB")["00003.png"], A[3])
    np.testing.assert_array_equal(inputs_of(data=list(zip(B, A, strict=True)), direction="AtoB")["00003.png"], A[3])
    assert Dataset(B, A).summary.identity(True) != Dataset(B, A, paired=False).summary.identity(True)
    with pytest.raises(InputError, match="the experiment needs pairs"):
        load(Dataset(B, A[:4], paired=False), paired=True)
    with pytest.raises(InputError, match="needs two sides"):
        load((B, np.arange(10)), direction="AtoB")


def test_derivations_do_what_they_say():
    np.testing.assert_allclose(Grey()(B[0])[..., 0], B[0] @ [0.299, 0.587, 0.114], atol=0.51)
    ramp = np.broadcast_to(4 * np.arange(32, dtype="uint8")[:, None], (32, 32, 1))
    np.testing.assert_array_equal(Smaller(4)(ramp)[3, 2:6, 0], 16 * np.arange(2, 6) + 6)
    dark = np.full((64, 64, 3), 100, "uint8")
    assert np.std(Noisy(10)(dark)) == pytest.approx(10, rel=0.03) and Noisy(10)(dark).mean() == pytest.approx(100, 0.01)
    assert (Masked(0.25)(dark) == 128).sum() == 16 * 16 * 3 and (Masked(0.5, True)(dark)[16:48, 16:48] == 128).all()
    radius = np.hypot(*np.indices((64, 64)) - 31.5)
    drawn = Edges()(np.where(radius < 20, 200, 30).astype("uint8")[..., None])[..., 0] == 0
    assert abs(radius[drawn] - 20).max() < 1 and 110 < drawn.sum() < 170 and Edges()(dark).min() == 255


def test_derived_inputs_ignore_classes_and_depend_on_the_picture_alone():
    save("set/cats/{}.png", B[:5])
    save("set/dogs/{}.png", B[5:])
    whole = load("set", inputs="noisy")
    assert_sides(load("set", inputs=Noisy(), split="train[7:]"), whole.labels[7:], B[7:])
    assert_sides(load("set", inputs=lambda x: x[..., 0], direction="BtoA"), B, B[..., :1])
    np.testing.assert_array_equal(inputs_of(data="set", inputs="noisy")["dogs/1.png"], whole.labels[6])
    for options, message in [
        ({"inputs": Smaller(2), "image_size": 7}, "no whole factor"),
        ({"inputs": Smaller(2), "direction": "BtoA"}, "of one size"),
        ({"inputs": lambda x: x / 2}, "must return a uint8 image"),
        ({"inputs": "edgs"}, "Did you mean edges"),
    ]:
        with pytest.raises(InputError, match=message):
            load("set", **options)


def test_overrides_name_a_derivation_a_function_or_a_path():
    def read(*words):
        return apply(DataSpec(data="set", inputs=Smaller(4)), words, {"flipped": np.fliplr}).inputs

    assert read("inputs.factor=2") == Smaller(2) and read("inputs=gray") == Grey() and read("inputs=None") is None
    assert read("inputs=noisy", "inputs.sigma=5") == read("inputs=Noisy(5)") == Noisy(5)
    assert read("inputs=flipped") is np.fliplr
    assert [read(f"inputs={path}") for path in ("./edges", "sketches (2)")] == ["./edges", "sketches (2)"]


def test_input_pictures_are_upright_at_their_own_sizes_and_read_one_at_a_time():
    save("set/a.png", SIDE_BY_SIDE[:1])
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(B[0, :4]).save("set/b.png", exif=exif)
    Path("set/c.png").write_text("no picture")
    found = inputs_of(data="set", skip_unreadable=True)
    np.testing.assert_array_equal(found["a.png"], SIDE_BY_SIDE[0])
    np.testing.assert_array_equal(found["b.png"], np.rot90(B[0, :4], -1))
    with DataSpec(data="set", image_size=2).input_pictures(1) as opened:
        lazy = iter(opened)
        assert [next(lazy)[1].shape for _ in range(2)] == [(2, 2, 1)] * 2
        with pytest.raises(InputError, match=r"c\.png cannot be read"):
            next(lazy)
    np.testing.assert_array_equal(inputs_of(3, data="set/a.png", direction="AtoB")["a.png"], SIDE_BY_SIDE[0, :, :8])


def test_the_command_shows_the_pairs_and_its_arrays_read_back(cli):
    save("set/{}.png", SIDE_BY_SIDE[:2])
    assert "set direction=AtoB (the inputs are then the left halves)" in cli("data", "set")
    assert "Inputs: the right halves" in cli("data", "set", "direction=BtoA", "--out", "pairs.npz")
    assert_sides(load("pairs.npz", direction="AtoB"), B[:2], A[:2])
    cli("data", "set", "direction=AtoB", "--out", "pairs.png")
    np.testing.assert_array_equal(Image.open("pairs.png"), np.concatenate(SIDE_BY_SIDE[:2]))
    save("other/x{}.png", A[:3])
    cli("data", "set", "inputs=other", "image_size=8", "--out", "domains.npz")
    assert_sides(load("domains.npz"), A[:3], SIDE_BY_SIDE[:2, :, 4:12], paired=False)
    assert "would change the data" in cli("data", "set", "inputs=other", "--out", "other/preview.png", code=2)


@pytest.mark.parametrize("count", [6, 4])
def test_unpaired_inputs_meet_every_target_in_an_order_that_resumes_and_streams(count, monkeypatch):
    arrays = np.arange(6)[:, None], np.arange(count)[:, None]
    replicated = NamedSharding(Mesh(np.array(jax.local_devices()[:1]), ("devices",)), PartitionSpec())
    rows = feed.Feed(arrays, 3, 0, replicated, paired=False).draw([0], 80, 80)
    targets, inputs = (side.ravel() for side in feed.gather(arrays, rows))
    assert (np.sort(inputs.reshape(-1, count)) == np.arange(count)).all()  # each comes once in an epoch of its own
    assert len(set(zip(targets, inputs, strict=True))) == 6 * count
    monkeypatch.setattr(feed, "_max_resident_bytes", lambda: 0)
    streamed = feed.Feed(arrays, 3, 0, replicated, paired=False)
    streamed.seek([0] * 5)
    np.testing.assert_array_equal(np.reshape(streamed.draw([0], 1, 1), (2, 3)), [targets[15:18], inputs[15:18]])
