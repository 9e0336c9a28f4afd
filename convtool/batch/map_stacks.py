"""Write the feature maps of one or more frames as the pages of TIFFs."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from convtool.arithmetic.statistics import Statistics
from convtool.batch.feature_maps import FeatureMaps
from convtool.batch.outcome import Json, Outcome, details_of
from convtool.batch.recipe import Origin, OutputStage
from convtool.batch.stacks import InputStacks
from convtool.batch.writing import OutputFiles
from convtool.drawing.choosing import chosen
from convtool.drawing.output import distinct_planes
from convtool.engine.maps import byte_count
from convtool.engine.result import Result
from convtool.engine.workers import SERIAL, Workers
from convtool.errors import ConvtoolError
from convtool.files.encoders.tiff import dialect_for_maps, tiff_output
from convtool.files.loading import to_maps
from convtool.files.stack import Stack
from convtool.layers.channels import Take, layers_to_take
from convtool.terms import Strongest, as_maps, is_ome_name

VALUE_BYTES = np.dtype(np.float32).itemsize


class MapStackWriter:
    """Writes a TIFF for each stage, or with `--split` for each map of each stage."""

    def __init__(self, product: FeatureMaps, files: OutputFiles, stacks: InputStacks) -> None:
        self.product = product
        self.files = files
        self.recipe = files.recipe
        self.input = stacks
        # Threads finish frames in any order, and a frame may be computed more than once.
        self._notes_by_frame: dict[int, str] = {}

    def write(self) -> Outcome:
        """Write every file that is not done yet."""
        if self.input.frame_count > 1 and isinstance(self.recipe.style.maps, Strongest):
            raise ConvtoolError(
                "the strongest maps differ from page to page; number them, or put {frame} in -o"
            )
        for stage, paths in self.files.outputs:
            first = self._first_result(stage, self.input.stacks[0])
            for index, path in enumerate(paths):
                if not self.files.is_done(stage, path):
                    self._write_file(stage, path, index, first)
        details = self._details(stage, first) if self.recipe.reports_statistics else None
        self.files.notes += [note for _, note in sorted(self._notes_by_frame.items())]
        return self.files.outcome(first.shape, details)

    def _first_result(self, stage: OutputStage, stack: Stack) -> Result:
        """Compute a stack's first frame, with the calibration that the file will hold."""
        return self._result(stage, stack.frames[0], self.input.workers, calibrated=True)

    def _result(self, stage: OutputStage, frame: int, workers: Workers, calibrated: bool = False) -> Result:
        source = self.input.source
        maps = to_maps(source.picture(frame, calibrated), self.recipe.loading, workers)
        product = source.fitted(self.product, frame, self.input.workers)
        (result,) = product.results(maps, [stage.name])
        if note := product.note_on_result(result):
            origin = Origin(self.files.origin.path, frame if self.input.frame_count > 1 else None)
            self._notes_by_frame[frame] = f"{origin}: {note}"
        return chosen(result, self.recipe.style.maps)

    def _maps_for_file(self, result: Result, index: int) -> Result:
        """Return the maps that go into a stage's file of this index."""
        if self.recipe.split and len(result.shape) == 3:
            return result.then([Take((index,))])
        return result

    def _write_file(self, stage: OutputStage, path: str, index: int, first: Result) -> None:
        first = self._maps_for_file(first, index)
        equivalent_frames = self.input.pixel_count / self.input.frame_pixels[0]
        size = int(equivalent_frames * byte_count(distinct_planes(first).shape))
        dialect = "ome" if is_ome_name(path) else dialect_for_maps(self.input.stacks, first.channels)
        with (
            self.files.open(stage, path, index, (size // VALUE_BYTES,)) as out,
            tiff_output(out, dialect, size) as output,
        ):
            for number, stack in enumerate(self.input.stacks):
                if number > 0:
                    first = self._maps_for_file(self._first_result(stage, stack), index)
                shape = as_maps(distinct_planes(first).shape)
                output.write_maps(stack, shape, first.channels, self._blocks(stage, index, stack, first))

    def _blocks(self, stage: OutputStage, index: int, stack: Stack, first: Result) -> Iterator[np.ndarray]:
        """Give the values of a stack's pages, in the file's order. `first` is its first frame's result."""

        def blocks_of_run(run: tuple[int, range], workers: Workers) -> Iterable[np.ndarray]:
            frame, map_indices = run
            if len(stack.frames) == 1:
                result = first
            else:
                result = self._maps_for_file(self._result(stage, frame, workers), index)
            planes = distinct_planes(result)
            blocks = planes.then(layers_to_take(map_indices, planes.map_count)).blocks()
            # Blocks are lazy, so a worker that has a page to itself must compute them before it returns.
            is_on_worker = workers is SERIAL and self.input.workers.count > 1
            return list(blocks) if is_on_worker else blocks

        runs = list(stack.runs(distinct_planes(first).map_count))
        return chain.from_iterable(self.input.map(blocks_of_run, runs, byte_count(first.shape)))

    def _details(self, stage: OutputStage, first: Result) -> Json:
        """Measure the maps over the frames of the first stack, since other stacks may have other maps."""

        def measure(frame: int, workers: Workers) -> Statistics:
            return self._result(stage, frame, workers).statistics()

        of_frames = self.input.map(measure, self.input.stacks[0].frames, byte_count(first.shape))
        return details_of(Statistics.merge(of_frames), first.channels.labels(first.map_count))
