import numpy as np
import pytest
from conftest import CAT, pixels

import convtool
from convtool.files.formats import InputFile, open_decoder

PHOTO = pixels(CAT)[100:120, 200:230]


def load(values, **options):
    np.save("x.npy", values)
    return convtool.load("x.npy", **options)


@pytest.mark.parametrize("dtype", ["i2", "i4", ">i4", "u4", "i8", "u8"])
def test_wide_integers_of_0_to_255_are_their_uint8_twin(cli, dtype):
    np.save("twin.npy", PHOTO)
    np.testing.assert_array_equal(load(PHOTO.astype(dtype)), convtool.load("twin.npy"))
    np.testing.assert_array_equal(cli.grid("convert", "x.npy"), PHOTO)


@pytest.mark.parametrize(
    ("dtype", "value", "divisor"),
    [("i8", -200, 255), ("i8", 256, 65535), ("i2", 256, 32767), ("u2", 9, 65535), ("i8", 10**6, 2**20 - 1)],
)
def test_other_integers_take_the_depth_that_they_need(dtype, value, divisor):
    np.testing.assert_allclose(load(np.full((5, 6, 3), value, dtype)), value / divisor, rtol=1e-6)


def test_integers_keep_their_stored_type():
    np.save("x.npy", PHOTO.astype(np.int16))
    with open_decoder(InputFile("x.npy")) as decoder:
        picture = decoder.decode(0)
    assert (picture.samples.dtype, picture.full_scale) == (np.int16, 255)


def test_the_frames_of_a_stack_share_a_scale():
    stack = np.full((2, 5, 6, 3), 100)
    np.testing.assert_allclose(load(stack), 100 / 255)
    stack[1] = 60_000
    np.testing.assert_allclose(load(stack), 100 / 65535)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("samples", [1, 3])
@pytest.mark.parametrize("dtype", ["u1", "i8", "f4"])
def test_channels_last(rng, order, samples, dtype):
    stack = np.asarray(rng.integers(0, 256, (3, 5, 6, samples)), dtype, order)
    expected = np.broadcast_to(stack, (3, 5, 6, 3)).transpose(0, 3, 1, 2) / (1 if dtype == "f4" else 255)
    np.testing.assert_allclose(load(stack, frame=2), expected[2:], rtol=1e-6)
    np.testing.assert_allclose(load(stack[1]), expected[1:2], rtol=1e-6)


def test_narrow_maps_stay_maps():
    for shape in [(1, 8, 6, 4), (1, 3, 9, 3), (1, 64, 1, 1)]:
        assert load(np.zeros(shape, np.float32)).shape == shape
    for width in (1, 3, 4):
        convtool.save("own.npy", np.zeros((1, 8, 6, width)), overwrite=True)
        assert convtool.load("own.npy").shape == (1, 8, 6, width)


def test_a_rewritten_file_leaves_what_was_read():
    np.save("x.npy", np.ones((2, 1, 300, 300), np.float32))
    with open_decoder(InputFile("x.npy")) as decoder:
        picture = decoder.decode(0)
        np.save("x.npy", np.zeros(1))
        assert picture.samples.sum() == 300 * 300
        with pytest.raises(ValueError, match="became shorter"):
            decoder.decode(1)
