"""The files beside an ONNX file that hold its weights."""

import os
from collections.abc import Iterable

from convtool.banks.foreign_files import refuse_stand_in
from convtool.errors import ConvtoolError, about


def find_data_files(model_path: str, names: Iterable[str]) -> dict[str, str]:
    """Return the real path of each data file that a model names, and refuse any outside its folder."""
    folder = os.path.dirname(model_path)
    paths = {}
    for name in sorted(names):
        real_path = os.path.realpath(os.path.join(folder, name))
        if _leaves_folder(name) or not _lies_with_model(real_path, model_path):
            raise ConvtoolError(f"it asks for {name!r}, which is outside the model's folder")
        if not os.path.isfile(real_path):
            raise ConvtoolError(f"its weights are in {name!r}, which is not beside it")
        with about(name):
            refuse_stand_in(real_path)
        paths[name] = real_path
    return paths


def _leaves_folder(name: str) -> bool:
    return os.path.isabs(name) or os.path.normpath(name).startswith(os.pardir + os.sep)


def _lies_with_model(real_path: str, model_path: str) -> bool:
    real_folder = os.path.realpath(os.path.dirname(model_path))
    if real_path.startswith(os.path.join(real_folder, "")):
        return True
    # In a Hugging Face cache, the model and its data are both links into one other folder.
    return os.path.dirname(real_path) == os.path.dirname(os.path.realpath(model_path))
