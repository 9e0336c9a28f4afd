"""The product that shows where in a picture a model saw a class."""

from collections.abc import Iterator, Sequence

from convtool.batch.feature_maps import FeatureMaps
from convtool.channels import Form
from convtool.engine.maps import STRIP_BYTES, Maps
from convtool.engine.result import Result
from convtool.network.heatmap import HeatmapRequest, check_heatmap, heatmaps, note_if_empty
from convtool.network.model import Model


class HeatMap(FeatureMaps):
    """One map for each picture, which is written in place of the model's output."""

    def __init__(self, model: Model, request: HeatmapRequest) -> None:
        super().__init__(model)
        self.request = request

    @property
    def recipe(self) -> str:
        return f"{self.model.recipe} {self.request.recipe}"

    @property
    def depends_on_volume(self) -> bool:
        return False

    def check(self, form: Form) -> None:
        check_heatmap(self.model, form, self.request)

    def working_bytes(self, form: Form) -> int:
        # At this size no picture joins a batch, whose maps would all bear the name of the first one's class.
        return max(self.model.largest_stage_bytes(form), STRIP_BYTES)

    def results(self, source: Maps, names: Sequence[str]) -> Iterator[Result]:
        return iter([heatmaps(self.model, source, self.request)])

    def note_on_result(self, result: Result) -> str | None:
        return note_if_empty(result)

    def stage_over_input(self, result: Result) -> Result:
        return result
