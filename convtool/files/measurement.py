"""Describe images whose samples are measured values, such as heights or counts of photons."""

from typing import Literal, NamedTuple

import numpy as np

from convtool.calibration import Band


class Measurement(NamedTuple):
    """A measurement differs from a picture: its values have units, and its colours are only for display."""

    bands: tuple[Band, ...]
    """There is one band for each stored channel."""
    display: Literal["minisblack", "miniswhite", "palette"] = "minisblack"
    """How a viewer shows a single channel, in TIFF's words."""
    palette: bytes = b""
    """TIFF's colour table. ImageJ gives one even to 16-bit and float images, which have another `display`."""

    @property
    def is_scaled(self) -> bool:
        """Tell whether any band has a scale or an offset."""
        return any(band.is_scaled for band in self.bands)

    @property
    def colormap(self) -> np.ndarray:
        """Return the palette as uint16 of shape (3, levels)."""
        return np.frombuffer(self.palette, np.uint16).reshape(3, -1)

    def to_units(self, strip: np.ndarray) -> None:
        """Turn stored values of shape (N, C, rows, W) into their units, in place."""
        for channel, band in enumerate(self.bands):
            if band.is_scaled:
                # In float64, an offset that cancels most of the value leaves the rest of it exact.
                strip[:, channel] = strip[:, channel].astype(np.float64) * band.scale + band.offset
