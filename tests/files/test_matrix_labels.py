import numpy as np
import pytest
from conftest import DATA

import convtool
from convtool import ConvtoolError
from convtool.files.matrices.text import parse_matrices

KERNEL = [[1, 2, 1], [0, 0.5, 0], [-1, -2, -1]]


def table(heading, labels, gap=","):
    rows = [gap.join([label, *map(str, row)]) for label, row in zip(labels, KERNEL, strict=True)]
    return "\n".join([heading, *rows]) + "\n"


def read(text, extension="csv"):
    return [array.tolist() for array in parse_matrices(text, extension).arrays]


EXPORTS = [
    *[
        table(heading, "012")
        for heading in (",a,b,c", ",0,1,2", "index,0,1,2", "Unnamed: 0,a,b,c", "y,0,1,2")
    ],
    *[table(heading, ["top", "mid", "low"]) for heading in (",a,b,c", ",0,1,2", "side,left,mid,right")],
    table(",left,mid,right", ["7", "3", "40"]),
    table(",0,1,2", ["7", "3", "40"]),
    table(",-1,0,1", ["-1", "0", "1"]),
    table(",a,b,c", ["2026-01-01", "2026-01-02", "2026-01-03"]),
    table(",Unnamed: 0,a,b,c", ["0,0", "1,1", "2,2"]),
    table(",,a,b,c", ["x,0", "x,1", "y,0"]),
    table("\ta\tb\tc", "012", "\t"),
    table("\t0\t1\t2", "012", "\t"),
    table(" a b c", "012", " "),
    table("    0    1    2", "012", "  "),
    table("    a    b    c", "xyz", "  "),
    table("|    | a | b | c |\n|---:|--:|--:|--:|", ["| 0", "| 1", "| 2"], " | "),
    table('"","V1","V2","V3"', ['"1"', '"2"', '"3"']),
    table('"","X","V1","V2","V3"', ['"1",1', '"2",2', '"3",3']),
    table('"X","V1","V2","V3"', "123"),
    table('"";"V1";"V2";"V3"', ['"1"', '"2"', '"3"'], ";").replace(".", ","),
    table('"V1" "V2" "V3"', ['"1"', '"2"', '"3"'], " "),
    table('"V1","V2","V3"', ['"1"', '"2"', '"3"']),
    table("     [,1] [,2] [,3]", ["[1,]", "[2,]", "[3,]"], "   "),
]


@pytest.mark.parametrize("text", EXPORTS)
def test_row_labels_are_no_weights(text):
    for copy in (text, f"My kernel\n\n{text}", text.replace("\n", "\r\r\n")):
        assert read(copy) == read(copy, "txt") == [KERNEL]


def test_a_bank_of_tables():
    assert read(EXPORTS[0] + "\n" + EXPORTS[0]) == [KERNEL, KERNEL]


def test_as_a_kernel_and_as_an_input(cli):
    path = DATA / "cases" / "row_labels.csv"
    assert cli.text("bank", "show", "-k", path).splitlines()[1:] == [" 1  2  1", " 0  0  0", "-1 -2 -1"]
    np.testing.assert_array_equal(convtool.load(path)[0, 0], [[1, 2, 1], [0, 0, 0], [-1, -2, -1]])


@pytest.mark.parametrize(
    "text", [table("", "012"), table("k,a,b,c", "123"), table("left mid right", "012", " ")]
)
def test_a_column_that_may_be_labels_is_named(text):
    with pytest.raises(ConvtoolError, match="could be row labels"):
        read(text)


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("a,b,c\n0,1,0\n1,-4,1\n2,1,0", (3, 3)),
        ("Sobel x\n1 0 -1\n2 0 -2\n1 0 -1", (3, 3)),
        ("0,1,2,3\n1,2,3,4\n2,3,4,5", (3, 4)),
        ("[0,1,2,1]\n[1,0,0,0]\n[2,-1,-2,-1]", (3, 4)),
    ],
)
def test_values_that_count_up_are_kept(text, shape):
    assert np.shape(read(text)) == (1, *shape)


@pytest.mark.parametrize(
    "text", ["1 1;1", "3 1;1 2 3", "1 1\n1", "2 2;1 2;3 4;5", "1 2 1;2;1", ",2,3\n4,5,6\n7,8,9"]
)
def test_ragged_rows_are_no_heading(text):
    with pytest.raises(ConvtoolError, match=r"row \d has|empty cell"):
        read(text, "")


@pytest.mark.parametrize("labels", ["012", ["top", "mid", "low"]])
@pytest.mark.parametrize("heading", [",a,b,c", ",0,1,2"])
@pytest.mark.parametrize("short", [{0}, {1}, {2}, {1, 2}, {0, 1, 2}])
def test_a_label_does_not_make_up_for_a_missing_value(labels, heading, short):
    rows = [f"{label},5,6,{'' if place in short else 7}" for place, label in enumerate(labels)]
    with pytest.raises(ConvtoolError):
        read("\n".join([heading, *rows]))
