"""Pair each image with its mask, and read the two together."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from convtool.batch.inputs import Input
from convtool.errors import ConvtoolError, about, describe, unknown
from convtool.files.array_reading import ArrayReading
from convtool.files.formats import InputFile, open_decoder
from convtool.files.loading import count_frames, stored_form
from convtool.files.picture import Picture
from convtool.terms import dimensions
from convtool.training.datasets import Frame, ImageReader, find_images
from convtool.training.mask_decoding import POLYGON_EXTENSIONS, decode_mask, refuse_polygons
from convtool.training.masks import Mask, MaskOptions

TEMPLATE_FIELD = re.compile(r"\{(\w+)\}")
FIELD_NAMES = ("stem", "parent", "ext", "frame")
MASK_ARRAYS = ArrayReading(channels=1, integer_scale=1)  # An array of labels is read as it is stored.
NOT_A_FILE = 0  # This is the identity of an input that is no regular file.


class MaskedImage(NamedTuple):
    """One frame of an image, with its mask."""

    name: str
    picture: Picture
    mask_path: str
    mask: Mask


class MaskedImages:
    """The images that the command names, each with the mask that `--masks` gives it."""

    def __init__(self, names: Sequence[str], masks: str, recursive: bool, reading: ImageReader) -> None:
        """Find the files, and check how they pair up. `masks` is a file, a folder or a template."""
        if unknown_fields := set(TEMPLATE_FIELD.findall(masks)) - set(FIELD_NAMES):
            raise unknown("field in --masks", min(unknown_fields), FIELD_NAMES)
        if "{" not in masks and not os.path.exists(masks):
            raise ConvtoolError(f"{masks}: no such mask")
        self.reading = reading
        self.mask_location = masks
        self._folder = _MaskFolder(masks) if os.path.isdir(masks) else None
        self._has_file_per_frame = "{frame}" in masks

        sources = find_images(names, recursive)
        pairs = [(source, self._existing_masks(source)) for source in sources]
        mask_paths = {path for _, paths in pairs for path in paths}
        mask_files = find_images(sorted(mask_paths), recursive=False)
        self.inputs = [*sources, *mask_files]
        """Every file that will be read, so that no output replaces one."""

        # Masks may lie among the images, and are then no images themselves.
        mask_identities = {mask.identity for mask in mask_files} - {NOT_A_FILE}
        pairs = [(source, paths) for source, paths in pairs if source.identity not in mask_identities]
        self._images = [source for source, _ in pairs]
        if len(self._images) > 1 and os.path.isfile(masks):
            raise ConvtoolError(
                f"there are {len(self._images)} images and one mask; give --masks a folder, "
                "or a template such as 'masks/{stem}.png'"
            )
        # A template such as '{parent}/mask.png' asks for one mask for all the images of a folder.
        is_shared_on_purpose = "{parent}" in masks and "{stem}" not in masks
        if not is_shared_on_purpose:
            _refuse_shared_masks(pairs)

    def read(self, options: MaskOptions) -> Iterator[MaskedImage]:
        """Read each frame whose mask has any label."""
        palettes = _PaletteChecker()
        for source in self._images:
            # Any frame may lack a file of its own. An image that cannot be read is reported for that instead.
            if not self._has_file_per_frame and not source.error and not self._existing_masks(source):
                location = self._mask_path(source, 0) or self.mask_location
                self.reading.leave_out(source.file.path, f"it has no mask in {location}")
                continue
            for frame in self._readable_frames(source):
                path = self._mask_path(source, frame.number)
                if not path or not os.path.exists(path):
                    continue
                with about(path):
                    mask = self._read_mask(path, frame, options)
                    palettes.check(path, mask)
                if len(mask.labels):
                    yield MaskedImage(frame.name, frame.picture, path, mask)

    def nothing_marked(self) -> ConvtoolError:
        """Return the error for masks that give no pixel a class."""
        return ConvtoolError(f"{self.mask_location} marks no pixel of any image")

    def _mask_path(self, source: Input, frame_number: int) -> str | None:
        """Return the path where a frame's mask should be, or None if the folder of masks has none for it."""
        if self._folder is not None:
            return self._folder.mask_of(source)
        fields = {
            "stem": source.stem,
            "parent": os.path.basename(os.path.dirname(os.path.abspath(source.file.path))),
            "ext": source.extension,
            "frame": f"{frame_number:03}",
        }
        return TEMPLATE_FIELD.sub(lambda match: fields[match[1]], self.mask_location)

    def _existing_masks(self, source: Input) -> set[str]:
        """Find the masks of all the frames that will be read."""
        frame_numbers: Sequence[int] = [0]
        if self._has_file_per_frame:
            # An image that cannot be opened is named later, when it is left out.
            with suppress(ConvtoolError, OSError), self.reading.open(source) as decoder:
                frame_numbers = self.reading.frame_numbers(decoder)
        paths = (self._mask_path(source, number) for number in frame_numbers)
        return {path for path in paths if path and os.path.exists(path)}

    def _readable_frames(self, source: Input) -> Iterator[Frame]:
        try:
            yield from self.reading.frames(source)
        except (ConvtoolError, OSError) as error:
            self.reading.leave_out(source.file.path, describe(error))

    def _read_mask(self, path: str, image: Frame, options: MaskOptions) -> Mask:
        refuse_polygons(path)
        with open_decoder(InputFile(path), arrays=MASK_ARRAYS) as decoder:
            frame_count = count_frames(decoder)
            marks_chosen_frame = frame_count == 1 and isinstance(self.reading.frame, int)
            number = 0 if self._has_file_per_frame or marks_chosen_frame else image.number
            if number >= frame_count:
                raise ConvtoolError(
                    f"it has no frame for {image.name}; say which frame it marks with --frame"
                )
            mask_size = stored_form(decoder, number, self.reading.loading).shape[1:]
            image_size = image.picture.samples.shape[2:]
            if mask_size != image_size:
                raise ConvtoolError(
                    f"it is {dimensions(mask_size)}, but {image.name} is {dimensions(image_size)}"
                )
            return decode_mask(decoder, number, options)


class _MaskFolder:
    """A folder that holds `NAME_mask` or `NAME` for each image, in any format."""

    def __init__(self, folder: str) -> None:
        masks = find_images([folder], recursive=True)
        self._paths = {(mask.subfolder, mask.stem): mask.file.path for mask in masks}
        if masks:
            return
        # A folder without images may hold a labelling tool's outlines, which have a better error.
        for name in sorted(os.listdir(folder)):
            if name.lower().endswith(POLYGON_EXTENSIONS):
                path = os.path.join(folder, name)
                with about(path):
                    refuse_polygons(path)

    def mask_of(self, image: Input) -> str | None:
        """Look in the subfolder that mirrors the image's, and then at the top of the folder."""
        for subfolder in (image.subfolder, ""):
            for stem in (f"{image.stem}_mask", image.stem):
                if (subfolder, stem) in self._paths:
                    return self._paths[subfolder, stem]
        return None


class _PaletteChecker:
    """It catches masks whose palettes were renumbered, as programs do that drop the unused colours."""

    def __init__(self) -> None:
        self._first_use: dict[int, tuple[int, str]] = {}
        """For each colour, its index in the first mask that has it, and that mask's path."""

    def check(self, path: str, mask: Mask) -> None:
        palette = mask.palette or {}
        if len(set(palette.values())) < len(palette):
            return  # Colours that repeat say nothing of the labels.
        for index, colour in palette.items():
            first_index, first_path = self._first_use.setdefault(colour, (index, path))
            if first_index != index:
                raise ConvtoolError(
                    f"its palette index {index} has the colour of index {first_index} in {first_path}; "
                    "save the masks with one palette, or as RGB"
                )


def _refuse_shared_masks(pairs: Sequence[tuple[Input, set[str]]]) -> None:
    owners: dict[str, Input] = {}
    for source, mask_paths in pairs:
        for path in sorted(mask_paths):
            owner = owners.setdefault(path, source)
            if owner.identity != source.identity:
                raise ConvtoolError(
                    f"{path} would be the mask of both {owner.file.path} and {source.file.path}; mirror the "
                    "images' subfolders among the masks, or use a template like 'masks/{parent}/{stem}.png'"
                )
