"""Read the labels of a mask from its file, as they are stored."""

import os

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
from convtool.network.mask_labels import packed
from convtool.training.masks import Mask, MaskOptions, mask_from_values
from convtool.training.soft_edges import hardened

POLYGON_EXTENSIONS = (".json", ".geojson", ".xml", ".roi", ".zip", ".shp", ".gpkg")
JSON_HEAD_BYTES = 4096
ROUNDING_TOLERANCE = 1e-3


def refuse_polygons(path: str) -> None:
    """Refuse the outlines that labelling tools save."""
    extension = os.path.splitext(path)[1].lower()
    if extension not in POLYGON_EXTENSIONS:
        return
    if extension == ".json" and b'"' not in InputFile(path).head(JSON_HEAD_BYTES):
        return  # A JSON file without any text may be a matrix.
    raise ConvtoolError("it holds no pixels; polygons must be drawn into a mask first, such as a PNG")


def decode_mask(decoder: Decoder, frame: int, options: MaskOptions) -> Mask:
    """Read one frame as a mask. The blends along soft edges are not taken for labels."""
    picture = decode(decoder, frame)
    planes = _stored_planes(picture)
    if len(planes) not in (1, 3):
        raise ConvtoolError(f"it has {len(planes)} channels; a mask has one, or is in colour")
    with parsing(decoder.kind):
        indices = None if options.palette_as_colours else _palette_indices(decoder, picture)
    values = planes if indices is None else indices

    # NaN and negative values, such as PyTorch's -100, are no labels.
    is_labelled = np.asarray((values >= 0).all(0))
    if options.clear_is_unmarked:
        is_labelled &= _is_opaque(picture) & _is_present(picture)
    elif indices is None and picture.alpha is not None:
        values = values * _is_opaque(picture)  # The colour under a clear pixel is arbitrary.
    if values.dtype.kind == "f" and (is_labelled & (values != np.trunc(values))).any():
        return _mask_from_fractions(values, is_labelled)

    mask = mask_from_values(values, is_labelled)
    if indices is not None:
        return _finish_palette_mask(mask, picture, planes, is_labelled)
    is_lossy = decoder.kind == "JPEG"
    if not is_lossy and options.can_all_be_labels(mask.labels):
        return mask
    return hardened(mask, is_lossy) or mask


def _finish_palette_mask(mask: Mask, picture: Picture, planes: np.ndarray, is_labelled: np.ndarray) -> Mask:
    """Give a mask of palette indices its colours, unless the palette only stands for grey levels."""
    if picture.samples.shape[1] == 1:  # The indices were the levels of a TIFF that is shown inverted.
        return hardened(mask) or mask
    if len(planes) == 1:  # A soft grey mask gets a palette when it is saved as a GIF.
        by_level = hardened(mask_from_values(planes, is_labelled))
        if by_level is not None:
            return by_level
    colour_by_rank = np.zeros((len(planes), len(mask.labels) + 1), planes.dtype)
    colour_by_rank[:, mask.ranks] = planes
    colours = packed(colour_by_rank[:, 1:])
    return mask._replace(palette=dict(zip(mask.labels.tolist(), colours.tolist(), strict=True)))


def _mask_from_fractions(values: np.ndarray, is_labelled: np.ndarray) -> Mask:
    """Read floats from 0 to 1 as a binary mask with soft edges, and refuse any other fractions."""
    if len(values) == 1 and values[0, is_labelled].max() <= 1:
        mask = hardened(mask_from_values(np.rint(values * 255), is_labelled))
        if mask is not None and set(mask.labels.tolist()) <= {0, 255}:
            return mask._replace(labels=mask.labels // 255)
    raise ConvtoolError("its values are not whole numbers; label the classes 0, 1, 2 and so on")


def _stored_planes(picture: Picture) -> np.ndarray:
    """Return the (C, H, W) values of a picture. If its planes are equal, there is only one."""
    plane_count = 1 if picture.channels.equal_planes else picture.samples.shape[1]
    planes = picture.samples[0, :plane_count]
    if picture.ranges is None:
        return planes
    return _unstretched(planes, picture.ranges[:plane_count])


def _unstretched(planes: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Recover the labels of a grid that convtool drew, which stretched each (low, high) to 256 levels."""
    low, high = ranges.T[:, :, None, None].astype(np.float32)
    step = (high - low) / 255
    values = planes * step + low
    labels = np.rint(values)
    # If a level spans several labels, only the two ends of the range are exact.
    is_ambiguous = (step > 1) & (planes % 255 != 0)
    is_fraction = abs(values - labels) > np.minimum(step, 1) / 2 + ROUNDING_TOLERANCE
    if (is_ambiguous | is_fraction).any():
        raise ConvtoolError("it is a grid whose 8 bits hold no exact labels; write them as .tif or .npy")
    return np.asarray(labels)


def _palette_indices(decoder: Decoder, picture: Picture) -> np.ndarray | None:
    """Return the (1, H, W) indices that a palette turned into the picture's colours, if it has one."""
    if picture.codes is not None:
        return np.asarray(picture.codes[0])
    if isinstance(decoder, Png) and decoder.colour_type == PALETTE and not decoder.grid:
        from PIL.PngImagePlugin import PngImageFile

        if decoder.frames > 1:
            raise ConvtoolError("it is an animation with a palette; save a stack of masks as a TIFF")
        decoder.stream.seek(0)
        return upright(np.asarray(PngImageFile(decoder.stream))[None], decoder.orientation)
    if isinstance(decoder, PillowDecoder) and decoder.kind in ("GIF", "BMP") and decoder.image.mode == "P":
        return upright(np.asarray(decoder.image)[None], decoder.orientation())
    return None


def _is_opaque(picture: Picture) -> np.ndarray:
    """Tell which pixels of (H, W) are opaque. Without an alpha channel, the result is a single True."""
    if picture.alpha is None:
        return np.array(True)
    # Strokes may lie on a layer that is half clear, so opacity is judged against the most opaque pixel.
    return np.asarray(picture.alpha[0, 0] > picture.alpha.max() / 2)


def _is_present(picture: Picture) -> np.ndarray:
    """Tell which pixels of (H, W) are neither missing nor nodata. The result may be a single True."""
    is_present = np.array(True) if picture.missing is None else ~picture.missing[0].any(0)
    stored = picture.samples if picture.codes is None else picture.codes
    nodata = as_sample(picture.channels.nodata, stored.dtype)
    if nodata is not None:
        is_present = is_present & ~is_nodata(stored[0], nodata).all(0)
    return np.asarray(is_present)
