"""What this processor's matrix products are like, for the cost estimates."""

from functools import cache
from typing import NamedTuple

import numpy  # noqa: F401  (it loads the BLAS)
from threadpoolctl import ThreadpoolController

AVX512_KERNELS = ("skylakex", "cooperlake", "sapphirerapids")
# Found on import, before there are workers. The search deadlocks with a thread that is loading a library.
LIBRARIES = ThreadpoolController().select(user_api="blas")


class Products(NamedTuple):
    nanoseconds: float  # for a multiply-add
    rows: int  # the fewest rows of weights that keep the vector units busy
    overhead: int  # what loading the pixels costs, counted in such rows
    small: int  # multiply-adds up to which a product needs no repacking


@cache
def products() -> Products:
    """OpenBLAS's AVX-512 kernels are twice as fast, and have a path for small matrices."""
    if any(str(each.get("architecture")).lower() in AVX512_KERNELS for each in LIBRARIES.info()):
        return Products(0.01, 4, 1, 1_000_000)
    return Products(0.0165, 6, 4, 0)
