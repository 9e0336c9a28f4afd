"""Where results go, in which format, and under which names."""

import os
import re
from typing import NamedTuple

from convtool import terms
from convtool.batch.inputs import STANDARD_STREAM, Input
from convtool.errors import ConvtoolError
from convtool.files.atomic import is_device_or_pipe, resolve_path
from convtool.files.formats import output_format_of
from convtool.terms import FORMAT_OF, is_ome_name

FIELD = re.compile(r"\{(stem|parent|ext|frame)\}")
ANY_FIELD = re.compile(r"\{\w+([:!][^{}/]*)?\}")
OME = ".ome"
FRAME = "\0"  # This holds the place of a frame's number in a path, since no real path can contain it.


class Formats(NamedTuple):
    """The formats that one kind of output may take."""

    allowed: tuple[str, ...]
    refusal: str
    """The error for any other format, whose name takes the place of `{}`."""
    follow_content: bool = False
    """Whether each output is by default in the format that its input's content has."""

    def check(self, name: str) -> None:
        """Raise an error unless this format is allowed."""
        if name not in self.allowed:
            raise ConvtoolError(self.refusal.format(name))


FOR_MAPS = Formats(
    tuple(name for name in terms.FORMATS if name not in ("svg", "pdf")),
    "{} is for figures; add --figure, or write .png",
)
FOR_FIGURES = Formats(terms.FIGURE_FORMATS, "a figure is written as .png, .jpg, .webp, .svg or .pdf, not {}")
FOR_PICTURES = Formats(
    terms.PICTURE_FORMATS,
    "a picture is written as .png, .jpg, .webp, .tif or .npy, not {}",
    follow_content=True,
)


class Destination(NamedTuple):
    """What `-o` and `--format` stand for."""

    path: str
    """A file, a folder, a template, or `-`. The current folder is the empty path."""
    is_folder: bool
    suffix: str
    """In a folder, outputs are named `{stem}_{suffix}`, and the run's table `{suffix}.csv`."""
    formats: Formats
    format: str
    is_format_chosen: bool
    """Whether the user named the format, by an extension or by `--format`."""
    is_array_table: bool = False
    """Whether the flat results of many inputs are the rows of one `.npy`."""

    @property
    def is_template(self) -> bool:
        """Whether the path has fields that each input fills in."""
        return FIELD.search(self.path) is not None

    @property
    def follows_input(self) -> bool:
        """Whether each output is in its input's format."""
        return self.path.endswith("{ext}") or (self.formats.follow_content and not self.is_format_chosen)

    @property
    def is_table(self) -> bool:
        """Whether all the results go into one table."""
        return self.is_array_table or (self.format == "csv" and not self.is_template)

    @property
    def is_stream(self) -> bool:
        """Whether the output is standard output, a pipe or a device."""
        return not self.is_folder and (self.path == STANDARD_STREAM or is_device_or_pipe(self.path))

    @property
    def table_path(self) -> str:
        """Where the run's table goes. Without `-o`, that is standard output."""
        if not self.is_folder:
            return self.path
        return os.path.join(self.path, f"{self.suffix}.csv") if self.path else STANDARD_STREAM

    def root_and_extension(self, source: Input) -> tuple[str, str]:
        """Name an input's output in two parts. The suffixes for frames, stages and maps go between them."""
        # In the name of an OME-TIFF, `.ome` is part of the extension, and must stay at the end.
        is_ome_input = is_ome_name(source.file.path)
        if self.is_folder or self.path.endswith("{ext}"):
            root = self.path.removesuffix("{ext}")
            extension = self._extension_for(source)
            if is_ome_input and FORMAT_OF.get(extension.lower()) == "tif":
                extension = source.stem[-len(OME) :] + extension
        else:
            root, extension = _split_extension(self.path)
        stem = source.stem[: -len(OME)] if is_ome_input and is_ome_name(extension) else source.stem

        if not self.is_folder:
            return _fill_template(root, source, stem), extension
        if self.is_template:
            folder = _fill_template(self.path, source, stem)
        else:
            folder = os.path.join(self.path, source.subfolder)
        return os.path.join(folder, f"{stem}_{self.suffix}"), extension

    def _extension_for(self, source: Input) -> str:
        if not self.follows_input:
            return f".{self.format}"
        if not self.formats.follow_content:
            return source.extension
        name = self.format_for(source)
        return source.extension if FORMAT_OF.get(source.extension.lower()) == name else f".{name}"

    def format_for(self, source: Input) -> str:
        """Return the format of an input's outputs, or raise an error if `{ext}` gives none that fits."""
        if not self.follows_input:
            return self.format
        if self.formats.follow_content:
            return self.format if self.is_format_chosen or source.error else output_format_of(source.file)
        name = FORMAT_OF.get(source.extension.lower())
        if name is None or (self.is_format_chosen and name != self.format):
            expected = self.format if self.is_format_chosen else "a format that convtool writes"
            raise ConvtoolError(f"its extension is not {expected}; end -o in .{self.format}, not in {{ext}}")
        self.formats.check(name)
        return name


def choose_destination(
    output: str | None,
    named_format: str | None,
    suffix: str,
    formats: Formats,
    is_flat: bool = False,
    may_have_several_inputs: bool = False,
) -> Destination:
    """Check `-o` and `--format`. `is_flat` says that each input gives one flat vector."""
    if output == "":
        raise ConvtoolError("the output's name is empty")
    path = output or ""
    _check_fields(path)
    is_folder = _names_folder(path)
    if is_folder and os.path.exists(path.rstrip("/")) and not os.path.isdir(path):
        raise ConvtoolError(f"{path.rstrip('/')} is a file, not a folder")

    by_extension = None if is_folder else FORMAT_OF.get(os.path.splitext(path)[1].lower())
    if named_format and by_extension and named_format != by_extension:
        raise ConvtoolError(f"--format {named_format} does not match {path}; drop one or the other")
    chosen = named_format or by_extension
    default = "csv" if is_flat and "csv" in formats.allowed else "png"
    destination = Destination(path, is_folder, suffix, formats, chosen or default, bool(chosen))
    if not (chosen or is_folder or destination.is_stream or path.endswith("{ext}")):
        raise ConvtoolError(
            f"cannot tell a format from {path}; end it in .png, .jpg, .npy or the like, or in / for a folder"
        )
    formats.check(destination.format)
    is_one_array = chosen == "npy" and not (is_folder or destination.is_template)
    return destination._replace(is_array_table=is_flat and may_have_several_inputs and is_one_array)


def _names_folder(path: str) -> bool:
    if path == STANDARD_STREAM:
        return False
    return not path or path.endswith(("/", os.sep)) or os.path.isdir(resolve_path(path))


def _check_fields(path: str) -> None:
    """Refuse what looks like a field but is none, unless it is part of the name of a folder that exists."""
    for field in ANY_FIELD.finditer(path):
        rest_of_name = path[field.end() :].partition("/")[0]
        is_in_folder_name = os.path.isdir(path[: field.end()] + rest_of_name)
        if not (FIELD.fullmatch(field[0]) or is_in_folder_name):
            raise ConvtoolError(
                f"unknown field {field[0]} in -o; use {{stem}}, {{parent}}, {{ext}} or {{frame}}"
            )


def _split_extension(path: str) -> tuple[str, str]:
    """Split off the extension, with any `.ome`, if it is that of a format that convtool writes."""
    root, extension = os.path.splitext(path)
    if extension.lower() not in FORMAT_OF:
        return path, ""
    if is_ome_name(path):
        return root[: -len(OME)], root[-len(OME) :] + extension
    return root, extension


def _fill_template(template: str, source: Input, stem: str) -> str:
    """Fill in the fields in one pass, so that braces in an input's name stay as they are."""
    fields = {"stem": stem, "ext": source.extension, "frame": FRAME}
    if "{parent}" in template:
        # A file in the root folder has none, and an empty field would make a relative path absolute.
        fields["parent"] = os.path.basename(os.path.dirname(os.path.abspath(source.file.path))) or "_"
    return FIELD.sub(lambda field: fields[field[1]], template)
