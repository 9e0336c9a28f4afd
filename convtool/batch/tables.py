"""The run's one table: each input's share of it, and the file that gathers them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from convtool import limits
from convtool.arithmetic.statistics import Statistics
from convtool.batch.inputs import STANDARD_STREAM
from convtool.batch.outcome import Outcome, details_of, plain
from convtool.batch.recipe import Origin, Recipe
from convtool.batch.writing import open_output
from convtool.drawing.choosing import chosen
from convtool.engine.maps import Maps
from convtool.errors import ConvtoolError
from convtool.files.encoders import table
from convtool.files.encoders.npy import write_npy


def table_outcomes(recipe: Recipe, origins: Sequence[Origin], source: Maps) -> list[Outcome]:
    (result,) = recipe.results(source, [recipe.wanted[0].name])
    result = chosen(result, recipe.style.maps)
    limits.check(
        "the number of values for the table", math.prod(result.shape), limits.FLAT_VALUES, "pool first"
    )
    names = () if len(result.shape) == 1 else result.channels.labels(result.map_count)
    remark, outcomes = recipe.remark_on(result), []
    for origin, maps in zip(origins, result.whole().to_array(), strict=True):
        outcome = Outcome(
            origin, shape=result.shape, names=names, notes=[f"{origin}: {remark}"] if remark else ()
        )
        try:
            outcomes.append(_with_values(outcome, maps, recipe))
        except ConvtoolError as error:  # the inputs that went through the model with it keep their rows
            outcomes.append(Outcome(origin, error=str(error)))
    return outcomes


def _with_values(outcome: Outcome, maps: np.ndarray, recipe: Recipe) -> Outcome:
    """Add one input's share of the table to its outcome, and what `--json` reports of it."""
    values = maps.reshape(outcome.shape)
    if values.ndim == 1 and recipe.destination.format == "csv":
        outcome = outcome._replace(row=table.row(str(outcome.origin), values, recipe.ranking))
    else:
        outcome = outcome._replace(values=values)
    if recipe.statistics:
        details = details_of(Statistics.of(maps[None], means=True), outcome.names)
        outcome = outcome._replace(details=details | _in_place_of_row(recipe, values))
    return outcome


def _in_place_of_row(recipe: Recipe, values: np.ndarray) -> dict[str, Any]:
    if recipe.ranking:
        best = recipe.ranking.best(values)
        return {
            "top": [
                {"class": at, **({"label": label} if label else {}), "score": plain(score)}
                for at, label, score in best
            ]
        }
    if recipe.destination.table_path != STANDARD_STREAM:
        return {}
    return {"values": np.frompyfunc(plain, 1, 1)(values).tolist()}


def tabulated(outcomes: Iterable[Outcome], recipe: Recipe) -> Iterator[Outcome]:
    """Write each input's rows as it passes. If all fail there is no table."""
    opening = partial(open_output, recipe.destination.table_path, recipe.overwrite)
    with ExitStack() as stack:
        if recipe.destination.format == "npy":
            yield from _as_array(_alike(outcomes), lambda: stack.enter_context(opening()))
            return
        out: BinaryIO | None = None
        for outcome in _alike(outcomes):
            if not outcome.error:
                if out is None:
                    out = stack.enter_context(opening())
                    out.write(
                        table.map_header(outcome.names)
                        if outcome.names
                        else table.header(outcome.shape[0], recipe.ranking)
                    )
                values = outcome.values
                out.writelines(
                    [outcome.row] if values is None else table.map_rows(str(outcome.origin), values)
                )
            yield outcome


def _alike(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    """An input whose columns are not the first one's fails."""
    first = None
    for outcome in outcomes:
        first = first or (None if outcome.error else outcome)
        if (
            first is None
            or outcome.error
            or (outcome.shape[0], outcome.names) == (first.shape[0], first.names)
        ):
            yield outcome
        elif outcome.names:
            error = f"its maps are not those of {first.origin}; give it a table of its own"
            yield Outcome(outcome.origin, error=error)
        else:
            error = f"it gives {outcome.shape[0]} values, but the table has {first.shape[0]}; try --resize"
            yield Outcome(outcome.origin, error=error)


def _as_array(outcomes: Iterable[Outcome], opened: Callable[[], BinaryIO]) -> Iterator[Outcome]:
    """(N, K). An input that fails gets a row of NaN, so that the rows stay in step with the inputs."""
    from tempfile import SpooledTemporaryFile

    columns, written = 0, []
    with SpooledTemporaryFile(16 << 20) as rows:  # the header needs their number
        for outcome in outcomes:
            written.append(outcome.values is not None)
            if outcome.values is not None:
                columns = len(outcome.values)
                rows.write(outcome.values.tobytes())
            yield outcome
        if columns:
            rows.seek(0)
            blocks = (
                np.frombuffer(rows.read(4 * columns), np.float32) if there else np.full(columns, np.nan)
                for there in written
            )
            write_npy(opened(), (len(written), columns), blocks)
