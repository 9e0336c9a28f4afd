"""Images with masks: which mask is whose, and what it marks."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from convtool.arithmetic.windows import over_windows
from convtool.batch.inputs import Input, gather
from convtool.channels import Placement
from convtool.errors import ConvtoolError, about, describe, unknown
from convtool.files.formats import InputFile, open_decoder
from convtool.files.loading import count_frames, decode, stored_form
from convtool.files.picture import Picture
from convtool.terms import Shape, dimensions
from convtool.training.data import Reading
from convtool.training.samples import UNMARKED

COLOURED = 1 << 48  # added to a packed colour, which no plain value reaches
MOST_THIN_COLOURS = 8


class Marked(NamedTuple):
    """An image, and what its mask marks."""

    name: str
    picture: Picture
    codes: np.ndarray  # the mask's values, or its packed colours, in order
    places: np.ndarray  # (H, W): each pixel's place among the codes, from 1; or 0

    def labels(self, numbers: np.ndarray, placement: Placement, size: Shape) -> np.ndarray:
        """On maps that lie so on the image, given a number for each code. A thin stroke survives a stride."""
        (top, left), (down, across) = placement
        marked = np.nonzero(self.places)
        rows = np.floor((marked[0] + 0.5 - top) / down).astype(np.intp)
        columns = np.floor((marked[1] + 0.5 - left) / across).astype(np.intp)
        inside = (rows >= 0) & (rows < size[0]) & (columns >= 0) & (columns < size[1])
        labels = np.full(size, UNMARKED, np.int32)
        labels[rows[inside], columns[inside]] = numbers[self.places[marked][inside] - 1]
        return labels


def class_name(code: int) -> str:
    if code < COLOURED:
        return str(code)
    return "#" + "".join(f"{code >> shift & 0xFFFF:02x}" for shift in (0, 16, 32))


class Strokes:
    def __init__(self, names: Sequence[str], masks: str, recursive: bool, reading: Reading) -> None:
        self.reading, self.masks = reading, masks
        if unknown_fields := set(re.findall(r"\{(\w+)\}", masks)) - {"stem", "parent", "ext", "frame"}:
            raise unknown("field in --masks", min(unknown_fields), ["stem", "parent", "ext", "frame"])
        if "{" not in masks and not os.path.exists(masks):
            raise ConvtoolError(f"{masks}: no such mask")
        self.in_folder = list(gather([masks], True, io.BytesIO())) if os.path.isdir(masks) else None
        self.by_name = {(each.subfolder, each.stem): each.file.path for each in self.in_folder or ()}
        found = list(gather(names, recursive, io.BytesIO()))
        paths = {path for source in found if (path := self._mask_of(source, 0))}
        mask_files = list(gather(sorted(paths), False, io.BytesIO()))
        are_masks = {each.identity for each in mask_files} - {0}
        self.images = [source for source in found if source.identity not in are_masks]
        self.inputs = [*found, *mask_files]
        if len(self.images) > 1 and os.path.isfile(masks):
            raise ConvtoolError(
                f"there are {len(self.images)} images and one mask; give --masks a folder, "
                "or a template such as 'masks/{stem}.png'"
            )

    def _mask_of(self, source: Input, frame: int) -> str | None:
        parent = os.path.basename(os.path.dirname(os.path.abspath(source.file.path)))
        if self.in_folder is not None:
            places = (
                (folder, source.stem + end) for folder in (source.subfolder, "") for end in ("_mask", "")
            )
            return next((self.by_name[place] for place in places if place in self.by_name), None)
        fields = {"stem": source.stem, "parent": parent, "ext": source.extension, "frame": f"{frame:03}"}
        return re.sub(r"\{(\w+)\}", lambda match: fields[match[1]], self.masks)

    def marked(self) -> Iterator[Marked]:
        """Each frame that has any marks."""
        is_empty = True
        for source in self.images:
            by_frame, path = "{frame}" in self.masks, self._mask_of(source, 0)
            if not (by_frame or source.error or (path and os.path.exists(path))):
                self.reading.leave_out(source.file.path, f"it has no mask in {path or self.masks}")
                continue
            for name, frame, picture in self._frames(source):
                if (path := self._mask_of(source, frame)) and os.path.exists(path):
                    with about(path):
                        codes, places = self._marks(
                            path, 0 if by_frame else frame, name, picture.samples.shape[2:]
                        )
                    if len(codes):
                        is_empty = False
                        yield Marked(name, picture, codes, places)
        if is_empty:
            raise ConvtoolError(f"{self.masks} marks no pixel of any image")

    def _frames(self, source: Input) -> Iterator[tuple[str, int, Picture]]:
        try:
            yield from self.reading.frames(source)
        except (ConvtoolError, OSError) as error:
            self.reading.leave_out(source.file.path, describe(error))

    def _marks(self, path: str, frame: int, name: str, size: Shape) -> tuple[np.ndarray, np.ndarray]:
        with open_decoder(InputFile(path)) as decoder:
            frames = count_frames(decoder)
            if frames == 1 and isinstance(self.reading.frame, int):
                frame = 0
            if frame >= frames:
                raise ConvtoolError(f"it has no frame for {name}; say which frame it marks with --frame")
            shape = stored_form(decoder, frame, self.reading.loading).shape
            if shape[1:] != size:
                raise ConvtoolError(f"it is {dimensions(shape[1:])}, but {name} is {dimensions(size)}")
            return _marks_in(decode(decoder, frame))


def _marks_in(mask: Picture) -> tuple[np.ndarray, np.ndarray]:
    planes = mask.samples[0, : 1 if mask.channels.equal_planes else None]
    if len(planes) not in (1, 3):
        raise ConvtoolError(f"it has {len(planes)} channels; a mask has one, or is in colour")
    if mask.alpha is not None and mask.alpha.min() == 0:  # on a clear layer, black is a colour too
        marked = mask.alpha[0, 0] > mask.alpha.max() / 2
        marked &= planes.any(0) | (marked.mean() < 0.5)
    else:
        marked = (planes > 0).any(0)
    if mask.missing is not None:
        marked &= ~mask.missing[0].any(0)
    if mask.channels.nodata is not None:
        marked &= planes[0] != mask.channels.nodata
    codes, numbers = np.unique(_codes(planes[:, marked]), return_inverse=True)
    places = np.zeros(marked.shape, np.min_scalar_type(len(codes)))
    places[marked] = numbers + 1
    return _without_blends(codes, places) if len(codes) > MOST_THIN_COLOURS else (codes, places)


def _without_blends(codes: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A soft brush leaves many colours along a stroke's edge, and none of them fills a 3x3 block."""
    lowest, highest = (
        over_windows(pick, np.pad(places, 1), (3, 3), (1, 1)) for pick in (np.minimum, np.maximum)
    )
    is_solid = np.bincount(lowest[lowest == highest], minlength=len(codes) + 1)[1:] > 0
    if not is_solid.any() or (~is_solid).sum() <= MOST_THIN_COLOURS:
        return codes, places
    return codes[is_solid], np.r_[0, is_solid.cumsum() * is_solid].astype(places.dtype)[places]


def _codes(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f" and not ((values == np.trunc(values)) & (values < COLOURED)).all():
        raise ConvtoolError("its values are not whole numbers; mark the classes 1, 2 and so on")
    red, green, blue = np.broadcast_to(values.astype(np.int64), (3, values.shape[1]))
    packed = COLOURED | blue << 32 | green << 16 | red
    return np.asarray(np.where((red == green) & (green == blue), red, packed))
