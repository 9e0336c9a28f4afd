"""What a run prints: paths, JSON or a table on standard output; errors and progress on standard error."""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence

from convtool.batch.inputs import STANDARD_STREAM
from convtool.batch.outcome import Json, Outcome
from convtool.batch.plan import outputs_of
from convtool.batch.recipe import Job, Recipe
from convtool.batch.resume import check_existing
from convtool.cli.messages import FAILED, complain, progress_bar
from convtool.cli.options import BatchOptions
from convtool.errors import ConvtoolError, describe
from convtool.files.stamp import STAMP_SLOTS

USUAL_COLUMNS, USUAL_ROWS = 80, 24  # A terminal may report its size as zero.


def _print(text: str) -> None:
    """Print a line in which file names keep their bytes, whatever the encoding of standard output."""
    sys.stdout.buffer.write(os.fsencode(text) + b"\n")
    sys.stdout.buffer.flush()


def print_plan(recipe: Recipe, jobs: Sequence[Job], as_json: bool) -> int:
    """Print what a run would write, and return its exit status as far as that is known."""
    status = 0
    for job in jobs:
        if error := job.error or _stale_output_error(recipe, job):
            complain(f"{job.file.path}: {error}")
            status = FAILED
        elif recipe.destination.is_table:
            _print(_plan_line(job, recipe.destination.table_path, "csv", as_json))
        else:
            for output in outputs_of([job], recipe):
                _print(_plan_line(job, output.path, output.stage.format, as_json))
    return status


def _plan_line(job: Job, path: str, output_format: str, as_json: bool) -> str:
    record: Json = {"input": job.file.path, "output": path}
    text = f"{job.file.path} -> {path}"
    if path in job.existing:
        treatment = "skipped" if output_format in STAMP_SLOTS else "compared"
        record[treatment] = True
        text += f" (exists, {treatment})"
    return json.dumps(record) if as_json else text


def _stale_output_error(recipe: Recipe, job: Job) -> str | None:
    try:
        if job.existing:
            check_existing(recipe, job)
    except (ConvtoolError, OSError) as error:
        return describe(error)
    return None


def report(outcomes: Iterable[Outcome], recipe: Recipe, jobs: Sequence[Job], batch: BatchOptions) -> int:
    """Print each outcome as it comes, write the run's table if it has one, and return the exit status."""
    destination = recipe.destination
    has_table_file = destination.is_table and destination.table_path != STANDARD_STREAM
    # On standard output, the JSON takes the table's place.
    if has_table_file or (destination.is_table and not batch.json):
        from convtool.batch.tables import tabulated

        outcomes = tabulated(outcomes, recipe)
    progress = _Progress(sum(len(job.frames) for job in jobs), batch.quiet)
    for outcome in outcomes:
        progress.advance(_state_of(outcome), _messages(outcome, batch), _lines(outcome, recipe, batch))
    if has_table_file and progress.counts["done"] and not (batch.quiet or batch.json):
        _print(destination.table_path)
    progress.finish()
    return FAILED if progress.counts["failed"] else 0


class _Progress:
    """Counts the outcomes. At a terminal it shows a bar, and keeps that out of the way of printed lines."""

    def __init__(self, total: int, quiet: bool) -> None:
        self.total = total
        self.started = time.monotonic()
        self.counts: Counter[str] = Counter()
        self.bar = None
        if total > 1 and sys.stderr.isatty() and not quiet:
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or USUAL_COLUMNS
            self.bar = progress_bar(
                total=total, unit=" images", file=sys.stderr, ncols=columns - 1, nrows=USUAL_ROWS
            )

    def advance(self, state: str, messages: Sequence[str], lines: Sequence[str]) -> None:
        """Count one outcome, and print its `messages` on standard error and `lines` on standard output."""
        self.counts[state] += 1
        is_bar_cleared = False
        if self.bar is not None and (messages or (lines and sys.stdout.isatty())):
            self.bar.clear()
            is_bar_cleared = True
        for message in messages:
            complain(message)
        for line in lines:
            _print(line)
        if self.bar is not None:
            is_redrawn = self.bar.update()
            if is_bar_cleared and not is_redrawn:
                self.bar.refresh()

    def finish(self) -> None:
        """Replace the bar with a tally."""
        if self.bar is None:
            return
        self.bar.close()
        self.counts["not started"] = max(0, self.total - self.counts.total())
        tally = ", ".join(f"{count:,} {state}" for state, count in self.counts.items() if count)
        complain(f"{tally} in {time.monotonic() - self.started:.1f} s")


def _state_of(outcome: Outcome) -> str:
    if outcome.error:
        return "failed"
    return "skipped" if outcome.skipped else "done"


def _messages(outcome: Outcome, batch: BatchOptions) -> Sequence[str]:
    """Return an outcome's lines for standard error."""
    if outcome.error:
        return [f"{outcome.origin}: {outcome.error}"]
    return () if batch.quiet else outcome.notes


def _lines(outcome: Outcome, recipe: Recipe, batch: BatchOptions) -> Sequence[str]:
    """Return an outcome's lines for standard output."""
    if batch.json:
        return [json.dumps(_json_record(outcome, recipe))]
    if batch.quiet or outcome.skipped or not outcome.outputs or recipe.destination.is_stream:
        return ()
    return outcome.outputs


def _json_record(outcome: Outcome, recipe: Recipe) -> Json:
    record: Json = {"input": outcome.origin.path}
    if outcome.origin.frame is not None:
        record["frame"] = outcome.origin.frame
    if outcome.error:
        record["error"] = outcome.error
        if outcome.outputs:
            record["output"] = outcome.outputs
        return record
    record["output"] = _json_output(outcome, recipe)
    if outcome.skipped:
        return record | {"skipped": True}
    return record | {"shape": [1, *outcome.shape]} | (outcome.details or {})


def _json_output(outcome: Outcome, recipe: Recipe) -> str | list[str] | None:
    """Return the path of the output, or a list if the options can give several."""
    destination = recipe.destination
    if destination.is_table:
        return None if destination.table_path == STANDARD_STREAM else destination.table_path
    if recipe.split or len(recipe.stages) > 1:
        return list(outcome.outputs)
    return outcome.outputs[0]
