"""Where results go, in which format, and under which names."""

import os
from typing import NamedTuple

from convtool.batch.inputs import STANDARD_STREAM, Input
from convtool.errors import ConvtoolError
from convtool.files.atomic import is_special
from convtool.terms import FIGURE_FORMATS, FORMAT_OF

STEM = "{stem}"


class Destination(NamedTuple):
    command: str
    path: str
    is_folder: bool
    format: str
    chosen: bool  # the user named the format

    @property
    def is_table(self) -> bool:
        return self.format == "csv" and (self.is_folder or STEM not in self.path)

    @property
    def is_stream(self) -> bool:
        return not self.is_folder and (self.path == STANDARD_STREAM or is_special(self.path))

    @property
    def table_path(self) -> str:
        if not self.is_folder:
            return self.path
        return os.path.join(self.path, f"{self.command}.csv") if self.path else STANDARD_STREAM

    def root_and_extension(self, source: Input) -> tuple[str, str]:
        """Suffixes for frames, layers and maps go between the two."""
        if self.is_folder:
            return os.path.join(
                self.path, source.subfolder, f"{source.stem}_{self.command}"
            ), f".{self.format}"
        root, extension = os.path.splitext(self.path)
        if extension.lower() not in FORMAT_OF:
            root, extension = self.path, ""
        return root.replace(STEM, source.stem), extension


def choose_destination(
    command: str, output: str | None, named: str | None, flat: bool, figure: bool
) -> Destination:
    """From `-o` and `--format`."""
    if output == "":
        raise ConvtoolError("the output's name is empty")
    path = output or ""
    is_folder = path != STANDARD_STREAM and (not path or path.endswith(("/", os.sep)) or os.path.isdir(path))
    if is_folder and os.path.exists(path.rstrip("/")) and not os.path.isdir(path):
        raise ConvtoolError(f"{path.rstrip('/')} is a file, not a folder")
    by_extension = None if is_folder else FORMAT_OF.get(os.path.splitext(path)[1].lower())
    if named and by_extension and named != by_extension:
        raise ConvtoolError(f"--format {named} does not match {path}; drop one or the other")
    chosen = named or by_extension
    destination = Destination(
        command, path, is_folder, chosen or ("csv" if flat and not figure else "png"), bool(chosen)
    )
    if not (chosen or is_folder or destination.is_stream):
        raise ConvtoolError(
            f"cannot tell a format from {path}; end it in .png, .npy, .tif or .csv, or in / for a folder"
        )
    if figure and destination.format not in FIGURE_FORMATS:
        raise ConvtoolError(f"a figure is written as .png, .svg or .pdf, not {destination.format}")
    if not figure and destination.format in ("svg", "pdf"):
        raise ConvtoolError(f"{destination.format} is for figures; add --figure, or write .png")
    if destination.format == "csv" and not flat:
        raise ConvtoolError(
            "CSV is for flat results, and these are maps; write .npy, or end a --net with `flatten`"
        )
    return destination
