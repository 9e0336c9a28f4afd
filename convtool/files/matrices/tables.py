"""Read matrices that have no brackets: typed rows, exported tables and the files of libvips."""

import re
from itertools import pairwise

import numpy as np

from convtool.errors import ConvtoolError
from convtool.files.matrices.cells import Row, to_matrix
from convtool.files.matrices.labels import without_labels
from convtool.files.matrices.rows import split_rows
from convtool.files.matrices.titles import without_titles
from convtool.terms import dimensions

CSV_EXTENSIONS = ("csv", "tsv")
LIBVIPS_EXTENSIONS = ("con", "mat")
HOW_TO_BRACKET = "write one kernel with no empty rows, or several as [[[1,2,3],[4,5,6]], [[...],[...]]]"


def read_table(lines: list[str], extension: str) -> list[np.ndarray]:
    """Read one matrix of shape (h, w), or several square ones that empty lines or titles separate."""
    is_csv = extension in CSV_EXTENSIONS
    rows = without_titles(without_labels(split_rows(lines, is_csv), is_csv))
    filled_rows = [row for row in rows if row]
    if not filled_rows:
        raise ConvtoolError("no numbers found")
    if _has_libvips_header(filled_rows, lines, extension):
        return [_read_libvips(filled_rows)]
    blocks = _split_blocks(rows)
    if len(blocks) > 1 and all(len(block) == len(block[0]) > 1 for block in blocks):
        return _read_blocks(blocks)
    matrix = to_matrix(filled_rows)
    if len(blocks) > 1:
        _refuse_ambiguous_blocks(matrix, blocks)
    return [matrix]


def _split_blocks(rows: list[Row]) -> list[list[Row]]:
    """Split the rows at empty ones. If every row has a gap after it, only the wider gaps split them."""
    filled = [index for index, row in enumerate(rows) if row]
    gaps = [below - above for above, below in pairwise(filled)]
    narrowest_gap = min(gaps, default=0)
    blocks = [[rows[filled[0]]]]
    for index, gap in zip(filled[1:], gaps, strict=True):
        if gap > narrowest_gap:
            blocks.append([])
        blocks[-1].append(rows[index])
    return blocks


def _read_blocks(blocks: list[list[Row]]) -> list[np.ndarray]:
    matrices = []
    row_number = 1
    for block in blocks:
        matrices.append(to_matrix(block, row_number))
        row_number += len(block)
    return matrices


def _refuse_ambiguous_blocks(matrix: np.ndarray, blocks: list[list[Row]]) -> None:
    """Refuse blocks that were read as one matrix, if they could as well be a kernel each."""
    height, width = matrix.shape
    block_heights = {len(block) for block in blocks}
    if min(block_heights) == 1:
        return
    if len(block_heights) == 1:
        block_size = f"{len(blocks[0])}x{width}"
    elif height > width:
        block_size = "different heights"
    else:
        return
    raise ConvtoolError(
        f"this could be one {dimensions(matrix.shape)} kernel or {len(blocks)} of {block_size}; "
        + HOW_TO_BRACKET
    )


def _has_libvips_header(rows: list[Row], lines: list[str], extension: str) -> bool:
    """Tell whether the first row gives the width and height of the rest, and perhaps a scale and offset."""
    header, *body = rows
    if not body or not 2 <= len(header) <= 4:
        return False
    width, height = len(body[0]), len(body)
    if header[:2] != [str(width), str(height)]:
        return False
    if extension in LIBVIPS_EXTENSIONS:
        return True
    # `1 1;1` and `3 1;1 2 3` are ragged rows, which fit a header by chance.
    has_semicolons = any(re.search(r"\d\s*;\s*[-+.\d]", line) for line in lines)
    if width == height == 1 or (has_semicolons and (len(header) == 2 or min(width, height) == 1)):
        return False
    if len(header) != width:
        return True
    # A first row that is as wide as the others is taken for weights, unless it suits a 4x4 kernel's header.
    scale, offset = _scale_and_offset(header)
    if width == height == 4 and scale and not offset:
        raise ConvtoolError(
            "the first row could be weights or a libvips header; name the file .con, or put the rows in [ ]"
        )
    return False


def _scale_and_offset(header: Row) -> tuple[float, float]:
    values = to_matrix([header])[0]
    scale = values[2] if len(values) > 2 else 1
    offset = values[3] if len(values) > 3 else 0
    return scale, offset


def _read_libvips(rows: list[Row]) -> np.ndarray:
    header, *body = rows
    scale, offset = _scale_and_offset(header)
    if not scale:
        raise ConvtoolError("the libvips scale, a divisor, is zero")
    if offset:
        raise ConvtoolError(f"a libvips offset is not read; set it to 0 and pass --bias {offset / 255:.6g}")
    with np.errstate(all="ignore"):
        return np.asarray(to_matrix(body) / scale)
