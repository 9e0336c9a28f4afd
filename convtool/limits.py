"""What convtool refuses, checked before anything is allocated."""

from convtool.errors import ConvtoolError

MEGAPIXELS = 500
SAMPLES_PER_PIXEL = 4  # an array with more channels counts as more pixels
FILTERS = 65_536
KERNEL_SIDE = 4096  # with dilation; also the most padding
MEDIAN_SIDE = 255
WEIGHTS = 150_000_000
RESULT_VALUES = 8_000_000_000
FLAT_VALUES = 250_000_000
KERNEL_TEXT_BYTES = 8_000_000
MATRIX_TEXT_BYTES = 64_000_000
SAMPLE_BYTES = 4_000_000_000  # held for training
TILE_SIDE = 16_384
GAP = 1000
LAYERS = 200
WHOLE_NUMBER = 1_000_000_000


def check(what: str, amount: float, limit: int, cure: str = "") -> None:
    if amount > limit:
        shown = f"{amount:,.0f}" if amount < 1e15 else f"{amount:.3g}"
        raise ConvtoolError(f"{what} is {shown}, over the limit of {limit:,}" + (f"; {cure}" if cure else ""))


def check_bank(filters: int, channels: int, rows: float, columns: float) -> None:
    check("the number of filters", filters, FILTERS)
    check("the kernel's side", max(rows, columns), KERNEL_SIDE)
    check("the number of weights", filters * channels * rows * columns, WEIGHTS)
