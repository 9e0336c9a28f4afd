"""Files of an earlier run with more maps, frames or layers, which would pass for part of this run's."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress

from convtool.batch.destination import FRAME
from convtool.batch.recipe import Job, Recipe
from convtool.files.atomic import resolve_path

NUMBER = r"\d{3,}"


class Leftovers:
    def __init__(self, recipe: Recipe, every_frame: bool, planned: Iterable[str]) -> None:
        self.recipe, self.every_frame, self.planned = recipe, every_frame, set(planned)
        self._unplanned: dict[str, list[str]] = {}

    def of(self, job: Job) -> Iterator[str]:
        """Files that are named like the outputs of this job's input, and that the run does not write."""
        is_series = self.recipe.split or len(self.recipe.wanted) > 1 or FRAME in job.root or job.numbered
        if job.error or not (is_series or _was_a_stack(job)):
            return
        start = job.root.partition(FRAME)[0]
        paths = self._unplanned_in(start[: len(start) - len(os.path.basename(start))])
        for path in paths[bisect_left(paths, start) : bisect_left(paths, start + "\U0010ffff")]:
            if re.fullmatch(self._pattern(job), path[len(start) :]):
                yield path

    def _unplanned_in(self, folder: str) -> list[str]:
        if folder not in self._unplanned:
            self._unplanned[folder] = []
            with suppress(OSError):
                paths = {folder + name for name in os.listdir(resolve_path(folder or "."))}
                self._unplanned[folder] = sorted(paths - self.planned)
        return self._unplanned[folder]

    def _pattern(self, job: Job) -> str:
        """For the part of a name from the frame's number on."""
        recipe, number = self.recipe, NUMBER if self.every_frame else f"{job.frames[0]:03}"
        frame = "".join(number + re.escape(part) for part in job.root.split(FRAME)[1:])
        if not frame and (self.every_frame or job.numbered):
            frame = f"(_f{number})" + "?" * (not job.numbered)
        stage = "|".join(re.escape(wanted.suffix) for wanted in recipe.wanted)
        if len(recipe.wanted) > 1:
            # After a template's end, any suffix at all would take in the outputs of other inputs.
            stage += r"|_[\w.-]+" if recipe.destination.is_folder else r"|_[a-z-]+\d+"
        maps = f"_m{NUMBER}" * recipe.split
        extensions = {job.extension, *(f".{wanted.format}" for wanted in recipe.wanted)}
        return f"{frame}({stage}){maps}({'|'.join(map(re.escape, extensions))})"


def _was_a_stack(job: Job) -> bool:
    """Asked first, since listing a large folder would slow a run that writes one file."""
    return os.path.exists(f"{job.root}_f001{job.extension}") and job.file.may_be_stack()
