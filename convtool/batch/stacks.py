"""The frames that go into a TIFF output, which keeps its input's axes. Only a few pages are held at once."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from convtool.batch.open_input import OpenInput
from convtool.batch.outcome import Outcome
from convtool.batch.writing import OutputFiles
from convtool.engine.workers import SERIAL, Workers
from convtool.files import loading

Item = TypeVar("Item")
Value = TypeVar("Value")
# While the pages in flight fit in this, the workers take a page each. Otherwise they share each one's strips.
IN_FLIGHT_BYTES = 96 << 20


class InputStacks:
    """All the stacks of an input, or one of its frames as a stack, and the workers that compute them."""

    def __init__(self, source: OpenInput, frame: int | None, workers: Workers) -> None:
        """With a `frame` of None, take every frame."""
        self.source = source
        self.workers = workers
        self.stacks = loading.stacks(source.decoder)
        if frame is not None:
            self.stacks = [stack.only(frame) for stack in self.stacks if frame in stack.frames]
        forms = [source.form(stack.frames[0]) for stack in self.stacks]
        self.frame_pixels = [math.prod(form.shape[1:]) for form in forms]
        """For each stack, how many pixels one prepared frame has."""
        self.frame_count = sum(len(stack.frames) for stack in self.stacks)

    @property
    def pixel_count(self) -> int:
        """The pixels of all the frames together."""
        pairs = zip(self.stacks, self.frame_pixels, strict=True)
        return sum(len(stack.frames) * pixels for stack, pixels in pairs)

    def map(
        self, task: Callable[[Item, Workers], Value], items: Sequence[Item], item_bytes: int
    ) -> Iterator[Value]:
        """Give the value of each item, in order. The task is told which workers it may use."""
        in_flight = 2 * self.workers.count + 1
        if len(items) > 1 and item_bytes * in_flight <= IN_FLIGHT_BYTES:
            return self.workers.map(lambda item: task(item, SERIAL), items)
        return (task(item, self.workers) for item in items)


def write_tiffs(files: OutputFiles, source: OpenInput, frame: int, workers: Workers) -> Outcome:
    """Write the TIFFs of one frame, or those of the whole input if the job is that."""
    stacks = InputStacks(source, None if files.job.is_whole_file else frame, workers)
    outcome = files.recipe.product.write_stacks(files, stacks)
    if stacks.frame_count == 1 or not files.recipe.reports_statistics:
        return outcome
    return outcome._replace(details={"frames": stacks.frame_count} | (outcome.details or {}))
