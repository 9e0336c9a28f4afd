import io
import json
import random
from pathlib import Path

import numpy as np
import pytest
from conftest import DATA, mutated

from convtool import ConvtoolError
from convtool.banks.supplied import supplied
from convtool.files.matrices.text import parse_matrices, read_matrices

CASES = json.loads((DATA / "kernel_cases.json").read_text(encoding="utf-8"))
ERRORS = {
    "ragged": "row 2 has 2 values, not 3",
    "a word in a row": "'x' in row 2, cell 2",
    "a typo in the first row is not a title": "'o' in row 1",
    "an empty cell": "empty cell in row 2",
    "not finite": "'nan'",
    "division by zero": "divisor is zero",
    "header and count disagree": "9 values expected, 4 found",
    "one 4x3 kernel or two 2x3": "one 4x3 kernel or 2 of 2x3; write",
    "empty": "no numbers",
}
KERNEL = [[1, 2, -3], [4, 0.5, 6], [7, 8, 9]]


def read(text, name="k.txt"):
    Path(name).write_bytes(text.encode())
    return supplied(name, False, None, None).for_channels(1).weights.tolist()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_cases(case):
    if "kernels" in case:
        assert read(case["text"], case["file"]) == case["kernels"]
        assert supplied(case["text"], False, None, None).for_channels(1).weights.tolist() == case["kernels"]
    else:
        with pytest.raises(ConvtoolError, match=f"^{case['file']}: .*{ERRORS[case['case']]}"):
            read(case["text"], case["file"])


ROWS = [
    "1 2 -3\n4 0.5 6\n7 8 9",
    "1, 2, -3,\n4, 0.5, 6,\n7, 8, 9",
    "1,2,-3\n4,0.5,6\n7,8,9",
    "1,2,-3;\n4,0.5,6;\n7,8,9;",
    "1;2;-3;;\n4;0,5;6;;\n7;8;9;;\n;;;;",
    "1; 2; -3\n4; 0,5; 6\n7; 8; 9",
    "1 2 -3; 4 0.5 6\n7 8 9",
    ",1,2,-3\n,4,0.5,6\n,7,8,9",
    '"1","2","-3"\n"4","0,5","6"\n"7","8","9"',
    "1\t2\t–3\n4\t0,5\t6\n7\t8\t9",
    "  1  2 -3\n  4 0,5  6\n\n  7  8  9",
    "| 1 | 2 | -3 |\n|---|---|---|\n| 4 | 1/2 | 6 |\n| 7 | 8 | 9 |",
    "## Weights\n```json\n[[1, 2, -3], [4, 0.5, 6], [7, 8, 9]]\n```",
    "[1 2 -3]\n[4 0.5 6]\n[7 8 9]",
    "k = np.array([[2, 4, -6],\n  [8, 1, 12],\n  [14, 16, 18]], dtype=np.float32) / 2",
    "tensor([[1., 2., -3.], [4., .5, 6.], [7., 8., 9.]])",
    "1/2 * [2 4 -6; 8 1 12; 14 16 18]",
    "h = (1/2)*[2 4 -6; 8 1 12; 14 16 18];  % halved",
    "float k[3][3] = {{1, 2, -3}, {4, 0.5f, 6}, {7, 8, 9}}; // C",
    "((1, 2, -3), (4, 0.5, 6), (7, 8, 9))",
    json.dumps({"kernel": KERNEL}, indent=2),
    "3: 1,2,-3\n 4,0.5,6 7,8,9",
    "3x3+1+1: 1 2 -3 4 .5 6 7 8 9",
    "3 3\n1 2 -3\n4 0.5 6\n7 8 9",
]
TITLES = [
    "",
    "Sobel 3x3\n",
    "Kernel 1\n\n",
    "3x3 edge kernel (v2), 2026-01-02\n",
    "a,b,c\n",
    "Noyau n° 2;;\n",
    "Kernel: 2\n",
]


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("title", TITLES)
def test_the_forms_combine(rows, title):
    for ending in ("\n", "\r\n", "\r", "\r\r\n"):
        assert read((title + rows + "\n").replace("\n", ending)) == [KERNEL]


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("1;2;1", "k.txt", [[[1], [2], [1]]]),
        ("0,25;0,5;0,25", "k.csv", [[[0.25, 0.5, 0.25]]]),
        ("1,2;3,4", "k.txt", [[[1, 2], [3, 4]]]),
        ("1,5;2,5\n3,5;4,5", "k.csv", [[[1.5, 2.5], [3.5, 4.5]]]),
        ("[\n1,\n2\n]", "k.json", [[[1, 2]]]),
        ("3 2 1\n4 5 6\n7 8 9", "k.txt", [[[3, 2, 1], [4, 5, 6], [7, 8, 9]]]),
        ("3 2 2\n4 6 8\n2 4 6", "k.con", [[[2, 3, 4], [1, 2, 3]]]),
        ("Gx\n1 2\n3 4\nGy\n5 6\n7 8", "k.txt", [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]),
        ("1 2\n\n3 4\n\n\n\n5 6\n\n7 8", "k.txt", [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]),
        ("[[1 2\n  3]\n [4 5\n  6]]", "k.txt", [[[1, 2, 3], [4, 5, 6]]]),
    ],
)
def test_other_shapes(text, name, expected):
    assert read(text, name) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1;1,234\n2;3", "thousands"),
        ("0,25\n0,5\n0,25", "one number or two"),
        ("25% 50% 25%", "'25%'"),
        ("1 2 3\n4 5 6\nx y z", "'x' in row 3"),
        ("1 2 3\nx y z\n4 5 6", "'x' in row 2"),
        ("1 2o\n3 4", "'2o' in row 1"),
        ("[1 2 3]'", "after the matrix"),
        ("-[1 2 3]", "before the matrix"),
        ("[[1, 2], [3, 4]", "never closed"),
        ("[[1 2 ... 3]]", r"'\.\.\.'"),
        ("#DIV/0!\t2\n3\t4", "'#DIV/0!' in row 1"),
        ("1,2,#N/A", "'#N/A' in row 1"),
        ("1\t1 234\n2\t2 345", "'1 234' in row 1"),
        ("1 1e39", "too large"),
        ("3 3 1 128\n1 1 1\n1 1 1\n1 1 1", "--bias 0.50196"),
        ("3x3+0+0: 1 2 3 4 5 6 7 8 9", "not supported"),
        ("1 2 3\n4 5 6\n7 8 9\ndivide by 45", "row 4"),
    ],
)
def test_doubt_is_named(text, words):
    with pytest.raises(ConvtoolError, match=words):
        read(text)


def test_fuzz():
    rng, seeds = random.Random(0), [case["text"] for case in CASES] + ROWS
    pieces = [
        *"[]{}(),;:/*\"'\t\n #%-.ex0\uff19²",
        "1e999",
        "9" * 30,
        "[[",
        "]]",
        "\0",
        "nan",
        "3x3:",
        "\n\n",
    ]
    outcomes = set()
    for _ in range(20_000):
        text = mutated(rng.choice(seeds), pieces, rng, edits=4, repeats=2, cut=3)
        try:
            arrays = parse_matrices(text, rng.choice(["", "csv", "con"])).arrays
            assert arrays and all(
                each.size and each.ndim in (2, 3) and np.isfinite(each).all() for each in arrays
            ), text
            outcomes.add("read")
        except ConvtoolError as error:
            assert "\n" not in str(error)
            outcomes.add("error")
    assert outcomes == {"read", "error"}


@pytest.mark.parametrize("form", ["{}", "a title\n{}", "labels", "{}\n1 2", "{}\n# a comment", "{}\n1 2 3 x"])
@pytest.mark.parametrize("delimiter", [" ", ",", ";", "\t", ", "])
def test_a_long_table_reads_as_a_short_one_would(rng, form, delimiter):
    rows = [list(map(str, row)) for row in rng.normal(size=(200, 4)).round(3)]
    if form == "labels":
        form, rows = "{}", [["", *"abcd"], *([str(at), *row] for at, row in enumerate(rows))]
    text = form.format("\n".join(map(delimiter.join, rows)))

    def outcome(read):
        try:
            return read().arrays[0].tolist()
        except ConvtoolError as error:
            return str(error)

    quick = outcome(lambda: read_matrices(io.BytesIO(text.encode()), "x.csv", 10**6))
    assert quick == outcome(lambda: parse_matrices(text, "csv"))
