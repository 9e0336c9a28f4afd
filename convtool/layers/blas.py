"""What this processor's matrix products are like, for the cost estimates."""

import os
from functools import cache
from typing import NamedTuple

from numpy.lib import introspect


class Products(NamedTuple):
    nanoseconds: float  # for a multiply-add
    rows: int  # the fewest rows of weights that keep the vector units busy
    overhead: int  # what loading the pixels costs, counted in such rows
    small: int  # multiply-adds up to which a product needs no repacking


@cache
def products() -> Products:
    """OpenBLAS's AVX-512 kernels are twice as fast, and have a path for small matrices."""
    targets = str([each["current"] for each in introspect.opt_func_info("^tanh$").get("tanh", {}).values()])
    held_back = os.environ.get("OPENBLAS_CORETYPE", "SkylakeX").lower() not in ("skylakex", "cooperlake")
    if ("X86_V4" in targets or "AVX512" in targets) and not held_back:
        return Products(0.01, 4, 1, 1_000_000)
    return Products(0.018, 6, 4, 0)
