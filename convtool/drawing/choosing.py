"""What `--maps` keeps."""

from collections.abc import Sequence

import numpy as np

from convtool.engine.result import Result
from convtool.layers.channels import Take
from convtool.terms import MapChoice, Shape, Strongest, as_maps


def numbers_in(result: Result, choice: MapChoice | None) -> Sequence[int]:
    """Of the chosen maps, in their new order."""
    if not isinstance(choice, Strongest) or len(result.shape) == 1:
        return file_numbers(result.shape, choice)
    means = np.nan_to_num(result.statistics().mean[0], nan=-np.inf)
    return [int(at) for at in np.argsort(-means, kind="stable")[: choice.top]]


def file_numbers(shape: Shape, choice: MapChoice | None) -> Sequence[int]:
    """From the shape alone, as the names of split files must be. The strongest go by their rank."""
    everything = range(as_maps(shape)[0])
    if choice is None or len(shape) == 1:
        return everything
    if isinstance(choice, Strongest):
        return everything[: choice.top]
    Take(choice).output_shape(shape)
    return choice


def chosen(result: Result, choice: MapChoice | None) -> Result:
    if choice is None or len(result.shape) == 1:
        return result
    return result.then([Take(tuple(numbers_in(result, choice)))])
