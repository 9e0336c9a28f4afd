"""TIFF outputs, which hold all the frames of their input and keep its axes. Memory follows a few pages."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from convtool.arithmetic.statistics import Statistics
from convtool.batch.open_input import OpenInput
from convtool.batch.outcome import Outcome, details_of
from convtool.batch.recipe import Origin, Wanted
from convtool.batch.writing import Files
from convtool.drawing.choosing import chosen
from convtool.drawing.output import distinct_planes
from convtool.engine.maps import byte_count
from convtool.engine.result import Result
from convtool.engine.workers import SERIAL, Workers
from convtool.errors import ConvtoolError
from convtool.files import loading
from convtool.files.encoders.tiff import dialect_for_maps, dialect_for_pictures, tiff_output
from convtool.files.picture import Picture
from convtool.files.stack import Stack
from convtool.layers.channels import Take, taking
from convtool.pictures.storage import Target, loses_digits
from convtool.terms import Strongest, as_maps, is_ome_name

Item = TypeVar("Item")
Value = TypeVar("Value")
IN_FLIGHT_BYTES = 96 << 20  # up to here the workers take a page each; beyond, they share each page's strips


class StackWriter:
    def __init__(self, files: Files, source: OpenInput, frame: int, workers: Workers) -> None:
        self.files, self.recipe, self.source, self.workers = files, files.recipe, source, workers
        decoder = source.decoder
        stacks = loading.stacks(decoder)
        self.stacks = (
            stacks if files.job.is_whole else [stack.only(frame) for stack in stacks if frame in stack.frames]
        )
        self.forms = [
            loading.loaded_form(decoder, stack.frames[0], self.recipe.loading) for stack in self.stacks
        ]
        self.frame_count = sum(len(stack.frames) for stack in self.stacks)

    def write(self) -> Outcome:
        outcome = self._write_pictures() if self.recipe.gives_picture else self._write_maps()
        if self.frame_count == 1 or not self.recipe.statistics:
            return outcome
        return outcome._replace(details={"frames": self.frame_count} | (outcome.details or {}))

    def _in_order(
        self, task: Callable[[Item, Workers], Value], items: Sequence[Item], size: int
    ) -> Iterator[Value]:
        if len(items) > 1 and size * (2 * self.workers.count + 1) <= IN_FLIGHT_BYTES:
            return self.workers.map(lambda item: task(item, SERIAL), items)
        return (task(item, self.workers) for item in items)

    def _write_pictures(self) -> Outcome:
        ((wanted, (path,)),) = self.files.outputs

        def start(stack: Stack) -> tuple[Picture, Target]:
            """Filter a stack's first frame, which settles how all its frames are stored."""
            picture = self.source.picture(stack.frames[0], calibrated=True)
            holds_scale = not (is_ome_name(path) or stack.dialect == "ome")
            target = Target("tif", self.recipe.keep_metadata, holds_scale, self._loses_digits(stack, picture))
            return self.source.filtered(stack.frames[0], picture, target, self.workers), target

        def later(target: Target, frame: int, workers: Workers) -> Picture:
            return self.source.filtered(frame, self.source.picture(frame), target, workers)

        first, target = start(self.stacks[0])
        shape = first.samples.shape[1:]
        dialect = "ome" if is_ome_name(path) else dialect_for_pictures(self.stacks, first)
        size = self._pixel_count() * (shape[0] + (first.alpha is not None)) * first.samples.itemsize
        with self.files.open(wanted, path, 0, (size,)) as out, tiff_output(out, dialect, size) as output:
            for number, stack in enumerate(self.stacks):
                if number:
                    first, target = start(stack)
                others = self._in_order(partial(later, target), stack.frames[1:], 2 * first.samples.nbytes)
                output.write_pictures(
                    stack if target.keep_metadata else stack._replace(private={}), first, others
                )
        return self.files.outcome(shape, None)

    def _loses_digits(self, stack: Stack, first: Picture) -> bool:
        if first.samples.dtype.kind == "f" or first.samples.itemsize < 4:
            return False  # This spares reading the other frames twice.
        pictures = chain([first], map(self.source.picture, stack.frames[1:]))
        return any(loses_digits(loading.with_nodata(picture, self.recipe.loading)) for picture in pictures)

    def _write_maps(self) -> Outcome:
        if self.frame_count > 1 and isinstance(self.recipe.style.maps, Strongest):
            raise ConvtoolError(
                "the strongest maps differ from page to page; number them, or put {frame} in -o"
            )
        for wanted, paths in self.files.outputs:
            first = self._result(wanted, self.stacks[0].frames[0], self.workers, is_first=True)
            for index, path in enumerate(paths):
                if not self.files.is_done(wanted, path):
                    self._write_file_of_maps(wanted, path, index, first)
        return self.files.outcome(
            first.shape, self._details(wanted, first) if self.recipe.statistics else None
        )

    def _result(self, wanted: Wanted, frame: int, workers: Workers, is_first: bool = False) -> Result:
        source = loading.to_maps(self.source.picture(frame, is_first), self.recipe.loading, workers)
        (result,) = self.recipe._replace(model=self.source.model(frame, self.workers)).results(
            source, [wanted.name]
        )
        if remark := self.recipe.remark_on(result):
            note = f"{Origin(self.files.origin.path, frame if self.frame_count > 1 else None)}: {remark}"
            if note not in self.files.notes:  # a frame may be computed more than once
                self.files.notes.append(note)
        return chosen(result, self.recipe.style.maps)

    def _write_file_of_maps(self, wanted: Wanted, path: str, index: int, first: Result) -> None:
        def share(result: Result) -> Result:
            return result.then([Take((index,))]) if self.recipe.split and len(result.shape) == 3 else result

        def blocks(stack: Stack, first: Result) -> Iterator[np.ndarray]:
            def pages(run: tuple[int, range], workers: Workers) -> Iterable[np.ndarray]:
                result = first if len(stack.frames) == 1 else share(self._result(wanted, run[0], workers))
                planes = distinct_planes(result)
                values = planes.then(taking(run[1], planes.map_count)).blocks()
                return list(values) if workers is SERIAL and self.workers.count > 1 else values

            runs = list(stack.runs(distinct_planes(first).map_count))
            return chain.from_iterable(self._in_order(pages, runs, byte_count(first.shape)))

        first = share(first)
        pixels = self._pixel_count() / math.prod(self.forms[0].shape[1:])
        size = int(pixels * byte_count(distinct_planes(first).shape))
        dialect = "ome" if is_ome_name(path) else dialect_for_maps(self.stacks, first.channels)
        with (
            self.files.open(wanted, path, index, (size // 4,)) as out,
            tiff_output(out, dialect, size) as output,
        ):
            for number, stack in enumerate(self.stacks):
                own = (
                    share(self._result(wanted, stack.frames[0], self.workers, is_first=True))
                    if number
                    else first
                )
                output.write_maps(
                    stack, as_maps(distinct_planes(own).shape), own.channels, blocks(stack, own)
                )

    def _pixel_count(self) -> int:
        pairs = zip(self.stacks, self.forms, strict=True)
        return sum(len(stack.frames) * math.prod(form.shape[1:]) for stack, form in pairs)

    def _details(self, wanted: Wanted, first: Result) -> dict[str, Any]:
        """Over the frames that are like the first."""

        def measure(frame: int, workers: Workers) -> Statistics:
            return self._result(wanted, frame, workers).statistics()

        frames = self._in_order(measure, self.stacks[0].frames, byte_count(first.shape))
        return details_of(Statistics.merge(frames), first.channels.labels(first.map_count))
