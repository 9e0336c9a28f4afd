"""Open a trained model, by its content."""

from convtool.banks.tensor_files import kind_of
from convtool.errors import ConvtoolError, about, needing_extra, parsing
from convtool.models.graphs.model import GraphModel


def read_model(path: str) -> GraphModel:
    with about(path):
        kind = kind_of(path)
        if kind in ("keras", "h5"):
            with needing_extra("models"):
                from convtool.models.keras.files import read_archive, read_h5
            with parsing("Keras"):
                return read_archive(path) if kind == "keras" else read_h5(path)
        if kind != "other":
            raise ConvtoolError(
                "it holds weights but no layers; describe them with --net, and pass it to --weights"
            )
        with parsing("ONNX"):
            return GraphModel(path)
