"""What this processor's matrix products are like, for the cost estimates."""

from functools import cache
from typing import NamedTuple

from threadpoolctl import ThreadpoolController

AVX512_KERNELS = ("skylakex", "cooperlake", "sapphirerapids")


class Products(NamedTuple):
    nanoseconds: float  # for a multiply-add
    rows: int  # the fewest rows of weights that keep the vector units busy
    overhead: int  # what loading the pixels costs, counted in such rows
    small: int  # multiply-adds up to which a product needs no repacking


@cache
def libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def products() -> Products:
    """OpenBLAS's AVX-512 kernels are twice as fast, and have a path for small matrices."""
    if any(str(each.get("architecture")).lower() in AVX512_KERNELS for each in libraries().info()):
        return Products(0.01, 4, 1, 1_000_000)
    return Products(0.0165, 6, 4, 0)
