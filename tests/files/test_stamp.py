from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from conftest import photo
from PIL import Image

from convtool.files.stamp import STAMP_SLOTS, Stamp, is_our_output, read_stamp, stamped


@pytest.mark.parametrize("kind", ["png", "npy", "tif"])
def test_the_bytes_depend_on_no_name_and_no_route(cli, kind):
    photo("private/holiday.png")
    cli("filter", "private/holiday.png", "-o", f"x.{kind}")
    piped = cli("filter", "-", "-o", "-", "--format", kind, stdin=Path("private/holiday.png").read_bytes())
    assert piped.stdout == Path(f"x.{kind}").read_bytes() and read_stamp(f"x.{kind}")


def test_other_readers_see_the_same_values(cli):
    values = photo("a.png").transpose(2, 0, 1)
    for kind in ("npy", "tif", "png"):
        cli("convert", "a.png", "--divide-by", 1, "-o", f"x.{kind}")
    mapped = np.load("x.npy", mmap_mode="r")
    for found in (
        np.load("x.npy"),
        mapped,
        np.memmap("x.npy", "<f4", "r", mapped.offset),
        tifffile.memmap("x.tif"),
    ):
        np.testing.assert_array_equal(found.reshape(values.shape), values)
    assert Path("x.npy").read_bytes()[: mapped.offset].rstrip().endswith(b"}") and mapped.offset % 64 == 0
    with Image.open("x.png") as image:
        image.verify()
    cli("filter", "a.png", "--figure", "-o", "x.svg")
    assert ElementTree.parse("x.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize("kind", STAMP_SLOTS)
def test_no_byte_can_change_unnoticed(kind):
    with open("x", "w+b") as file, stamped(file, kind, Stamp(1, 2**64 - 1)) as out:
        out.write(b" " * 300)
    assert read_stamp("x") == (1, 2**64 - 1) and is_our_output("x")
    whole = Path("x").read_bytes()
    for at in range(len(whole)):
        Path("x").write_bytes(whole[:at] + (b"\t" if whole[at] == 32 else b" ") + whole[at + 1 :])
        assert read_stamp("x") != (1, 2**64 - 1)
        Path("x").write_bytes(whole[:at])
        assert not is_our_output("x")
