"""The product that gives each picture back filtered, as the kind of picture that it was."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Self

from convtool.batch.outcome import Outcome
from convtool.batch.product import Product, Slices
from convtool.batch.recipe import Job
from convtool.batch.writing import OutputFiles
from convtool.channels import Form
from convtool.engine.maps import Maps
from convtool.engine.workers import Workers
from convtool.files.encoders.photos import write_photo
from convtool.files.loading import count_frames, with_nodata
from convtool.files.picture import Decoder, Picture
from convtool.files.preparing import Loading
from convtool.files.stack import Stack
from convtool.network.model import Model
from convtool.network.network import Network
from convtool.network.volumes import fitted_to_volume
from convtool.pictures.filtering import PictureFilter, channel_network, one_channel
from convtool.pictures.storage import Target, has_wide_integers, loses_digits
from convtool.terms import is_ome_name

if TYPE_CHECKING:
    from convtool.batch.stacks import InputStacks


class FilteredPicture(Product):
    """Each channel goes through the model alone, and the result keeps the picture's type and calibration."""

    reads_as_picture = True

    def __init__(self, model: Model, keep_metadata: bool) -> None:
        super().__init__(model)
        self.keep_metadata = keep_metadata
        self.channel_networks: Sequence[Network] = ()
        """Once it is fitted to a Z volume, each channel has a network with its own threshold levels."""

    @property
    def stamp_fields(self) -> tuple[bool, bool]:
        return True, self.keep_metadata

    def check(self, form: Form) -> None:
        channel_network(self.model, form)

    def working_bytes(self, form: Form) -> int:
        return self.model.largest_stage_bytes(one_channel(form))

    def note_on_input(self, decoder: Decoder, job: Job, frame: int) -> str | None:
        # The further pictures of a JPEG are previews and the like, which nobody misses.
        if job.is_numbered or frame or decoder.is_stack or decoder.kind == "JPEG":
            return None
        if count_frames(decoder) <= 1:
            return None
        what = "picture of several" if decoder.kind == "HEIC" else "frame of an animation"
        return f"this is the first {what}; --frame all takes each"

    def fitted_to(self, slices: Slices, loading: Loading, workers: Workers) -> Self:
        # A threshold sees the same values whatever the output's format, and a TIFF refuses no picture.
        filter_for = partial(PictureFilter, self.model, loading=loading, target=Target("tif"))

        def stage_of_slices(channel: int, network: Network, stage: str) -> Iterator[Maps]:
            network = network._replace(output=stage)
            for picture in slices():
                yield filter_for(picture).filter_channel(network, channel, workers)

        first = filter_for(next(slices()))
        fitted = copy(self)
        fitted.channel_networks = [
            fitted_to_volume(first.network, self.model.volume_nodes, partial(stage_of_slices, channel))
            for channel in range(first.channel_count)
        ]
        return fitted

    def filtered(self, picture: Picture, loading: Loading, target: Target, workers: Workers) -> Picture:
        """Compute the result of one frame, stored as the target needs."""
        return PictureFilter(self.model, picture, loading, target).result(workers, self.channel_networks)

    def write_frame(self, files: OutputFiles, picture: Picture, workers: Workers) -> Outcome:
        recipe = files.recipe
        ((stage, (path,)),) = files.outputs
        is_rounded = loses_digits(with_nodata(picture, recipe.loading))
        target = Target(stage.format, self.keep_metadata, loses_digits=is_rounded)
        result = self.filtered(picture, recipe.loading, target, workers)
        with files.open(stage, path, 0, result.samples.shape) as out:
            write_photo(out, stage.format, result, recipe.style.quality, workers)
        return files.outcome(result.samples.shape[1:])

    def write_stacks(self, files: OutputFiles, stacks: "InputStacks") -> Outcome:
        # tifffile is slow to import.
        from convtool.files.encoders.tiff import dialect_for_pictures, tiff_output

        ((stage, (path,)),) = files.outputs
        first, target = self._first_page(stacks, stacks.stacks[0], path)
        shape = first.samples.shape[1:]
        dialect = "ome" if is_ome_name(path) else dialect_for_pictures(stacks.stacks, first)
        planes = shape[0] if first.alpha is None else shape[0] + 1
        size = stacks.pixel_count * planes * first.samples.itemsize
        with files.open(stage, path, 0, (size,)) as out, tiff_output(out, dialect, size) as output:
            for index, stack in enumerate(stacks.stacks):
                if index > 0:
                    first, target = self._first_page(stacks, stack, path)
                page_bytes = 2 * first.samples.nbytes  # A page in work is held with its input.
                others = stacks.map(partial(self._later_page, stacks, target), stack.frames[1:], page_bytes)
                described = stack if self.keep_metadata else stack._replace(private={})
                output.write_pictures(described, first, others)
        return files.outcome(shape)

    def _first_page(self, stacks: "InputStacks", stack: Stack, path: str) -> tuple[Picture, Target]:
        """Filter a stack's first frame. Also return the target that all its frames are stored for."""
        source, loading = stacks.source, stacks.source.recipe.loading
        picture = source.picture(stack.frames[0], calibrated=True)
        all_frames = chain([picture], map(source.picture, stack.frames[1:]))
        # The first test spares most stacks from having their frames read twice.
        is_rounded = has_wide_integers(picture) and any(
            loses_digits(with_nodata(each, loading)) for each in all_frames
        )
        is_ome = is_ome_name(path) or stack.dialect == "ome"
        target = Target("tif", self.keep_metadata, holds_scale=not is_ome, loses_digits=is_rounded)
        fitted = source.fitted(self, stack.frames[0], stacks.workers)
        return fitted.filtered(picture, loading, target, stacks.workers), target

    def _later_page(self, stacks: "InputStacks", target: Target, frame: int, workers: Workers) -> Picture:
        source = stacks.source
        fitted = source.fitted(self, frame, workers)
        return fitted.filtered(source.picture(frame), source.recipe.loading, target, workers)
