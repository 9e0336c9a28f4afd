"""A mask's labels, read from its file as they are stored."""

import os
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from convtool.errors import ConvtoolError, parsing
from convtool.files.decoders.pillow import PillowDecoder
from convtool.files.decoders.png import Png
from convtool.files.encoders.png_stream import PALETTE
from convtool.files.exif import upright
from convtool.files.formats import InputFile
from convtool.files.loading import decode
from convtool.files.nodata import as_sample, is_nodata
from convtool.files.picture import Decoder, Picture
from convtool.network.mask_labels import COLOURED, packed
from convtool.training import soft_edges

POLYGON_EXTENSIONS = (".json", ".geojson", ".xml", ".roi", ".zip", ".shp", ".gpkg")


class MaskStyle(NamedTuple):
    """The choices that bear on reading one file."""

    clear_is_unmarked: bool = True
    palette_as_colours: bool = False
    known_labels: Collection[int] = ()
    """The model's labels, if it has been trained."""
    outputs: int = 0
    """How many classes the network has, if it is about to be trained."""

    def fits(self, labels: np.ndarray) -> bool:
        """Tell whether every one of a mask's values can be a label. None is then taken for a blend."""
        others = set(labels.tolist()) - {0, 255}
        return others <= set(self.known_labels) or len(others) <= self.outputs


class Mask(NamedTuple):
    labels: np.ndarray
    """The labels that occur, in rising order."""
    places: np.ndarray
    """(H, W): the place of each pixel's label among them, counted from 1. It is 0 where there is no label."""
    counts: np.ndarray
    """How many pixels have each label."""
    palette: dict[int, int] | None = None
    """The colour of each label, if the labels are palette indices."""


def refuse_polygons(path: str) -> None:
    """Refuse the outlines that labelling tools save. A JSON file without any text may be a matrix."""
    extension = os.path.splitext(path)[1].lower()
    if extension in POLYGON_EXTENSIONS and (extension != ".json" or b'"' in InputFile(path).head(4096)):
        raise ConvtoolError("it holds no pixels; polygons must be drawn into a mask first, such as a PNG")


def read_mask(decoder: Decoder, frame: int, style: MaskStyle) -> Mask:
    picture = decode(decoder, frame)
    planes = _stored_values(picture)
    if len(planes) not in (1, 3):
        raise ConvtoolError(f"it has {len(planes)} channels; a mask has one, or is in colour")
    with parsing(decoder.kind):
        indices = None if style.palette_as_colours else _indices(decoder, picture)
    values = planes if indices is None else indices
    # NaN and negative values, such as PyTorch's -100, are no labels.
    is_labelled = np.asarray((values >= 0).all(0))
    if style.clear_is_unmarked:
        is_labelled &= _is_opaque(picture) & _is_present(picture)
    elif indices is None and picture.alpha is not None:
        values = values * _is_opaque(picture)  # The colour under a clear pixel is arbitrary.
    if values.dtype.kind == "f" and (is_labelled & (values != np.trunc(values))).any():
        return _from_fractions(values, is_labelled)
    mask = _counted(values, is_labelled)
    is_lossy = decoder.kind == "JPEG"
    if indices is None and not is_lossy and style.fits(mask.labels):
        return mask
    if indices is None:
        return _without_blends(mask, is_lossy)
    if picture.samples.shape[1] == 1:  # The indices were the levels of a TIFF that is shown inverted.
        return _without_blends(mask)
    if len(planes) == 1:  # A soft grey mask gets a palette when it is saved as a GIF.
        levels = _counted(planes, is_labelled)
        if (hard := _without_blends(levels)) is not levels:
            return hard
    return mask._replace(palette=_palette(mask, planes))


def _stored_values(picture: Picture) -> np.ndarray:
    """Return (C, H, W). A grid that convtool drew gives the labels that it stretched to its 256 levels."""
    count = 1 if picture.channels.equal_planes else None
    planes = picture.samples[0, :count]
    if picture.ranges is None:
        return planes
    low, high = picture.ranges[:count].T[:, :, None, None].astype(np.float32)
    step = (high - low) / 255
    values = planes * step + low
    is_too_coarse = (step > 1) & (planes % 255 != 0)
    if (is_too_coarse | (abs(values - np.rint(values)) > np.minimum(step, 1) / 2 + 1e-3)).any():
        raise ConvtoolError("it is a grid whose 8 bits hold no exact labels; write them as .tif or .npy")
    return np.asarray(np.rint(values))


def _indices(decoder: Decoder, picture: Picture) -> np.ndarray | None:
    """Return the (1, H, W) numbers that a palette turned into the picture's colours, if it has one."""
    if picture.codes is not None:
        return np.asarray(picture.codes[0])
    if isinstance(decoder, Png) and decoder.colour_type == PALETTE and not decoder.grid:
        from PIL.PngImagePlugin import PngImageFile

        if decoder.frames > 1:
            raise ConvtoolError("it is an animation with a palette; save a stack of masks as a TIFF")
        decoder.stream.seek(0)
        indices, orientation = np.asarray(PngImageFile(decoder.stream)), decoder.orientation
    elif isinstance(decoder, PillowDecoder) and decoder.kind in ("GIF", "BMP") and decoder.image.mode == "P":
        indices, orientation = np.asarray(decoder.image), decoder.orientation()
    else:
        return None
    return upright(indices[None], orientation)


def _is_opaque(picture: Picture) -> np.ndarray:
    """Strokes may lie on a layer that is half clear, so opacity is judged against the most opaque pixel."""
    if picture.alpha is None:
        return np.array(True)
    return np.asarray(picture.alpha[0, 0] > picture.alpha.max() / 2)


def _is_present(picture: Picture) -> np.ndarray:
    is_present = np.array(True) if picture.missing is None else ~picture.missing[0].any(0)
    stored = picture.samples if picture.codes is None else picture.codes
    if (nodata := as_sample(picture.channels.nodata, stored.dtype)) is not None:
        is_present = is_present & ~is_nodata(stored[0], nodata).all(0)
    return np.asarray(is_present)


def _counted(values: np.ndarray, is_labelled: np.ndarray) -> Mask:
    """Find the labels of (C, H, W) values. Masks have long runs, so only each run's first pixel is sorted."""
    starts_run = np.ones(is_labelled.shape, bool)
    starts_run[:, 1:] = is_labelled[:, 1:] != is_labelled[:, :-1]
    starts_run[:, 1:] |= (values[:, :, 1:] != values[:, :, :-1]).any(0) & is_labelled[:, 1:]
    lengths, has_label = np.diff(np.flatnonzero(starts_run), append=starts_run.size), is_labelled[starts_run]
    firsts = values[:, starts_run & is_labelled]
    if firsts.size and float(firsts.max()) >= (COLOURED if len(values) == 1 else 1 << 16):
        raise ConvtoolError(f"it holds {firsts.max():g}, which is too large for a label")
    labels, numbers = np.unique(packed(firsts), return_inverse=True)
    places = np.zeros(len(lengths), np.min_scalar_type(len(labels)))
    places[has_label] = numbers + 1
    counts = np.bincount(numbers, lengths[has_label], len(labels)).astype(np.int64)
    return Mask(labels, places.repeat(lengths).reshape(is_labelled.shape), counts)


def _palette(mask: Mask, planes: np.ndarray) -> dict[int, int]:
    colours = np.zeros((len(planes), len(mask.labels) + 1), planes.dtype)
    colours[:, mask.places] = planes
    return dict(zip(mask.labels.tolist(), packed(colours[:, 1:]).tolist(), strict=True))


def _without_blends(mask: Mask, is_lossy: bool = False) -> Mask:
    """Return the mask itself if its edges are hard."""
    meant = soft_edges.meant_labels(mask.labels, mask.places, mask.counts, is_lossy)
    if meant is None:
        return mask
    labels = np.unique(meant[meant >= 0])
    numbers = np.where(meant >= 0, np.searchsorted(labels, meant) + 1, 0)
    counts = np.bincount(numbers, mask.counts)[1:].astype(np.int64)
    return Mask(labels, np.r_[0, numbers].astype(mask.places.dtype)[mask.places], counts)


def _from_fractions(values: np.ndarray, is_labelled: np.ndarray) -> Mask:
    """Read floats from 0 to 1 as a binary mask with soft edges, and refuse any other fractions."""
    if len(values) == 1 and values[0, is_labelled].max() <= 1:
        soft = _counted(np.rint(values * 255), is_labelled)
        mask = _without_blends(soft)
        if mask is not soft and set(mask.labels.tolist()) <= {0, 255}:
            return mask._replace(labels=mask.labels // 255)
    raise ConvtoolError("its values are not whole numbers; label the classes 0, 1, 2 and so on")
