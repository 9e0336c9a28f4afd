import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import DATA, array, contents, photo, pixels
from folders import many
from PIL import Image, PngImagePlugin

from convtool.batch.paths import folded
from convtool.cli.commands import run_command


@pytest.mark.parametrize("options", ["", "-r -o out/", "--split", "--format npy", "--format tif", "--figure"])
def test_running_twice_in_one_folder_is_harmless(cli, options):
    photo("a.jpg")
    first = cli.text("filter", ".", *options.split())
    assert "already exist" in cli.error("filter", ".", *options.split())
    assert cli.text("filter", ".", "-f", *options.split()) == first
    assert cli.text("filter", ".", "--skip-existing", *options.split()) == ""


def test_two_inputs_with_one_output_are_refused_by_name(cli):
    names = ["a.jpg", "a.png", "sub/a.jpg"]
    for name in [*names, "first.png"]:
        photo(name)
    line = cli.error("filter", "first.png", *names, "-o", "out/", "-f")
    assert "a.jpg, a.png, sub/a.jpg would all write out/a_filter.png" in line


@pytest.mark.parametrize("inputs", ["a.png", "."])
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_an_input_is_never_replaced(cli, link, inputs):
    original = photo("a.png")
    os.mkdir("out")
    if link:
        link(os.path.abspath("a.png"), "out/a_pool.png")
    assert "is an input" in cli.error("pool", inputs, "-f", "-o", "out/" if link else "{stem}.png")
    np.testing.assert_array_equal(pixels("a.png"), original)


def test_a_photo_is_not_taken_for_an_earlier_output(cli):
    photo("a.jpg"), photo("a.png")
    assert "is an input" in cli.error("pool", ".", "-f", "-o", "{stem}.png")


def test_a_kernel_file_is_never_replaced(cli):
    photo("a.png"), np.save("k.npy", np.eye(2))
    assert "is an input" in cli.error("filter", "a.png", "-k", "k.npy", "-f", "-o", "k.npy")


def test_dry_run(cli):
    many(2)
    assert cli.text("filter", "in", "-o", "out/", "--dry-run").splitlines() == [
        f"in/000{index}.jpg -> out/000{index}_filter.png" for index in range(2)
    ]
    assert not Path("out").exists()


def refused(cli, *arguments):
    before = contents(".")
    line = cli.error(*arguments)
    assert contents(".") == before
    return line


@pytest.mark.parametrize("kind", ["png", "tif", "npy"])
def test_a_scan_keeps_a_file_that_is_only_named_like_an_output(cli, kind):
    photo("garden.png")
    array("garden_pool.npy", np.eye(4)) if kind == "npy" else photo(f"garden_pool.{kind}", seed=1)
    for flag in ("-f", "--skip-existing"):
        assert f"garden_pool.{kind} is an input" in refused(cli, "pool", ".", "--format", kind, flag)


def test_a_scan_keeps_a_photo_that_a_template_names(cli):
    photo("p/scan.png"), photo("p/scan_2.png", seed=1)
    assert "p/scan_2.png is an input" in refused(cli, "pool", "p", "-o", "p/{stem}_2.png", "-f")


def test_a_scan_keeps_an_output_that_was_painted_on(cli):
    photo("a.png")
    cli("pool", ".")
    with Image.open("a_pool.png") as image:
        image.putpixel((0, 0), (1, 2, 3))
        chunks = PngImagePlugin.PngInfo()
        for key, text in image.text.items():
            chunks.add_text(key, text)
        image.save("a_pool.png", pnginfo=chunks)
    assert "is an input" in refused(cli, "pool", ".", "-f")


def test_a_scan_passes_over_a_grid_of_format_1(cli):
    photo("a.png"), shutil.copy(DATA / "grid_v1.png", "a_pool.png")
    assert "no convtool stamp" in cli.error("pool", ".", "--skip-existing", status=1)
    assert cli.text("pool", ".", "-f").split() == ["a_pool.png"]


@pytest.mark.parametrize("also", ["a_pool.png", "--files-from list.txt", "links"])
def test_an_earlier_output_that_is_also_given_is_an_input(cli, also):
    photo("a.png")
    cli("pool", ".")
    Path("list.txt").write_text("a_pool.png")
    os.mkdir("links"), os.symlink("../a_pool.png", "links/b.png")
    assert "is an input" in refused(cli, "pool", ".", *also.split(), "-f")


SPELLINGS = [
    "new/../{}",
    "new/deep/../../{}",
    "./new/.././{}",
    "here/{}",
    "new/../here/{}",
    "later/{}",
    "new/../to_{}",
]


def with_links(name):
    os.symlink(".", "here"), os.symlink("new/..", "later"), os.symlink(name, f"to_{name}")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_no_spelling_replaces_an_input(cli, spelling):
    photo("a.png"), with_links("a.png")
    assert "is an input" in refused(cli, "filter", "a.png", "-f", "-o", spelling.format("a.png"))


def test_spellings_of_one_output_clash(cli):
    photo("x/a.png"), photo("y/a.png")
    assert "would all write" in refused(cli, "pool", "x", "y", "-f", "-o", "new/{parent}/../{stem}.png")


def test_an_existing_output_is_found_through_a_missing_folder(cli):
    photo("a.png"), photo("b.png")
    assert "already exists" in refused(cli, "pool", "a.png", "-o", "new/../b.png")


@pytest.mark.parametrize("spelling", ["{}", "new/../{}", "new/../to_{}"])
@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("k.csv", "run a.png --net conv:k.csv|flatten -o"),
        ("net.csv", "run a.png --net net.csv -o"),
        ("list.csv", "run --files-from list.csv --net flatten -o"),
        ("k.csv", "run k.csv --net flatten -o"),
        ("model.csv", "run a.png --model model.csv -o"),
        ("k.npz", "bank save --channels 1 -k k.npz"),
        ("k.png", "bank show -k k.png -o"),
        ("k.npz", "explain k.csv -k k.npz --as-dense -o"),
        ("k.npz", "explain k.csv --net conv:key=c --weights k.npz --as-dense -o"),
    ],
)
def test_no_command_replaces_a_file_that_it_reads(cli, name, command, spelling):
    photo("a.png"), with_links(name), shutil.copy(DATA / "digits.keras", "model.csv")
    np.savez("k.npz", **{"c.weight": np.ones((1, 1, 2, 2))})
    for path, text in [
        ("k.csv", "1,2\n3,4"),
        ("k.png", "1 2"),
        ("net.csv", "flatten"),
        ("list.csv", "a.png"),
    ]:
        Path(path).write_text(text)
    arguments = [word.replace("|", " ") for word in command.split()]
    assert "is an input" in refused(cli, *arguments, spelling.format(name), "-f")


@pytest.mark.parametrize(
    "command",
    [
        "pool - -f -o a.png < a.png",
        "pool a.png -o - >> a.png",
        "pool a.png -f --format png -o /dev/stdout >> a.png",
        "run a.png --net flatten 1<> a.png",
        "run --files-from - --net flatten -f -o list.csv < list.csv",
    ],
)
def test_a_redirected_file_is_an_input_too(cli, command):
    photo("a.png"), Path("list.csv").write_text("a.png")
    before = contents(".")
    assert b"is an input" in cli.shell(f"convtool {command}", status=2).stderr
    assert contents(".") == before


@pytest.mark.parametrize("names", [("A", "a"), ("\u00e9", "e\u0301")])
def test_names_clash_where_the_file_system_takes_them_for_one(names, monkeypatch, capfd):
    inputs = [f"{index}/{name}.png" for index, name in enumerate(names)]
    for path in inputs:
        photo(path)
    if not os.path.exists(f"0/{names[1]}.png"):
        assert run_command(["pool", *inputs, "-o", "apart/"]) == 0 and len(os.listdir("apart")) == 2

    def exists_in_any_case(path):
        folder, name = os.path.split(path)
        return os.path.isdir(folder) and folded(name) in map(folded, os.listdir(folder))

    monkeypatch.setattr(os.path, "lexists", exists_in_any_case)
    assert run_command(["pool", *inputs, "-f", "-o", "out/"]) == 2
    assert "would all write" in capfd.readouterr().err and set(os.listdir()) <= {"0", "1", "apart"}
