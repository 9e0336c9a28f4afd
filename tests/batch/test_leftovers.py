import os

import pytest
from conftest import photo
from folders import stack


def leftovers(cli, *arguments):
    return [line.split()[1] for line in cli(*arguments, "-f").stderr.decode().splitlines()]


@pytest.mark.parametrize("source", ["a.png", "."])
def test_fewer_maps(cli, source):
    photo("a.png")
    cli("filter", source, "--split", "--filters", 5)
    os.remove("a_filter_m002.png")
    assert leftovers(cli, "filter", source, "--split") == ["a_filter_m003.png", "a_filter_m004.png"]
    assert len(os.listdir()) == 5  # they are kept, and a scan does not filter them


@pytest.mark.parametrize(
    ("output", "left"), [("out/", "out/s_pool_f002.png"), ("{frame}_{stem}.npy", "002_s.npy")]
)
def test_fewer_frames(cli, output, left):
    cli("pool", stack("s.npy", 3), "-o", output)
    assert leftovers(cli, "pool", "s.npy", "-o", output, "--frame", 1) == []
    assert leftovers(cli, "pool", stack("s.npy", 2), "-o", output) == [left]


def test_a_stack_that_is_now_one_frame(cli):
    cli("pool", stack("s.npy", 2))
    assert leftovers(cli, "pool", stack("s.npy", 1)) == ["s_pool_f000.png", "s_pool_f001.png"]


def test_a_grid_and_its_split_maps_may_share_a_folder(cli):
    photo("a.png")
    for flags in ([], ["--split"], []):
        assert leftovers(cli, "filter", "a.png", *flags) == []


@pytest.mark.parametrize("output", ["./", "{stem}_run.png"])
def test_fewer_layers(cli, output):
    photo("a.png")
    command = ["run", "a.png", "--layer", "all", "-o", output, "--net"]
    cli(*command, "conv:2,3 relu pool")
    assert list(map(os.path.basename, leftovers(cli, *command, "conv:2,3 relu"))) == ["a_run_pool1.png"]


def test_the_outputs_of_other_inputs_are_not_named(cli):
    photo("a.png"), photo("a001.png"), photo("a_b.png")
    for name in ("a001.png", "a_b.png", "a.png"):
        assert leftovers(cli, "filter", name, "--split", "-o", "out/{stem}.png") == []


def test_a_photo_that_is_named_like_a_leftover_stays_an_input(cli):
    photo("a.png"), photo("a_filter_m007.png")
    assert "a_filter_m007_filter_m000.png" in cli.text("filter", ".", "--split")
