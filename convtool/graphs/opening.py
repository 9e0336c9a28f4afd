"""Open a trained model: a file by its content, a folder, or a name on the hub."""

import os

from convtool.banks.foreign_files import refuse_by_extension, refuse_stand_in
from convtool.banks.tensor_files import kind_of
from convtool.errors import ConvtoolError, about, needing_extra, parsing
from convtool.graphs.hub import cache
from convtool.graphs.model import GraphModel
from convtool.terms import Pair


def read_model(path: str, size: Pair | None = None, notify: cache.Notify = lambda text: None) -> GraphModel:
    """Open a model. A hub model is converted for `size` if that is given, and `notify` hears of the wait."""
    with about(path):
        if path.startswith(cache.PREFIX):
            return _read_file(cache.export_of_name(path, size, notify))
        if os.path.isdir(path):
            for file in cache.files_of(path):
                with about(file.name):
                    refuse_stand_in(str(file))
            model = _read_file(cache.export_of_folder(path, size, notify))
            model.files += map(str, cache.files_of(path))
            return model
        return _read_file(path)


def _read_file(path: str) -> GraphModel:
    kind = kind_of(path)
    if kind in ("keras", "h5"):
        with needing_extra("models"):
            from convtool.graphs.keras.files import read_archive, read_h5
        with parsing("Keras"):
            return read_archive(path) if kind == "keras" else read_h5(path)
    if kind != "other":
        raise ConvtoolError(
            "it holds weights but no layers; describe them with --net, and pass it to --weights"
        )
    refuse_by_extension(path)
    with parsing("ONNX"):
        return GraphModel(path)
