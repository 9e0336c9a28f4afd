"""Which feature maps `--maps` keeps. A flat vector has no maps to choose from, and is always kept whole."""

from collections.abc import Sequence

import numpy as np

from convtool.engine.result import Result
from convtool.layers.channels import Take
from convtool.terms import MapChoice, Shape, Strongest, as_maps


def chosen(result: Result, choice: MapChoice | None) -> Result:
    """Return a result of only the chosen maps, in the order of the choice."""
    if choice is None or len(result.shape) == 1:
        return result
    if isinstance(choice, Strongest):
        return result.then([Take(_strongest_indices(result, choice.top))])
    return result.then([Take(choice)])


def _strongest_indices(result: Result, count: int) -> tuple[int, ...]:
    """Return the indices of the maps with the largest means, largest first."""
    means = np.nan_to_num(result.statistics().mean[0], nan=-np.inf)
    return tuple(int(index) for index in np.argsort(-means, kind="stable")[:count])


def file_numbers(shape: Shape, choice: MapChoice | None) -> Sequence[int]:
    """Return the number in the name of each file, when the chosen maps are split into files.

    Names are settled before anything is computed, so the strongest maps are numbered by their rank.
    """
    all_indices = range(as_maps(shape)[0])
    if choice is None or len(shape) == 1:
        return all_indices
    if isinstance(choice, Strongest):
        return all_indices[: choice.top]
    Take(choice).output_shape(shape)  # This refuses an index that is out of range.
    return choice
