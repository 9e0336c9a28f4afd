"""Tables of results: each input's share of the run's one table, and the file that gathers them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import BinaryIO

import numpy as np

from convtool import limits
from convtool.arithmetic.statistics import Statistics
from convtool.batch.inputs import STANDARD_STREAM
from convtool.batch.outcome import Json, Outcome, details_of, json_number
from convtool.batch.recipe import Origin, Recipe
from convtool.batch.writing import open_output
from convtool.engine.maps import byte_count
from convtool.engine.result import Result
from convtool.errors import ConvtoolError
from convtool.files.encoders import table
from convtool.files.encoders.npy import write_npy
from convtool.files.encoders.table import Ranking

SPOOL_BYTES = 16 << 20  # The rows of an array wait in memory up to this size, and beyond it on disk.


def write_table_of_one(out: BinaryIO, origin: Origin, result: Result, ranking: Ranking | None) -> None:
    """Write one input's result as a CSV file of its own."""
    (values,) = result.whole().to_array()
    if len(result.shape) == 1:
        out.write(table.header(values.size, ranking) + table.row(str(origin), values.ravel(), ranking))
    else:
        out.write(table.map_header(result.channels.labels(len(values))))
        out.writelines(table.map_rows(str(origin), values))


def outcomes_with_rows(
    recipe: Recipe, origins: Sequence[Origin], result: Result, map_names: Sequence[str], note: str | None
) -> list[Outcome]:
    """Turn the result of a batch into an outcome for each of its inputs, with that one's rows."""
    limits.check(
        "the number of values for the table", math.prod(result.shape), limits.FLAT_VALUES, "pool first"
    )
    outcomes = []
    for origin, maps in zip(origins, result.whole().to_array(), strict=True):
        notes = [f"{origin}: {note}"] if note else []
        outcome = Outcome(origin, shape=result.shape, map_names=map_names, notes=notes)
        try:
            outcomes.append(_with_values(outcome, maps, recipe))
        except ConvtoolError as error:  # The other inputs of the batch keep their rows.
            outcomes.append(Outcome(origin, error=str(error)))
    return outcomes


def _with_values(outcome: Outcome, maps: np.ndarray, recipe: Recipe) -> Outcome:
    """Add one input's share of the table to its outcome, and what `--json` reports of it."""
    values = maps.reshape(outcome.shape)
    if values.ndim == 1 and recipe.destination.format == "csv":
        outcome = outcome._replace(row=table.row(str(outcome.origin), values, recipe.ranking))
    else:
        outcome = outcome._replace(values=values)
    if recipe.reports_statistics:
        details = details_of(Statistics.of(maps[None], means=True), outcome.map_names)
        outcome = outcome._replace(details=details | _row_as_json(recipe, values))
    return outcome


def _row_as_json(recipe: Recipe, values: np.ndarray) -> Json:
    """Return the best classes, or else the values if the JSON takes the table's place."""
    if recipe.ranking:
        return {"top": [_class_as_json(*entry) for entry in recipe.ranking.best(values)]}
    if recipe.destination.table_path != STANDARD_STREAM:
        return {}
    return {"values": np.frompyfunc(json_number, 1, 1)(values).tolist()}


def _class_as_json(index: int, label: str, score: np.floating) -> Json:
    if not label:
        return {"class": index, "score": json_number(score)}
    return {"class": index, "label": label, "score": json_number(score)}


def tabulated(outcomes: Iterable[Outcome], recipe: Recipe) -> Iterator[Outcome]:
    """Pass the outcomes on, and write each one's rows as it passes. If all fail, there is no table."""
    with ExitStack() as exit_stack:

        def open_table() -> BinaryIO:
            return exit_stack.enter_context(open_output(recipe.destination.table_path, recipe.overwrite))

        outcomes = _with_same_columns(outcomes)
        if recipe.destination.format == "npy":
            yield from _written_as_array(outcomes, open_table)
        else:
            yield from _written_as_csv(outcomes, open_table, recipe.ranking)


def _with_same_columns(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    """Turn an outcome into a failure if its columns are not those of the first that succeeded."""
    first = None
    for outcome in outcomes:
        if outcome.error:
            yield outcome
            continue
        first = first or outcome
        if outcome.shape[0] == first.shape[0] and outcome.map_names == first.map_names:
            yield outcome
        elif outcome.map_names:
            error = f"its maps are not those of {first.origin}; give it a table of its own"
            yield Outcome(outcome.origin, error=error)
        else:
            error = f"it gives {outcome.shape[0]} values, but the table has {first.shape[0]}; try --resize"
            yield Outcome(outcome.origin, error=error)


def _written_as_csv(
    outcomes: Iterable[Outcome], open_table: Callable[[], BinaryIO], ranking: Ranking | None
) -> Iterator[Outcome]:
    out = None
    for outcome in outcomes:
        if not outcome.error:
            if out is None:
                out = open_table()
                out.write(_csv_header(outcome, ranking))
            if outcome.values is None:
                out.write(outcome.row)
            else:
                out.writelines(table.map_rows(str(outcome.origin), outcome.values))
        yield outcome


def _csv_header(first: Outcome, ranking: Ranking | None) -> bytes:
    return table.map_header(first.map_names) if first.map_names else table.header(first.shape[0], ranking)


def _written_as_array(outcomes: Iterable[Outcome], open_table: Callable[[], BinaryIO]) -> Iterator[Outcome]:
    """Write an (N, K) array. An input that fails gets a row of NaN, so that rows and inputs stay in step."""
    from tempfile import SpooledTemporaryFile

    columns = 0
    has_row = []
    with SpooledTemporaryFile(SPOOL_BYTES) as spool:  # The header comes first, and needs the number of rows.
        for outcome in outcomes:
            has_row.append(outcome.values is not None)
            if outcome.values is not None:
                columns = len(outcome.values)
                spool.write(outcome.values.tobytes())
            yield outcome
        if columns:
            spool.seek(0)
            row_bytes = byte_count((columns,))
            rows = (
                np.frombuffer(spool.read(row_bytes), np.float32) if is_there else np.full(columns, np.nan)
                for is_there in has_row
            )
            write_npy(open_table(), (len(has_row), columns), rows)
