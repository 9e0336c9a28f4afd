"""A Keras, ONNX or hub model, as a network that starts with its graph."""

from collections.abc import Sequence
from functools import cached_property

from convtool.banks.bank import Bank
from convtool.errors import ConvtoolError, about, parsing
from convtool.files.preparing import Loading
from convtool.graphs.model import GraphModel
from convtool.network.model import Model
from convtool.network.network import Network
from convtool.network.saved_input import read_exported_record, texts_in


class ImportedModel(Model):
    """A model whose stages all lie in its graph, unless `--then` adds more."""

    def __init__(self, graph: GraphModel, files: Sequence[str]) -> None:
        super().__init__(Network(output=graph.final_name(), graph=graph), files=[*files, *graph.files])
        self.graph = graph
        self.channels = graph.channels
        self.size = graph.size
        self.labels = graph.labels
        self._recorded_loading = None
        if graph.record is not None:
            with about(files[0]), parsing("model"):
                self._recorded_loading, self.labels, self.masks = read_exported_record(graph.record)
                self.options_in_graph = texts_in(graph.record, "options_in_graph")

    @cached_property
    def recipe(self) -> str:
        return f"model@{self.graph.fingerprint}"

    def adapt(self, loading: Loading) -> Loading:
        for option in self.options_in_graph:
            if loading._asdict().get(option):
                raise ConvtoolError(
                    f"the model was exported with --{option} inside it; leave that option out"
                )
        if self._recorded_loading is not None:
            return self._recorded_loading.overridden_by(loading)
        return self.graph.adapt(loading)

    def bank(self, name: str | None = None) -> Bank:
        """Return the kernels and biases of a convolution. By default it is the first."""
        return self.graph.bank(name)
