"""Open a trained model, by its content."""

from convtool.banks.supplied import file_fingerprint
from convtool.banks.tensor_files import kind_of
from convtool.errors import ConvtoolError, about, needing_extra, parsing
from convtool.models.model import Model


def read_model(path: str) -> Model:
    model: Model
    with about(path):
        kind = kind_of(path)
        if kind in ("keras", "h5"):
            with needing_extra("models"):
                from convtool.models.keras_files import read_keras
            with parsing("Keras"):
                model = read_keras(path, zipped=kind == "keras")
        elif kind == "other":
            with needing_extra("models"):
                from convtool.models.onnx_model import OnnxModel
            with parsing("ONNX"):
                model = OnnxModel(path)
        else:
            raise ConvtoolError(
                "it holds weights but no layers; describe them with --net, and pass it to --weights"
            )
        model.recipe = f"model@{file_fingerprint(path)}"
    return model
