"""What a run prints: paths, JSON or a table on standard output; errors and progress on standard error."""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from convtool.batch.inputs import STANDARD_STREAM
from convtool.batch.outcome import Outcome
from convtool.batch.plan import outputs_of
from convtool.batch.recipe import Job, Recipe
from convtool.batch.resume import check_existing
from convtool.batch.tables import tabulated
from convtool.cli.messages import FAILED, complain, line, progress_bar
from convtool.cli.options import Options
from convtool.errors import ConvtoolError, describe
from convtool.files.stamp import STAMP_SLOTS


def _print(text: str) -> None:
    sys.stdout.buffer.write(os.fsencode(text) + b"\n")
    sys.stdout.buffer.flush()


def print_plan(recipe: Recipe, jobs: Sequence[Job], as_json: bool) -> int:
    status = 0
    for job in jobs:
        if error := job.error or _staleness(recipe, job):
            complain(f"{job.file.path}: {error}")
            status = FAILED
            continue
        for path, kind in (
            [(recipe.destination.table_path, "csv")]
            if recipe.destination.is_table
            else [(each.path, each.wanted.format) for each in outputs_of([job], recipe)]
        ):
            state = "" if path not in job.existing else "skipped" if kind in STAMP_SLOTS else "compared"
            if as_json:
                _print(
                    json.dumps({"input": job.file.path, "output": path} | ({state: True} if state else {}))
                )
            else:
                _print(f"{job.file.path} -> {path}" + f" (exists, {state})" * bool(state))
    return status


def _staleness(recipe: Recipe, job: Job) -> str | None:
    try:
        if job.existing:
            check_existing(recipe, job)
    except (ConvtoolError, OSError) as error:
        return describe(error)
    return None


def report(outcomes: Iterable[Outcome], recipe: Recipe, jobs: Sequence[Job], options: Options) -> int:
    total, started = sum(len(job.frames) for job in jobs), time.monotonic()
    prints_paths = not (options["quiet"] or options["json"])
    counts: Counter[str] = Counter()
    prints_table = False
    if recipe.destination.is_table:
        to_file = recipe.destination.table_path != STANDARD_STREAM
        if to_file or not options["json"]:  # on standard output, the JSON takes the table's place
            outcomes = tabulated(outcomes, recipe)
        prints_table = prints_paths and to_file
    bar = _progress_bar(total) if total > 1 and sys.stderr.isatty() and not options["quiet"] else None
    for outcome in outcomes:
        counts["failed" if outcome.error else "skipped" if outcome.skipped else "done"] += 1
        remarks = [] if options["quiet"] else outcome.notes
        if outcome.error:
            remarks = [f"{outcome.origin}: {outcome.error}"]
        lines = [json.dumps(_record(outcome, recipe))] if options["json"] else []
        if prints_paths and not outcome.skipped and outcome.outputs and not recipe.destination.is_stream:
            lines = list(outcome.outputs)
        covers_bar = bar is not None and (remarks or (lines and sys.stdout.isatty()))
        if bar is not None and covers_bar:
            bar.clear()
        for remark in remarks:
            complain(remark)
        for text in lines:
            _print(text)
        if bar is not None and not bar.update() and covers_bar:
            bar.refresh()
    if prints_table and counts["done"]:
        _print(recipe.destination.table_path)
    if bar is not None:
        bar.close()
        counts["not started"] = max(0, total - counts.total())
        tally = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
        print(line(f"{tally} in {time.monotonic() - started:.1f} s"), file=sys.stderr)
    return FAILED if counts["failed"] else 0


def _progress_bar(total: int) -> Any:
    columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
    return progress_bar(total=total, unit=" images", file=sys.stderr, ncols=columns - 1, nrows=24)


def _record(outcome: Outcome, recipe: Recipe) -> dict[str, Any]:
    path, frame = outcome.origin
    source: dict[str, Any] = {"input": path} if frame is None else {"input": path, "frame": frame}
    if outcome.error:
        return source | {"error": outcome.error} | ({"output": outcome.outputs} if outcome.outputs else {})
    output: Any = list(outcome.outputs)
    if recipe.destination.is_table:
        output = None if recipe.destination.table_path == STANDARD_STREAM else recipe.destination.table_path
    elif not recipe.split and len(recipe.wanted) == 1:
        output = output[0]
    if outcome.skipped:
        return source | {"output": output, "skipped": True}
    return source | {"output": output, "shape": [1, *outcome.shape], **(outcome.details or {})}
