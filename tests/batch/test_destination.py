import numpy as np
import pytest
from conftest import array, photo, pixels
from folders import stack


def test_parent_and_extension(cli):
    photo("cats/a.jpg"), photo("cats/a.png"), photo("{ext}/{frame}.png")
    written = cli.text("pool", ".", "-r", "-o", "out/{parent}_{stem}{ext}.npy").split()
    assert written == ["out/cats_a.jpg.npy", "out/cats_a.png.npy", "out/{ext}_{frame}.png.npy"]
    assert cli.shell("cd cats; convtool pool a.png -o '../{parent}.png'").stdout == b"../cats.png\n"


def test_a_folder_can_be_a_template(cli):
    photo("in/cats/a.png"), photo("in/dogs/a.png")
    written = cli.text("pool", "in", "-r", "-o", "out/{parent}/").split()
    assert written == ["out/cats/a_pool.png", "out/dogs/a_pool.png"]


def test_a_last_ext_keeps_each_format(cli):
    photo("in/a.PNG"), array("in/b.npy", np.eye(4)), photo("in/c.bmp")
    done = cli("pool", "in", "-o", "out/{stem}{ext}", status=1)
    assert done.stdout.split() == [b"out/a.PNG", b"out/b.npy"] and b"in/c.bmp: its extension" in done.stderr
    assert pixels("out/a.PNG").shape == (20, 25, 3)
    np.testing.assert_array_equal(np.load("out/b.npy"), [[np.eye(2)]])


def test_frame_takes_the_place_of_the_suffix(cli):
    stack("s.npy", 2), photo("a.png")
    written = cli.text("convert", "s.npy", "a.png", "-o", "{frame}/{stem}.npy").split()
    assert written == ["000/s.npy", "001/s.npy", "000/a.npy"]
    np.testing.assert_array_equal(np.load("001/s.npy"), np.load("s.npy")[1:])
    assert cli.text("convert", "s.npy", "--frame", 1, "-o", "page{frame}.tif") == "page001.tif\n"


def test_any_field_gives_a_table_for_each_input(cli):
    photo("x/a.png"), photo("y/a.png")
    assert cli.text("run", "x", "y", "--net", "flatten", "-o", "{parent}.csv").split() == ["x.csv", "y.csv"]


@pytest.mark.parametrize(
    "output", ["{name}.png", "{Stem}.png", "{dir}/", "{stem}_{frame:04d}.png", "{0}.png"]
)
def test_other_fields_are_refused(cli, output):
    photo("a.png")
    assert "unknown field {" in cli.error("pool", "a.png", "-o", output)


def test_braces_in_a_folder_that_exists_are_its_name(cli):
    photo("{old}/a.png")
    assert cli.text("pool", "{old}", "-o", "{old}/") == "{old}/a_pool.png\n"
