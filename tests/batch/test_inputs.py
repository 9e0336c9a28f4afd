import json
import os
from pathlib import Path

import numpy as np
import pytest
from conftest import photo
from folders import many

from convtool.cli.commands import run_command


def test_scans_are_sorted_and_pass_over_what_is_no_image(cli):
    for name in ("in/b.PNG", "in/a.jpg", "in/.hidden.png", "in/sub/c.png", "in/.git/d.png"):
        photo(name)
    Path("in/notes.txt").write_text("1 2")
    assert cli.text("pool", "in", "-o", "flat/").split() == ["flat/a_pool.png", "flat/b_pool.png"]
    assert cli.text("pool", "in", "-r", "-o", "deep/").split()[2:] == ["deep/sub/c_pool.png"]
    assert cli.text("pool", "in", "-o", "by/{stem}/x.npy").split() == ["by/a/x.npy", "by/b/x.npy"]


def test_names_are_literal(cli):
    names = [
        "50%d.jpg",
        "a[0].png",
        "{stem}.png",
        "a b.png",
        "é猫.png",
        "v1.2.png",
        "-n.png",
        "new\nline.png",
        os.fsdecode(b"\xff.png"),
    ]
    for name in names:
        photo(f"in/{name}")
    cli.shell("find in -type f -print0 | convtool pool --files-from - -0 -o 'out/{stem}%d{}.png'")
    assert set(os.listdir("out")) == {f"{Path(name).stem}%d{{}}.png" for name in names}
    assert [json.loads(line)["input"] for line in cli.text("pool", "in", "--json").splitlines()] == sorted(
        f"in/{name}" for name in names
    )


def test_a_list_as_windows_saves_it(cli):
    many(2)
    Path("list.txt").write_bytes(b"\xef\xbb\xbfin/0001.jpg\r\n\r\nin/0000.jpg\r\n")
    assert cli.text("pool", "--files-from", "list.txt").split() == ["0001_pool.png", "0000_pool.png"]


def test_pipes_as_inputs(cli):
    photo("a.png")
    cli.shell("convtool filter <(cat a.png) -k <(echo 1 -1) -o piped.npy")
    np.testing.assert_array_equal(np.load("piped.npy"), cli.maps("filter", "a.png", "-k", "1 -1"))


@pytest.mark.parametrize("null", [[], ["-0"]])
@pytest.mark.parametrize("text", ["./in/0000.jpg\r\n", "./in/0000.jpg", ".\n", "in\n猫.png\n"])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_a_wide_list_is_refused_by_its_encoding(text, encoding, null, capfd):
    many(1), photo("a.png")
    Path("list.txt").write_bytes(text.encode(encoding))
    assert run_command(["pool", "--files-from", "list.txt", *null]) == 2
    assert f"list.txt: the list of names is {encoding[:6].upper()}" in capfd.readouterr().err
    assert not list(Path().glob("*_pool.png"))


def test_names_of_one_letter_are_not_taken_for_utf_16(cli):
    for name in "0123":
        photo(f"{name}/{name}.png")
    assert len(cli("pool", "-0", stdin=b"0\x001\x002\x003\x00").stdout.split()) == 4
