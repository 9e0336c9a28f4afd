"""Where results go, in which format, and under which names."""

import os
import re
from typing import NamedTuple

from convtool.batch.inputs import STANDARD_STREAM, Input
from convtool.errors import ConvtoolError
from convtool.files.atomic import is_device_or_pipe, resolve_path
from convtool.files.formats import output_format_of
from convtool.terms import FIGURE_FORMATS, FORMAT_OF, PICTURE_FORMATS, is_ome_name

FIELD = re.compile(r"\{(stem|parent|ext|frame)\}")
ANY_FIELD = re.compile(r"\{\w+([:!][^{}/]*)?\}")
OME = ".ome"
FRAME = "\0"  # holds the place of a frame's number in a name, where no name can have it


class Destination(NamedTuple):
    command: str
    path: str
    is_folder: bool
    format: str
    chosen: bool  # the user named the format
    figure: bool = False
    is_array_table: bool = False  # many flat results in one .npy

    @property
    def is_template(self) -> bool:
        return FIELD.search(self.path) is not None

    @property
    def follows_input(self) -> bool:
        """Each output is in its input's format."""
        return self.path.endswith("{ext}") or (self.command == "apply" and not self.chosen)

    @property
    def is_table(self) -> bool:
        return self.is_array_table or (self.format == "csv" and not self.is_template)

    @property
    def is_stream(self) -> bool:
        return not self.is_folder and (self.path == STANDARD_STREAM or is_device_or_pipe(self.path))

    @property
    def table_path(self) -> str:
        if not self.is_folder:
            return self.path
        return os.path.join(self.path, f"{self.command}.csv") if self.path else STANDARD_STREAM

    def root_and_extension(self, source: Input) -> tuple[str, str]:
        """Suffixes for frames, layers and maps go between the two."""
        if self.is_folder or self.path.endswith("{ext}"):
            root, extension = self.path.removesuffix("{ext}"), self._extension(source)
            if is_ome_name(source.file.path) and FORMAT_OF.get(extension.lower()) == "tif":
                extension = source.stem[-len(OME) :] + extension
        else:
            root, extension = os.path.splitext(self.path)
            if extension.lower() not in FORMAT_OF:
                root, extension = self.path, ""
            elif is_ome_name(self.path):
                root, extension = root[: -len(OME)], root[-len(OME) :] + extension
        # In the name of an OME-TIFF, `.ome` is part of the extension, and must stay at the end.
        is_moved = is_ome_name(extension) and is_ome_name(source.file.path)
        stem = source.stem[: -len(OME)] if is_moved else source.stem
        if not self.is_folder:
            return _filled(root, source, stem), extension
        folder = (
            _filled(self.path, source, stem)
            if self.is_template
            else os.path.join(self.path, source.subfolder)
        )
        return os.path.join(folder, f"{stem}_{self.command}"), extension

    def _extension(self, source: Input) -> str:
        if not self.follows_input:
            return f".{self.format}"
        if self.command != "apply":
            return source.extension
        kind = self.format_for(source)
        return source.extension if FORMAT_OF.get(source.extension.lower()) == kind else f".{kind}"

    def format_for(self, source: Input) -> str:
        if not self.follows_input:
            return self.format
        if self.command == "apply":
            return self.format if self.chosen or source.error else output_format_of(source.file)
        kind = FORMAT_OF.get(source.extension.lower())
        if kind is None or (self.chosen and kind != self.format):
            wanted = self.format if self.chosen else "a format that convtool writes"
            raise ConvtoolError(f"its extension is not {wanted}; end -o in .{self.format}, not in {{ext}}")
        self.check_format(kind)
        return kind

    def check_format(self, kind: str) -> None:
        if self.command == "apply" and kind not in PICTURE_FORMATS:
            raise ConvtoolError(f"a picture is written as .png, .jpg, .webp, .tif or .npy, not {kind}")
        if self.figure and kind not in FIGURE_FORMATS:
            raise ConvtoolError(f"a figure is written as .png, .jpg, .webp, .svg or .pdf, not {kind}")
        if not self.figure and kind in ("svg", "pdf"):
            raise ConvtoolError(f"{kind} is for figures; add --figure, or write .png")


def _filled(template: str, source: Input, stem: str) -> str:
    """In one pass, so that braces in an input's name stay as they are."""
    fields = {"stem": stem, "ext": source.extension, "frame": FRAME}
    if "{parent}" in template:
        # A file in the root folder has none, and an empty field would make a relative path absolute.
        fields["parent"] = os.path.basename(os.path.dirname(os.path.abspath(source.file.path))) or "_"
    return FIELD.sub(lambda field: fields[field[1]], template)


def _check_fields(path: str) -> None:
    for field in ANY_FIELD.finditer(path):
        names_a_folder = os.path.isdir(path[: field.end()] + path[field.end() :].partition("/")[0])
        if not (FIELD.fullmatch(field[0]) or names_a_folder):
            raise ConvtoolError(
                f"unknown field {field[0]} in -o; use {{stem}}, {{parent}}, {{ext}} or {{frame}}"
            )


def choose_destination(
    command: str, output: str | None, named: str | None, flat: bool, figure: bool, several: bool = False
) -> Destination:
    """From `-o` and `--format`. `several` says that more than one input may come."""
    if output == "":
        raise ConvtoolError("the output's name is empty")
    path = output or ""
    _check_fields(path)
    is_folder = path != STANDARD_STREAM and (
        not path or path.endswith(("/", os.sep)) or os.path.isdir(resolve_path(path))
    )
    if is_folder and os.path.exists(path.rstrip("/")) and not os.path.isdir(path):
        raise ConvtoolError(f"{path.rstrip('/')} is a file, not a folder")
    by_extension = None if is_folder else FORMAT_OF.get(os.path.splitext(path)[1].lower())
    if named and by_extension and named != by_extension:
        raise ConvtoolError(f"--format {named} does not match {path}; drop one or the other")
    chosen = named or by_extension
    default = "csv" if flat and not figure else "png"
    destination = Destination(command, path, is_folder, chosen or default, bool(chosen), figure)
    if not (chosen or is_folder or destination.is_stream or path.endswith("{ext}")):
        raise ConvtoolError(
            f"cannot tell a format from {path}; end it in .png, .jpg, .npy or the like, or in / for a folder"
        )
    destination.check_format(destination.format)
    is_one_array = chosen == "npy" and not (is_folder or destination.is_template)
    return destination._replace(is_array_table=flat and several and is_one_array)
