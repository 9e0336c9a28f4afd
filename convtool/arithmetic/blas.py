"""How fast this processor multiplies matrices, for the cost estimates of the correlation methods."""

from functools import cache
from typing import NamedTuple

import numpy  # noqa: F401  (importing it loads the BLAS)
from threadpoolctl import ThreadpoolController

AVX512_ARCHITECTURES = ("skylakex", "cooperlake", "sapphirerapids")
# The libraries are found on import, before any worker starts, because the search deadlocks with a thread that
# is loading a library.
LIBRARIES = ThreadpoolController().select(user_api="blas")


class BlasProfile(NamedTuple):
    """The measured behaviour of a float32 product of a matrix of weights with a matrix of pixels."""

    multiply_add_ns: float
    min_rows: int  # With fewer rows of weights the vector units idle, so the product is no faster.
    overhead_rows: int  # Loading the pixels costs as much as this many more rows of weights.
    small_product: int  # Up to this many multiply-adds, the BLAS does not repack the matrices first.


@cache
def blas_profile() -> BlasProfile:
    """Return the profile of the BLAS that NumPy has loaded."""
    architectures = (str(library.get("architecture")).lower() for library in LIBRARIES.info())
    if any(name in AVX512_ARCHITECTURES for name in architectures):
        # OpenBLAS's AVX-512 code is twice as fast, and has a path for small matrices.
        return BlasProfile(multiply_add_ns=0.01, min_rows=4, overhead_rows=1, small_product=1_000_000)
    return BlasProfile(multiply_add_ns=0.0165, min_rows=6, overhead_rows=4, small_product=0)
