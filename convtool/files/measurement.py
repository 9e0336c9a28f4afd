"""What sets a measurement apart from a picture: its values have units, and its colours are only for
display."""

from typing import Literal, NamedTuple

import numpy as np

from convtool.calibration import Band


class Measurement(NamedTuple):
    bands: tuple[Band, ...]
    """One for each stored channel."""
    display: Literal["minisblack", "miniswhite", "palette"] = "minisblack"
    """How a viewer shows a single channel, in TIFF's words."""
    palette: bytes = b""
    """TIFF's colour table. ImageJ also gives one to 16-bit and float images, whose `display` is not
    `palette`."""

    @property
    def is_scaled(self) -> bool:
        return any(band.is_scaled for band in self.bands)

    @property
    def colormap(self) -> np.ndarray:
        """The palette as uint16 of shape (3, levels)."""
        return np.frombuffer(self.palette, np.uint16).reshape(3, -1)

    def to_units(self, strip: np.ndarray) -> None:
        """Turn stored values of shape (N, C, rows, W) into their units, in place."""
        for channel, band in enumerate(self.bands):
            if band.is_scaled:
                # In float64, an offset that cancels most of the value leaves the rest of it exact.
                strip[:, channel] = strip[:, channel].astype(np.float64) * band.scale + band.offset
