"""What a file says of how to read its pixels. convtool hands it on, and uses none of it."""

from typing import NamedTuple


class Calibration(NamedTuple):
    pass
