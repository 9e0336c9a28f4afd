"""A label is the mask's own value, in `train`, `evaluate` and `run`."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import DATA, pixels
from PIL import Image
from scipy import ndimage
from skimage.data import camera
from toy_data import save

from convtool.network.saved import read_saved

CASES = DATA / "cases" / "masks"
PHOTO, RIGHT, RED, NOTHING = (
    CASES / name for name in ("photo.png", "right3.onnx", "finds_red.onnx", "finds_nothing.onnx")
)
FULL, VOID, BINARY = (pixels(CASES / f"{name}.png") for name in ("full012", "void255", "binary"))
COLOURS = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]], np.uint8)
MODEL = "m.safetensors"


def training(mask, outputs, *more, image=PHOTO):
    return "train", image, "--masks", mask, "--net", f"conv:8,1 relu conv:{outputs},1", "-o", MODEL, *more


def trained_classes(cli, mask, outputs, *more, image=PHOTO):
    """Return the classes that `train` prints, each with its percentage of the pixels."""
    first_line = cli.text(*training(mask, outputs, "-f", *more, image=image)).splitlines()[0]
    shares = {name: float(share) for name, share in re.findall(r"(\S+) \(([\d.]+)%\)", first_line)}
    assert tuple(shares) == read_saved(MODEL).labels
    return shares


def shares_in(mask, labels):
    return {str(label): round(100 * (mask == label).mean(), 1) for label in labels}


def evaluation(cli, mask, model, *more, image=PHOTO):
    return json.loads(cli.text("evaluate", image, "--masks", mask, "--model", model, "--json", *more))


def with_palette(path, indices, colours=COLOURS, **options):
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    image.save(path, **options)
    return path


@pytest.mark.parametrize("name", ["full012", "void255", "palette012", "voc"])
def test_label_k_is_output_k_and_void_is_left_out(cli, name):
    mask = pixels(CASES / f"{name}.png")
    counts = [int((mask == label).sum()) for label in range(3)]
    assert evaluation(cli, CASES / f"{name}.png", RIGHT) == {
        "accuracy": 1,
        "count": sum(counts),
        "classes": ["0", "1", "2"],
        "confusion": np.diag(counts).tolist(),
        "iou": [1, 1, 1],
        "mean_iou": 1,
    }


def write_palette_tiff(path):
    table = np.zeros((3, 256), np.uint16)
    table[:, :3] = COLOURS.T.astype(np.uint16) * 257
    tifffile.imwrite(path, VOID, colormap=table)


def with_void(value, dtype):
    return np.where(VOID == 255, np.array(value, dtype), VOID.astype(dtype))


WRITERS = {
    "palette.gif": lambda path: with_palette(path, FULL),
    "palette.bmp": lambda path: with_palette(path, FULL),
    "two_bits.png": lambda path: with_palette(path, FULL, bits=2),
    "palette.tif": write_palette_tiff,
    "16_bits.png": lambda path: save(path, VOID.astype(np.uint16)),
    "16_bit_void.png": lambda path: save(path, with_void(65535, np.uint16)),
    "grey_as_rgb.png": lambda path: save(path, np.dstack([VOID] * 3)),
    "fiji.tif": lambda path: tifffile.imwrite(path, VOID, imagej=True, photometric="miniswhite"),
    "napari.tif": lambda path: tifffile.imwrite(path, VOID.astype(np.int32)),
    "qgis.tif": lambda path: tifffile.imwrite(path, with_void(99, "f"), extratags=[(42113, "s", 0, "99")]),
    "nan.tif": lambda path: tifffile.imwrite(path, with_void(np.nan, "f")),
    "pytorch.npy": lambda path: np.save(path, with_void(-100, np.int64)),
    "clear.png": lambda path: save(path, np.dstack([FULL, np.uint8(255) * (VOID != 255)])),
}


@pytest.mark.parametrize("name", WRITERS)
def test_masks_as_programs_save_them(cli, name):
    WRITERS[name](name)
    mask = FULL if name in ("palette.gif", "palette.bmp", "two_bits.png") else VOID
    assert evaluation(cli, name, RIGHT)["confusion"] == np.diag(np.bincount(mask.ravel())[:3]).tolist()


def test_a_model_that_finds_nothing_does_not_look_perfect(cli):
    found, background = evaluation(cli, CASES / "binary01.png", NOTHING), (BINARY == 0).mean()
    assert (found["accuracy"], found["iou"]) == (background, [background, 0])
    assert found["mean_iou"] == background / 2
    assert cli.text("evaluate", PHOTO, "--masks", CASES / "binary.png", "--model", NOTHING).splitlines() == [
        "accuracy 90.11%: 3,691 of 4,096; mean IoU 0.451",
        "  0  100.0% of 3,691  IoU 0.901",
        "  1    0.0% of 405    IoU 0.000",
    ]
    said = cli.text("evaluate", PHOTO, "--masks", save("empty.png", 0 * FULL), "--model", NOTHING)
    assert said.endswith("so not judged: 1\n")


@pytest.mark.parametrize("mask", [BINARY, BINARY > 0, BINARY.astype(np.uint16) * 257])
def test_white_is_the_foreground_of_a_binary_mask(cli, mask):
    assert evaluation(cli, save("m.png", mask), RED)["confusion"] == [[3691, 0], [0, 405]]


def test_only_0_and_255_is_a_doubt_for_a_model_of_more_classes(cli):
    assert "--unmarked 255" in cli.error("evaluate", PHOTO, "--masks", CASES / "binary.png", "--model", RIGHT)


def test_labels_that_count_from_1_are_matched_by_a_file(cli):
    start = ("evaluate", PHOTO, "--masks", CASES / "full123.png", "--model", RIGHT)
    assert "has no class 3, only 0, 1, 2; give --labels" in cli.error(*start)
    Path("labels.txt").write_text("1\n2\n3\n")
    assert evaluation(cli, CASES / "full123.png", RIGHT, "--labels", "labels.txt")["iou"] == [1, 1, 1]
    Path("labels.txt").write_text("ground\nred\ngreen\n")
    found = evaluation(cli, CASES / "voc.png", RIGHT, "--labels", "labels.txt")
    assert (found["classes"], found["accuracy"]) == (["ground", "red", "green"], 1)


def test_every_pixel_of_a_mask_is_judged_by_the_answer_that_lies_on_it(cli):
    """The model takes 64x64, so each of its answers covers four pixels of this mask."""
    mask = np.roll(FULL.repeat(2, 0).repeat(2, 1), 1, 1)
    image = save("large.png", pixels(PHOTO).repeat(2, 0).repeat(2, 1))
    answers = cli.maps("run", image, "--model", RIGHT)[0].argmax(0).repeat(2, 0).repeat(2, 1)
    found = evaluation(cli, save("m.png", mask), RIGHT, image=image)
    both, either = (
        np.array([join(mask == k, answers == k).sum() for k in range(3)]) for join in (np.minimum, np.maximum)
    )
    assert (found["count"], found["iou"]) == (mask.size, (both / either).tolist())


@pytest.mark.parametrize(
    ("name", "labels"),
    [("full012", [0, 1, 2]), ("voc", [0, 1, 2]), ("full123", [1, 2, 3]), ("binary", [0, 255])],
)
def test_a_full_mask_is_learned_and_comes_back_in_its_own_labels(cli, name, labels):
    path = CASES / f"{name}.png"
    mask = pixels(path)
    assert trained_classes(cli, path, len(labels)) == shares_in(mask, labels)
    answer, marked = (
        cli.maps("run", PHOTO, "--model", MODEL, "--then", "combine:argmax"),
        np.isin(mask, labels),
    )
    np.testing.assert_array_equal(answer[0, 0][marked], mask[marked])
    found = evaluation(cli, path, MODEL)
    assert (found["classes"], found["count"], found["mean_iou"]) == ([*map(str, labels)], marked.sum(), 1)


@pytest.mark.parametrize("table", [np.array([3, 7, 200], np.uint8), COLOURS])
def test_the_result_reads_back_as_a_mask(cli, table):
    names = list(trained_classes(cli, save("mask.png", table[FULL]), 3))
    assert names == (["3", "7", "200"] if table.ndim == 1 else ["#000000", "#800000", "#008000"])
    run = ("run", PHOTO, "--model", MODEL, "--then", "combine:argmax")
    for output in ("out.tif", "out.npy", "out.png"):
        cli.text(*run, "-o", output)
        assert evaluation(cli, output, MODEL)["confusion"] == np.diag([3286, 405, 405]).tolist()
    np.testing.assert_array_equal(cli.grid(*run, "--scale", "0:255", "--tile-size", "full"), table[FULL])
    cleaned = cli.maps("run", PHOTO, "--model", MODEL, "--then", "median:3 combine:argmax median:3")
    np.testing.assert_array_equal(np.unique(cleaned), np.unique(table))


@pytest.mark.parametrize(
    ("values", "outputs", "option", "classes"),
    [
        ([0, 1, 2], 2, None, [1, 2]),
        ([0, 1, 255], 2, None, [0, 1]),
        ([0, 15, 255], 2, None, [0, 15]),
        ([0, 128, 255], 3, None, [0, 128, 255]),
        ([0, 128, 255], 2, None, [128, 255]),
        ([0, 1, 255], 3, "none", [0, 1, 255]),
        ([0, 1, 255], 2, "0", [1, 255]),
        ([0, 128, 255], 2, "255", [0, 128]),
        ([0, 300, 26001], 3, None, [0, 300, 26001]),
    ],
)
def test_which_values_mark_nothing(cli, values, outputs, option, classes):
    mask = np.array(values, np.uint16)[FULL]
    more = ("--unmarked", option) if option else ()
    assert trained_classes(cli, save("m.png", mask), outputs, *more) == shares_in(mask, classes)
    found = evaluation(cli, "m.png", MODEL)
    assert found["confusion"] == np.diag([(mask == label).sum() for label in classes]).tolist()


@pytest.mark.parametrize(
    ("values", "outputs", "said"),
    [
        ([0, 1, 255], 3, "--unmarked none"),
        ([0, 1, 2], 5, "--unmarked 0"),
        ([1, 1, 255], 2, "--unmarked none"),
    ],
)
def test_a_doubt_names_the_option(cli, values, outputs, said):
    assert said in cli.error(*training(save("m.png", np.array(values, np.uint8)[FULL]), outputs))


def test_one_colour_on_a_clear_layer_needs_the_option(cli):
    save("m.png", np.dstack([BINARY | 255, 0 * BINARY, 0 * BINARY, BINARY]))
    assert "--unmarked none" in cli.error(*training("m.png", 2))
    assert trained_classes(cli, "m.png", 2, "--unmarked", "none") == {"#000000": 90.1, "#ff0000": 9.9}
    assert evaluation(cli, "m.png", MODEL)["count"] == BINARY.size


def test_masks_that_lack_some_classes_are_read_together(cli):
    masks = {
        "a": np.where(FULL == 0, 0, 255),
        "b": np.where(FULL == 2, 255, FULL),
        "c": np.where(FULL == 2, 2, 255),
    }
    for name, mask in masks.items():
        save(f"images/{name}.png", pixels(PHOTO))
        save(f"masks/{name}.png", mask.astype(np.uint8))
    assert list(trained_classes(cli, "masks", 3, image="images")) == ["0", "1", "2"]
    for model in (MODEL, RIGHT):
        assert (
            evaluation(cli, "masks", model, image="images")["confusion"] == np.diag([6572, 405, 405]).tolist()
        )
    assert evaluation(cli, "masks/a.png", MODEL)["iou"] == [1, None, None]


def test_a_soft_crack_is_two_classes(cli):
    path = CASES / "soft_crack.png"
    assert trained_classes(cli, path, 2) == shares_in(255 * (pixels(path) > 127), [0, 255])


@pytest.mark.parametrize(
    "name",
    [
        "blur.png",
        "wide.png",
        "blur.gif",
        "deep.png",
        "floats.tif",
        "60.jpg",
        "95.jpg",
        "90.webp",
        "was_jpeg.png",
    ],
)
def test_a_binary_mask_with_soft_edges_is_split_halfway(cli, name):
    soft = ndimage.gaussian_filter(BINARY.astype(float), 3 if name == "wide.png" else 1)
    if name.endswith((".jpg", ".webp")):
        Image.fromarray(BINARY).save(name, quality=int(name[:2]))
    elif name == "was_jpeg.png":
        Image.fromarray(BINARY).save("m.jpg")
        save(name, pixels("m.jpg"))
    elif name == "floats.tif":
        tifffile.imwrite(name, (soft / 255).astype(np.float32))
    else:
        save(
            name,
            np.rint(soft * 257).astype(np.uint16) if name == "deep.png" else np.rint(soft).astype(np.uint8),
        )
    truth = BINARY > 0 if "jp" in name or "webp" in name else soft > 127.5
    expected = np.bincount(2 * truth.ravel() + (BINARY.ravel() > 0), minlength=4).reshape(2, 2)
    assert evaluation(cli, name, RED)["confusion"] == expected.tolist()


def test_what_is_no_mask_is_refused(cli):
    for name, mask in {"levels.jpg": FULL * 127, "numbers.jpg": FULL, "colours.jpg": COLOURS[FULL]}.items():
        assert "save it as PNG" in cli.error(*training(save(name, mask), 3))
    photos = {"colour.png": pixels(PHOTO), "grey.png": pixels(PHOTO)[..., 0], "flat.png": camera()[::8, ::8]}
    for name, photo in photos.items():
        assert "as a photo's do" in cli.error(*training(save(name, photo), 2))


@pytest.mark.parametrize("kind", ["numbers", "levels", "colours"])
def test_strokes_one_pixel_wide_beside_thick_ones_are_classes(cli, rng, kind):
    numbers = np.zeros((64, 64), np.uint8)
    numbers[2:8], numbers[10:16] = 1, 2
    numbers[20:60:4, 4:60] = np.arange(3, 13)[:, None]
    table = {
        "numbers": np.arange(13, dtype=np.uint8),
        "levels": np.arange(13, dtype=np.uint8) * 20,
        "colours": np.vstack([[0, 0, 0], rng.integers(1, 256, (12, 3))]).astype(np.uint8),
    }[kind]
    shares = trained_classes(cli, save("m.png", table[numbers]), 12, "--epochs", 1)
    assert sorted(shares.values()) == sorted(shares_in(numbers, range(1, 13)).values())


def test_palettes_that_would_mislead_are_refused(cli):
    with_palette("strokes.png", 2 - FULL, COLOURS[::-1])
    assert "black has another index" in cli.error(*training("strokes.png", 2))
    for name in "ab":
        save(f"images/{name}.png", pixels(PHOTO))
    with_palette("a.png", FULL)
    with_palette("b.png", FULL // 2, COLOURS[::2])
    assert "one palette" in cli.error(*training("{stem}.png", 3, image="images"))


def test_one_mask_does_not_serve_two_images_of_one_name(cli):
    save("images/a/x.png", pixels(PHOTO))
    save("images/b/x.png", pixels(PHOTO)[::-1])
    save("masks/x.png", FULL)
    for masks in ("masks", "masks/{stem}.png"):
        said = cli.error(*training(masks, 3, "-r", image="images"))
        assert "masks/x.png would be the mask of both images/a/x.png and images/b/x.png" in said
    save("masks/a/x.png", FULL)
    save("masks/b/x.png", FULL[::-1])
    found = evaluation(cli, "masks", RIGHT, "-r", image="images")
    assert (found["count"], found["accuracy"]) == (2 * FULL.size, 1)


def test_polygons_are_refused(cli):
    Path("outlines").mkdir()
    shutil.copy(CASES / "polygons.json", "outlines/photo.json")
    for masks in (CASES / "polygons.json", "outlines"):
        assert "polygons must be drawn into a mask" in cli.error(*training(masks, 3))


@pytest.mark.parametrize("frames", [(), ("--frame", 1)])
def test_the_mask_of_every_frame_is_protected(cli, frames):
    tifffile.imwrite("stack.tif", np.stack([pixels(PHOTO)] * 2), photometric="rgb")
    before = [Path(save(f"m00{frame}.png", FULL)).read_bytes() for frame in range(2)]
    figure = ("--figure", "m001.png", "-f", *frames)
    assert "m001.png is an input" in cli.error(*training("m{frame}.png", 3, *figure, image="stack.tif"))
    said = cli.error("evaluate", "stack.tif", "--masks", "m{frame}.png", "--model", RIGHT, *figure)
    assert "m001.png is an input" in said
    assert Path("m001.png").read_bytes() == before[1]


def test_a_copy_of_an_image_and_its_mask_adds_no_samples(cli):
    for name in "abc":
        save(f"images/{name}.png", pixels(PHOTO))
        save(f"masks/{name}.png", FULL)
    said = cli.text(*training("masks", 3, image="images"))
    counts = re.search(r"training on ([\d,]+) samples, and validating on (\d+)", said).groups()
    assert sum(int(count.replace(",", "")) for count in counts) == FULL.size


def test_real_membranes(cli, shared):
    folder = shared / "data" / "membranes"
    net = "conv:8,5,mode=same relu conv:8,3,mode=same,dilation=2 relu conv:2,1"
    truth = np.stack([pixels(path) for path in sorted((folder / "test_masks").iterdir())]) == 0
    Path("labels.txt").write_text("0\n255\n")
    for masks, membrane, more in (("train_masks", 0, ()), ("train_strokes", 1, ("--labels", "labels.txt"))):
        cli.text("train", folder / "train", "--masks", folder / masks, "--net", net, "-o", MODEL, "-f")
        run = ("--model", MODEL, "--then", "combine:argmax")
        answers = np.concatenate(
            [cli.maps("run", path, *run)[0] for path in sorted((folder / "test").iterdir())]
        )
        overlap = (truth & (answers == membrane)).sum() / (truth | (answers == membrane)).sum()
        found = evaluation(cli, folder / "test_masks", MODEL, *more, image=folder / "test")
        assert found["iou"][0] == overlap > 0.4
    said = cli.error("evaluate", folder / "test", "--masks", folder / "test_masks", "--model", MODEL)
    assert "no class 255, only 1, 2; give --labels" in said


def scattered_labels(rng):
    """Three large areas, with specks of five other classes all over them."""
    numbers = np.array([0, 6, 7], np.uint8)[FULL]
    specks = rng.random(FULL.shape) < 0.15
    numbers[specks] = rng.integers(1, 6, specks.sum())
    return numbers


@pytest.mark.parametrize("in_colour", [False, True])
def test_scattered_labels_are_not_taken_for_blends(cli, rng, in_colour):
    numbers = scattered_labels(rng)
    colours = np.uint8([[0, 0, 0], *rng.integers(0, 256, (7, 3))])
    path = save("m.png", colours[numbers] if in_colour else numbers * 30)
    assert len(trained_classes(cli, path, 8)) == 8
    assert evaluation(cli, path, MODEL)["count"] == numbers.size
    assert "7 classes" in cli.error(*training(path, 2), "-f")


@pytest.mark.parametrize("resampling", [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC])
def test_a_resized_mask_keeps_classes_whose_greys_are_close(cli, resampling):
    blocks = np.arange(9, dtype=np.uint8).reshape(3, 3).repeat(15, 0).repeat(15, 1) * 20 + 20
    turned = ndimage.rotate(blocks, 10, reshape=False, order=0, mode="nearest")
    Image.fromarray(turned).resize(FULL.shape, resampling).save("m.png")
    assert list(trained_classes(cli, "m.png", 9)) == [str(level) for level in range(20, 200, 20)]
