"""Images with masks: which mask belongs to which image."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from convtool.batch.inputs import Input, gather
from convtool.errors import ConvtoolError, about, describe, unknown
from convtool.files.array_reading import ArrayReading
from convtool.files.formats import InputFile, open_decoder
from convtool.files.loading import count_frames, stored_form
from convtool.files.picture import Picture
from convtool.terms import Shape, dimensions
from convtool.training.data import Reading
from convtool.training.masks import POLYGON_EXTENSIONS, Mask, MaskStyle, read_mask, refuse_polygons

FIELD, FIELDS = re.compile(r"\{(\w+)\}"), ("stem", "parent", "ext", "frame")


class MaskedImage(NamedTuple):
    name: str
    picture: Picture
    mask_path: str
    mask: Mask


class MaskedImages:
    """The images that the command names, each with the mask that `--masks` gives it."""

    def __init__(self, names: Sequence[str], masks: str, recursive: bool, reading: Reading) -> None:
        self.reading, self.masks = reading, masks
        if unknown_fields := set(FIELD.findall(masks)) - set(FIELDS):
            raise unknown("field in --masks", min(unknown_fields), FIELDS)
        if "{" not in masks and not os.path.exists(masks):
            raise ConvtoolError(f"{masks}: no such mask")
        self.in_folder = _by_name(masks) if os.path.isdir(masks) else None
        found = list(gather(names, recursive, io.BytesIO()))
        paths = [self._masks_of(source) for source in found]
        mask_files = list(gather(sorted(set().union(*paths)), False, io.BytesIO()))
        are_masks = {each.identity for each in mask_files} - {0}
        pairs = [pair for pair in zip(found, paths, strict=True) if pair[0].identity not in are_masks]
        self.images = [source for source, _ in pairs]
        self.inputs = [*found, *mask_files]
        """Every file that will be read, so that no output replaces one."""
        if len(self.images) > 1 and os.path.isfile(masks):
            raise ConvtoolError(
                f"there are {len(self.images)} images and one mask; give --masks a folder, "
                "or a template such as 'masks/{stem}.png'"
            )
        # A template such as '{parent}/mask.png' asks for one mask for all the images of a folder.
        if "{parent}" not in masks or "{stem}" in masks:
            _refuse_shared_masks(pairs)

    def _mask_of(self, source: Input, frame: int) -> str | None:
        if self.in_folder is not None:
            places = (
                (folder, source.stem + end) for folder in (source.subfolder, "") for end in ("_mask", "")
            )
            return next((self.in_folder[place] for place in places if place in self.in_folder), None)
        parent = os.path.basename(os.path.dirname(os.path.abspath(source.file.path)))
        fields = {"stem": source.stem, "parent": parent, "ext": source.extension, "frame": f"{frame:03}"}
        return FIELD.sub(lambda match: fields[match[1]], self.masks)

    def _masks_of(self, source: Input) -> set[str]:
        """Find the masks of all the frames that will be read."""
        frames: Sequence[int] = [0]
        if "{frame}" in self.masks:
            # An image that cannot be opened is named later, when it is left out.
            with suppress(ConvtoolError, OSError), self.reading.open(source) as decoder:
                frames = self.reading.frame_numbers(decoder)
        paths = (self._mask_of(source, frame) for frame in frames)
        return {path for path in paths if path and os.path.exists(path)}

    def read(self, style: MaskStyle) -> Iterator[MaskedImage]:
        """Read each frame whose mask has any label."""
        by_frame = "{frame}" in self.masks
        palettes = _Palettes()
        for source in self.images:
            path = self._mask_of(source, 0)
            if not (by_frame or source.error or (path and os.path.exists(path))):
                self.reading.leave_out(source.file.path, f"it has no mask in {path or self.masks}")
                continue
            for name, frame, picture in self._frames(source):
                if (path := self._mask_of(source, frame)) and os.path.exists(path):
                    with about(path):
                        size = picture.samples.shape[2:]
                        mask = self._read_mask(path, 0 if by_frame else frame, name, size, style)
                        palettes.check(path, mask)
                    if len(mask.labels):
                        yield MaskedImage(name, picture, path, mask)

    def nothing_marked(self) -> ConvtoolError:
        return ConvtoolError(f"{self.masks} marks no pixel of any image")

    def _frames(self, source: Input) -> Iterator[tuple[str, int, Picture]]:
        try:
            yield from self.reading.frames(source)
        except (ConvtoolError, OSError) as error:
            self.reading.leave_out(source.file.path, describe(error))

    def _read_mask(self, path: str, frame: int, name: str, size: Shape, style: MaskStyle) -> Mask:
        refuse_polygons(path)
        with open_decoder(InputFile(path), arrays=ArrayReading(channels=1, integer_scale=1)) as decoder:
            frames = count_frames(decoder)
            if frames == 1 and isinstance(self.reading.frame, int):
                frame = 0
            if frame >= frames:
                raise ConvtoolError(f"it has no frame for {name}; say which frame it marks with --frame")
            shape = stored_form(decoder, frame, self.reading.loading).shape
            if shape[1:] != size:
                raise ConvtoolError(f"it is {dimensions(shape[1:])}, but {name} is {dimensions(size)}")
            return read_mask(decoder, frame, style)


class _Palettes:
    """Catches masks whose palettes were renumbered, as programs do that drop the unused colours."""

    def __init__(self) -> None:
        self.first_use: dict[int, tuple[int, str]] = {}

    def check(self, path: str, mask: Mask) -> None:
        palette = mask.palette or {}
        if len(set(palette.values())) < len(palette):
            return  # Colours that repeat say nothing of the labels.
        for index, colour in palette.items():
            first_index, first_path = self.first_use.setdefault(colour, (index, path))
            if first_index != index:
                raise ConvtoolError(
                    f"its palette index {index} has the colour of index {first_index} in {first_path}; "
                    "save the masks with one palette, or as RGB"
                )


def _by_name(folder: str) -> dict[tuple[str, str], str]:
    """List a folder's masks by their subfolder and stem."""
    masks = {(each.subfolder, each.stem): each.file.path for each in gather([folder], True, io.BytesIO())}
    if not masks:
        for name in sorted(os.listdir(folder)):
            if name.lower().endswith(POLYGON_EXTENSIONS):
                with about(path := os.path.join(folder, name)):
                    refuse_polygons(path)
    return masks


def _refuse_shared_masks(pairs: Sequence[tuple[Input, set[str]]]) -> None:
    owners: dict[str, Input] = {}
    for source, paths in pairs:
        for path in sorted(paths):
            if (owner := owners.setdefault(path, source)).identity != source.identity:
                raise ConvtoolError(
                    f"{path} would be the mask of both {owner.file.path} and {source.file.path}; mirror the "
                    "images' subfolders among the masks, or use a template like 'masks/{parent}/{stem}.png'"
                )
