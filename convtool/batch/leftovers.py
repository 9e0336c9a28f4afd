"""Find the files of an earlier run with more maps, frames or stages, which would pass for this run's."""

import os
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress

from convtool.batch.destination import FRAME
from convtool.batch.recipe import Job, Recipe
from convtool.files.atomic import resolve_path

NUMBER = r"\d{3,}"
ANY_STAGE = r"_[\w.-]+"
NUMBERED_STAGE = r"_[a-z-]+\d+"  # This matches the stages of `--net`, such as `_conv1`.
LAST_CHARACTER = "\U0010ffff"  # It sorts after any other.


class LeftoverFinder:
    """Searches the output folders, each of which it lists only once."""

    def __init__(self, recipe: Recipe, planned_paths: Iterable[str]) -> None:
        self.recipe = recipe
        self.planned_paths = set(planned_paths)
        self._unplanned: dict[str, list[str]] = {}

    def leftovers_of(self, job: Job) -> Iterator[str]:
        """Give the files that are named like the outputs of this job's input, but that no job writes."""
        is_series = self.recipe.split or len(self.recipe.stages) > 1 or FRAME in job.root or job.is_numbered
        # Listing a large folder would slow a run that writes one file, so the cheap tests come first.
        if job.error or not (is_series or _was_written_by_frame(job)):
            return
        prefix = job.root.partition(FRAME)[0]
        paths = self._unplanned_in(prefix.removesuffix(os.path.basename(prefix)))
        for path in paths[bisect_left(paths, prefix) : bisect_left(paths, prefix + LAST_CHARACTER)]:
            if re.fullmatch(self._pattern(job), path.removeprefix(prefix)):
                yield path

    def _unplanned_in(self, folder: str) -> list[str]:
        """List in order the paths that no job writes, in a folder that is empty or ends in a separator."""
        if folder not in self._unplanned:
            self._unplanned[folder] = []
            with suppress(OSError):
                paths = {folder + name for name in os.listdir(resolve_path(folder or "."))}
                self._unplanned[folder] = sorted(paths - self.planned_paths)
        return self._unplanned[folder]

    def _pattern(self, job: Job) -> str:
        """Return the pattern of an output's name, from the frame's number on."""
        recipe = self.recipe
        suffixes = [re.escape(stage.suffix) for stage in recipe.stages]
        if len(recipe.stages) > 1:
            # After a template's end, any suffix at all would take in the outputs of other inputs.
            suffixes.append(ANY_STAGE if recipe.destination.is_folder else NUMBERED_STAGE)
        map_number = f"_m{NUMBER}" if recipe.split else ""
        extensions = map(re.escape, {job.extension, *(f".{stage.format}" for stage in recipe.stages)})
        return f"{self._frame_pattern(job)}({'|'.join(suffixes)}){map_number}({'|'.join(extensions)})"

    def _frame_pattern(self, job: Job) -> str:
        is_one_frame = isinstance(self.recipe.frame, int)
        number = f"{job.frames[0]:03}" if is_one_frame else NUMBER
        if FRAME in job.root:
            return "".join(number + re.escape(part) for part in job.root.split(FRAME)[1:])
        if job.is_numbered:
            return f"_f{number}"
        return "" if is_one_frame else f"(_f{number})?"


def _was_written_by_frame(job: Job) -> bool:
    """Tell whether an earlier run seems to have written this input as a file for each frame."""
    return os.path.exists(f"{job.root}_f001{job.extension}") and job.file.may_be_stack()
