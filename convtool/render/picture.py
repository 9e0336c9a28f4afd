"""The picture back: each channel goes through the layers alone, and returns to the type that it came in."""

import numpy as np

from convtool.arithmetic.pointwise import scratch_for
from convtool.calibration import Calibration
from convtool.channels import Channels, Form
from convtool.engine.applying import apply_all
from convtool.engine.maps import Maps
from convtool.engine.workers import Workers
from convtool.errors import ConvtoolError
from convtool.files import loading
from convtool.files.encoders.photos import storage_for
from convtool.files.exif import upright_metadata
from convtool.files.nodata import as_sample
from convtool.files.picture import Picture, full_scale_of
from convtool.files.preparing import Loading
from convtool.layers.layer import pass_on
from convtool.models.around_hidden import around_hidden
from convtool.models.blueprint import Blueprint
from convtool.models.network import Network
from convtool.terms import Pair, dimensions


def one_channel(form: Form) -> Form:
    return Form((1, *form.shape[1:]), Channels())


def network_for(blueprint: Blueprint, form: Form) -> tuple[Network, Form]:
    """The layers for each channel of such a picture, and what they make of one."""
    shape, channels = one_channel(form)
    for layer in (network := blueprint.network(shape, channels)):
        shape, channels = layer.output_shape(shape), pass_on(layer, channels, shape)
    if len(shape) == 1 or shape[0] > 1:
        raise ConvtoolError(
            f"each channel must come out as one map, not as {dimensions(shape)}; "
            "merge them with `combine`, as in --net 'conv:sobel combine:magnitude', or use `filter`"
        )
    return network, Form(shape, channels)


def picture_after(
    blueprint: Blueprint, picture: Picture, how: Loading, kind: str, keep_metadata: bool, workers: Workers
) -> Picture:
    """In a type that the format `kind` holds."""
    picture = loading.with_nodata(picture, how)
    if picture.full_scale == 1 and not picture.channels.is_picture:  # an array's integers are read as stored
        picture = picture._replace(full_scale=full_scale_of(picture.samples.dtype))
        how = how._replace(divide_by=how.divide_by or 1)
    network, form = network_for(blueprint, Form(picture.samples.shape[1:], picture.channels))
    out = _blank(picture, form, kind, keep_metadata)
    is_transparent, has_missing = picture.alpha is not None, picture.may_miss_pixels()
    unit = (how.divide_by or picture.full_scale) / picture.full_scale
    as_it_is = Loading(divide_by=how.divide_by, alpha="ignore")
    for channel in range(picture.samples.shape[1]):
        values = loading.to_maps(picture.channel(channel), as_it_is, workers)
        if not (is_transparent or has_missing):
            _fill(out.channel(channel), apply_all(network, values), unit)
            continue
        values, weight = around_hidden(network, values, _weight(picture, values), is_transparent)
        if out.alpha is not None and channel == 0:
            _fill(Picture(out.alpha, out.full_scale), weight, 1)
        _fill(out.channel(channel), values, unit, has_nan=True)
    return out if out.missing is None or out.missing.any() else out._replace(missing=None)


def _blank(picture: Picture, form: Form, kind: str, keep_metadata: bool) -> Picture:
    (dtype, full_scale), count = storage_for(kind, picture), picture.samples.shape[1]
    has_alpha, (_, height, width) = picture.alpha is not None, form.shape
    planes = np.empty((1, height, width, count + has_alpha), dtype).transpose(0, 3, 1, 2)
    # A value marks missing pixels only where the reader will know it, and in the units that they came in.
    is_known = kind == "tif" or (
        kind == "npy" and (dtype.kind != "f" or picture.channels.calibration.array_shape)
    )
    keeps_nodata = is_known and picture.codes is None and full_scale == picture.full_scale
    nodata = as_sample(picture.channels.nodata, dtype) if keeps_nodata else None
    is_marked = picture.missing is None and (nodata is not None or dtype.kind == "f")
    needs_mask = picture.may_miss_pixels() and not (is_marked or has_alpha)
    channels = picture.channels._replace(
        nodata=nodata,
        placement=form.channels.placement,
        calibration=_kept(picture.channels.calibration, count, keep_metadata),
    )
    return Picture(
        planes[:, :count],
        full_scale,
        channels,
        planes[:, count:] if has_alpha else None,
        picture.premultiplied and kind == "tif",
        missing=np.zeros((1, 1, height, width), bool) if needs_mask else None,
    )


def _kept(calibration: Calibration, count: int, keep_metadata: bool) -> Calibration:
    # A CMYK or Lab profile no longer describes the pixels.
    if calibration.profile[16:20] != (b"GRAY" if count == 1 else b"RGB "):
        calibration = calibration._replace(profile=b"")
    return upright_metadata(calibration) if keep_metadata else calibration._replace(exif=b"", xmp=b"")


def _weight(picture: Picture, values: Maps) -> Maps:
    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        weight: np.ndarray = (~np.isnan(values.read(start, stop))).astype(np.float32)
        if picture.alpha is not None:
            weight *= picture.alpha[:, :, start:stop] / np.float32(picture.full_scale)
        return weight

    return values._replace(reader=read)


def _fill(out: Picture, maps: Maps, unit: float, has_nan: bool = False) -> None:
    """A picture of one channel from one map, whose value 1 stands for `unit` of the full scale."""
    dtype, nodata = out.samples.dtype, out.channels.nodata
    gain = np.float32(out.full_scale * unit)

    def write(rows: Pair) -> None:
        place, strip = np.s_[:, :, rows[0] : rows[1]], maps.read(*rows)
        values = np.multiply(strip, gain, out=scratch_for(strip))
        if out.premultiplied and out.alpha is not None:
            values *= out.alpha[place] / np.float32(out.full_scale)
        gone = np.isnan(values) if has_nan else None
        if gone is not None and (dtype.kind != "f" or out.alpha is not None):
            values[gone] = 0
        samples = out.samples[place]
        np.copyto(samples, values if dtype.kind == "f" else _rounded(values, dtype, out.full_scale), "unsafe")
        if nodata is not None:
            if dtype.kind != "f":  # a real pixel must not pass for a missing one
                samples[samples == nodata] = nodata + (1 if nodata < out.full_scale else -1)
            np.copyto(samples, np.array(nodata, dtype), where=gone if gone is not None else False)
        if gone is not None and out.missing is not None:
            out.missing[place] |= gone

    maps.workers.run(write, maps.strips())


def _rounded(values: np.ndarray, dtype: np.dtype, full_scale: float) -> np.ndarray:
    if dtype.itemsize > 2:  # float32 cannot hold the largest value
        values, full_scale = values.astype(np.float64), np.nextafter(float(np.iinfo(dtype).max) + 1, 0)
    low = np.iinfo(dtype).min if dtype.kind == "i" else 0
    return np.asarray(np.rint(values, out=values).clip(low, full_scale, out=values))
