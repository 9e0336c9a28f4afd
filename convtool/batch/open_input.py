"""One input file while it is open: its frames, and what those of one Z volume share."""

import io
import threading
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

from convtool.batch.recipe import Recipe
from convtool.engine.maps import Maps
from convtool.engine.workers import Workers
from convtool.files import loading
from convtool.files.picture import Decoder, Picture
from convtool.files.stamp import checksum, read_pieces
from convtool.network.model import Model
from convtool.network.network import Network
from convtool.network.volumes import fitted_to_volume

if TYPE_CHECKING:
    from convtool.pictures.filtering import PictureFilter
    from convtool.pictures.storage import Target

Volume = tuple[int, ...]  # These are the frames of one channel at one time, from the first slice to the last.


class OpenInput:
    """Its methods may be called from several threads."""

    def __init__(self, recipe: Recipe, decoder: Decoder) -> None:
        self.recipe, self.decoder = recipe, decoder
        self._reading, self._fitting = threading.Lock(), threading.Lock()
        self._models: dict[Volume, Model] = {}
        self._networks: dict[Volume, list[Network]] = {}

    def picture(self, frame: int, calibrated: bool = False) -> Picture:
        with self._reading:
            return loading.decode(self.decoder, frame, calibrated)

    @cached_property
    def checksum(self) -> int:
        """The checksum of the file and its sidecars."""
        stream, position = self.decoder.stream, self.decoder.stream.tell()
        found = checksum(read_pieces(stream, 0, stream.seek(0, io.SEEK_END)))
        stream.seek(position)
        for path in self.decoder.sidecar_paths():
            with open(path, "rb") as beside:
                found = checksum([b"%d" % found, beside.read()])
        # An output that was made without regard to a measurement's units must not pass for a finished one.
        return checksum([b"%d in units" % found]) if self.decoder.is_measurement(0) else found

    def volume(self, frame: int) -> Volume | None:
        """Give the slices with which this frame shares its threshold levels, if there are any."""
        if not self.recipe.model.volume_nodes or self.recipe.heatmap:
            return None
        with self._reading:
            frames = loading.volume(self.decoder, frame)
        return frames if len(frames) > 1 else None

    def model(self, frame: int, workers: Workers) -> Model:
        """Give the recipe's model, with the levels of this frame's volume."""
        if (volume := self.volume(frame)) is None:
            return self.recipe.model

        def slices() -> Iterator[Maps]:
            return (loading.to_maps(self.picture(each), self.recipe.loading, workers) for each in volume)

        with self._fitting:
            if volume not in self._models:
                self._models[volume] = self.recipe.model.for_volume(slices)
            return self._models[volume]

    def filtered(self, frame: int, picture: Picture, target: "Target", workers: Workers) -> Picture:
        """Give what `apply` makes of this frame, whose decoded picture is passed in."""
        applying = self._filter(picture, target)
        if (volume := self.volume(frame)) is None:
            return applying.result(workers)

        def run(channel: int, network: Network, stage: str) -> Iterator[Maps]:
            network = network._replace(output=stage)
            for each in volume:
                yield self._filter(self.picture(each), target).channel_after(network, channel, workers)[0]

        with self._fitting:
            if volume not in self._networks:
                channels = range(picture.samples.shape[1])
                self._networks[volume] = [
                    fitted_to_volume(applying.network, self.recipe.model.volume_nodes, partial(run, at))
                    for at in channels
                ]
        return applying.result(workers, self._networks[volume])

    def _filter(self, picture: Picture, target: "Target") -> "PictureFilter":
        from convtool.pictures.filtering import PictureFilter  # Only `apply` needs it.

        return PictureFilter(self.recipe.model, picture, self.recipe.loading, target)
