"""One input file while it is open: its frames, and what those of one Z volume share."""

import io
import threading
from typing import TypeVar, cast

from convtool.batch.product import Product
from convtool.batch.recipe import Recipe
from convtool.channels import Form
from convtool.engine.workers import Workers
from convtool.files import loading
from convtool.files.picture import Decoder, Picture
from convtool.files.stamp import checksum, read_pieces

Volume = tuple[int, ...]
"""The frames of one channel at one time, from the first slice to the last."""
AnyProduct = TypeVar("AnyProduct", bound=Product)


class OpenInput:
    """An input's decoder. Several threads may ask it for pictures, volumes and fitted products at once."""

    def __init__(self, recipe: Recipe, decoder: Decoder) -> None:
        self.recipe = recipe
        self.decoder = decoder
        self._checksum: int | None = None
        self._reading = threading.Lock()
        self._fitting = threading.Lock()
        self._fitted: dict[Volume, Product] = {}

    def form(self, frame: int) -> Form:
        """Return the form that a frame has once it is prepared."""
        return loading.loaded_form(self.decoder, frame, self.recipe.loading)

    def picture(self, frame: int, calibrated: bool = False) -> Picture:
        """Decode a frame. Its calibration is read only if `calibrated`."""
        with self._reading:
            return loading.decode(self.decoder, frame, calibrated)

    def picture_for_product(self, frame: int) -> Picture:
        """Decode a frame as the recipe's product takes it."""
        return self.picture(frame, calibrated=self.recipe.product.reads_as_picture)

    @property
    def checksum(self) -> int:
        """The checksum of the file and its sidecars."""
        # On Python 3.11, `cached_property` would make the threads of a batch take turns.
        if self._checksum is None:
            self._checksum = self._read_checksum()
        return self._checksum

    def _read_checksum(self) -> int:
        stream = self.decoder.stream
        position = stream.tell()
        total = checksum(read_pieces(stream, 0, stream.seek(0, io.SEEK_END)))
        stream.seek(position)
        for path in self.decoder.sidecar_paths():
            with open(path, "rb") as sidecar:
                total = checksum([b"%d" % total, sidecar.read()])
        # An output that was made without regard to a measurement's units must not pass for a finished one.
        return checksum([b"%d in units" % total]) if self.decoder.is_measurement(0) else total

    def volume(self, frame: int) -> Volume | None:
        """Return the slices with which this frame shares its threshold levels, if there are any."""
        if not self.recipe.product.depends_on_volume:
            return None
        with self._reading:
            frames = loading.volume(self.decoder, frame)
        return frames if len(frames) > 1 else None

    def fitted(self, product: AnyProduct, frame: int, workers: Workers) -> AnyProduct:
        """Return the recipe's product with the threshold levels of this frame's volume, if it has one.

        A caller passes the product in, so that it keeps the type by which the caller knows it.
        """
        volume = self.volume(frame)
        if volume is None:
            return product
        with self._fitting:
            if volume not in self._fitted:
                self._fitted[volume] = product.fitted_to(
                    lambda: map(self.picture, volume), self.recipe.loading, workers
                )
            return cast(AnyProduct, self._fitted[volume])
