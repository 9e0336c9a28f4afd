"""What a run makes of each picture. Its kinds are `FeatureMaps`, `HeatMap` and `FilteredPicture`."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

from convtool.channels import Form
from convtool.engine.workers import Workers
from convtool.files.picture import Decoder, Picture
from convtool.files.preparing import Loading
from convtool.network.model import Model

if TYPE_CHECKING:
    from convtool.batch.outcome import Outcome
    from convtool.batch.recipe import Job, Origin, Recipe
    from convtool.batch.stacks import InputStacks
    from convtool.batch.writing import OutputFiles

Slices = Callable[[], Iterator[Picture]]
"""Each call decodes the slices of one Z volume in turn."""


class Product:
    """Threads share a product, and workers get it by pickle, so it holds no file and is never changed."""

    reads_as_picture = False
    """Whether an input is read with its calibration, and one of convtool's grids as a plain picture."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @property
    def recipe(self) -> str:
        """Text that tells this product from any other of its kind. Grids record it."""
        return self.model.recipe

    @property
    def stamp_fields(self) -> tuple[bool, bool]:
        """Whether outputs are filtered pictures, and whether they keep metadata. Stamps cover both."""
        return False, False

    @property
    def depends_on_volume(self) -> bool:
        """Whether the slices of a Z volume share a threshold's level, which `fitted_to` then measures."""
        return bool(self.model.volume_nodes)

    def check(self, form: Form) -> None:
        """Raise an error unless the product can be made of such an input."""
        self.model.network_for(form)

    def working_bytes(self, form: Form) -> int:
        """Estimate the memory that the work on such an input needs, beside the decoded picture."""
        return self.model.largest_stage_bytes(form)

    def note_on_input(self, decoder: Decoder, job: "Job", frame: int) -> str | None:
        """Return a line for the user, if the output of this frame leaves out some of the input."""
        return None

    def fitted_to(self, slices: Slices, loading: Loading, workers: Workers) -> Self:
        """Return the product with the threshold levels of one Z volume."""
        raise NotImplementedError

    def write_frame(self, files: "OutputFiles", picture: Picture, workers: Workers) -> "Outcome":
        """Compute the outputs of one frame, and write them in any format but TIFF."""
        raise NotImplementedError

    def write_stacks(self, files: "OutputFiles", stacks: "InputStacks") -> "Outcome":
        """Compute the outputs of one or more frames, and write them as the pages of a TIFF."""
        raise NotImplementedError

    def table_outcomes(
        self, recipe: "Recipe", origins: "Sequence[Origin]", batch: Picture, workers: Workers
    ) -> "list[Outcome]":
        """Compute each picture's share of the run's table. A product that has no table leaves this out."""
        raise NotImplementedError
