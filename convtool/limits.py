"""Set the largest sizes that convtool accepts. They are checked before anything is allocated."""

from convtool.errors import ConvtoolError

MEGAPIXELS = 500
SAMPLES_PER_PIXEL = 4  # An array with more channels than this counts as more pixels.
FILTERS = 65_536
KERNEL_SIDE = 4096  # This includes dilation. It is also the limit on padding.
MEDIAN_SIDE = 255
WEIGHTS = 150_000_000
RESULT_VALUES = 8_000_000_000
FLAT_VALUES = 250_000_000
KERNEL_TEXT_BYTES = 8_000_000
MATRIX_TEXT_BYTES = 64_000_000
DATASET_BYTES = 4_000_000_000  # This bounds the dataset that training holds in memory.
TILE_SIDE = 16_384
GAP = 1000  # This is the gap between the tiles of a grid, in pixels.
LAYERS = 200
WHOLE_NUMBER = 1_000_000_000  # This bounds any whole number that has no limit of its own.


def check(what: str, amount: float, limit: int, advice: str = "") -> None:
    """Refuse an amount that is over its limit. `what` names the amount, and `advice` ends the message."""
    if amount > limit:
        amount_text = f"{amount:,.0f}" if amount < 1e15 else f"{amount:.3g}"
        message = f"{what} is {amount_text}, over the limit of {limit:,}"
        raise ConvtoolError(f"{message}; {advice}" if advice else message)


def check_bank(filters: int, channels: int, rows: float, columns: float) -> None:
    """Refuse a bank of filters of this shape if it is over any limit."""
    check("the number of filters", filters, FILTERS)
    check("the kernel's side", max(rows, columns), KERNEL_SIDE)
    check("the number of weights", filters * channels * rows * columns, WEIGHTS)
