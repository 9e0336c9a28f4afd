"""Files of an earlier run with more maps, frames or layers, which would pass for part of this run's."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress

from convtool.batch.destination import FRAME
from convtool.batch.recipe import Job, Recipe
from convtool.files.atomic import located

NUMBER = r"\d{3,}"


class Leftovers:
    def __init__(self, recipe: Recipe, every_frame: bool, planned: Iterable[str]) -> None:
        self.recipe, self.every_frame, self.planned = recipe, every_frame, set(planned)
        self._unplanned: dict[str, list[str]] = {}

    def of(self, job: Job) -> Iterator[str]:
        """Files that are named like the outputs of this job's input, and that the run does not write."""
        is_series = self.recipe.split or len(self.recipe.wanted) > 1 or FRAME in job.root or job.numbered
        if job.error or not is_series:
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
                paths = {folder + name for name in os.listdir(located(folder or "."))}
                self._unplanned[folder] = sorted(paths - self.planned)
        return self._unplanned[folder]

    def _pattern(self, job: Job) -> str:
        """For the part of a name from the frame's number on."""
        recipe, number = self.recipe, NUMBER if self.every_frame else f"{job.frames[0]:03}"
        frame = "".join(number + re.escape(part) for part in job.root.split(FRAME)[1:])
        if not frame and (self.every_frame or job.numbered):
            frame = f"(_f{number})" + "?" * self.every_frame
        stage = "|".join(re.escape(wanted.suffix) for wanted in recipe.wanted)
        if len(recipe.wanted) > 1 and recipe.destination.is_folder:
            stage = r"_[\w.-]+"
        extensions = {job.extension, *(f".{wanted.format}" for wanted in recipe.wanted)}
        return f"{frame}({stage})(_m{NUMBER})?({'|'.join(map(re.escape, extensions))})"
