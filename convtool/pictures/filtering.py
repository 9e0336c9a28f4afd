"""The picture back: each channel goes through the layers alone, and is stored as `picture_storage` says."""

from collections.abc import Sequence

import numpy as np

from convtool.arithmetic.pointwise import scratch_for
from convtool.calibration import Band, Calibration, Private
from convtool.channels import Channels, Form, Values
from convtool.engine.maps import Maps
from convtool.engine.workers import Workers
from convtool.errors import ConvtoolError
from convtool.files import exif, loading, private_metadata
from convtool.files.colour_spaces import profile_for
from convtool.files.nodata import is_nodata, nearest_valid_samples
from convtool.files.picture import Picture, full_scale_of
from convtool.files.preparing import Loading
from convtool.layers.stage import INPUT
from convtool.network import running
from convtool.network.model import Model
from convtool.network.network import Network
from convtool.pictures.hidden_pixels import VISIBILITY, around_hidden
from convtool.pictures.storage import Storage, Target, storage_for
from convtool.terms import Pair, dimensions


def one_channel(form: Form) -> Form:
    return Form((1, *form.shape[1:]), Channels(values=Values.SAME_RANGE))


def network_for(model: Model, form: Form) -> tuple[Network, Form]:
    """Give the layers for each channel of such a picture, and what they make of one."""
    network = model.network_for(one_channel(form))
    shape, channels = network.output_form(one_channel(form))
    if len(shape) == 1 or shape[0] > 1:
        raise ConvtoolError(
            f"each channel must come out as one map, not as {dimensions(shape)}; "
            "merge them with `combine`, as in --net 'conv:sobel combine:magnitude', or use `filter`"
        )
    return network, Form(shape, channels)


class PictureFilter:
    """A network that is applied to one picture, for one kind of output."""

    def __init__(self, model: Model, picture: Picture, how: Loading, target: Target) -> None:
        picture, divide_by = loading.with_nodata(picture, how), how.divide_by
        if picture.measurement:
            divide_by = divide_by or (picture.full_scale if how.zero_to_one else None)
        elif picture.full_scale == 1 and not picture.channels.is_picture:
            # An array's integers are read as stored.
            picture, divide_by = (
                picture._replace(full_scale=full_scale_of(picture.samples.dtype)),
                divide_by or 1,
            )
        self.picture, self.target = picture, target
        self.network, self.form = network_for(model, Form(picture.samples.shape[1:], picture.channels))
        self.storage = storage_for(picture, self.form.channels.values, divide_by, target)
        self.has_hidden_pixels = picture.alpha is not None or picture.may_have_missing_pixels()

    def channel_after(
        self, network: Network, channel: int, workers: Workers, with_visibility: bool = False
    ) -> list[Maps]:
        """Run one channel through a network. The output's visibility follows it, if that is asked for."""
        how = Loading(divide_by=self.storage.divide_by, alpha="ignore")
        values = loading.to_maps(self.picture.channel(channel), how, workers)
        if not self.has_hidden_pixels:
            return [running.output_of(network, values)]
        network, visibility = around_hidden(network, values.shape, self.picture.alpha is not None)
        given = {INPUT: values, VISIBILITY: _weight(self.picture, values)}
        names = [network.output, visibility] if with_visibility else [network.output]
        return [result.whole() for result in running.results(network, given, names)]

    def result(self, workers: Workers, networks: Sequence[Network] = ()) -> Picture:
        """Compute the picture. `networks` has one for each channel, where their thresholds have set
        levels."""
        out = self._blank()
        for channel, gain in enumerate(self.storage.gains):
            network = networks[channel] if networks else self.network
            if out.alpha is not None and channel == 0:
                values, opacity = self.channel_after(network, channel, workers, with_visibility=True)
                _fill(Picture(out.alpha, out.full_scale), opacity, out.full_scale)
            else:
                (values,) = self.channel_after(network, channel, workers)
            _fill(out.channel(channel), values, gain, has_nan=self.has_hidden_pixels)
        return out if out.missing is None or out.missing.any() else out._replace(missing=None)

    def _blank(self) -> Picture:
        picture, storage, (_, height, width) = self.picture, self.storage, self.form.shape
        count, has_alpha = len(storage.gains), picture.alpha is not None
        planes = np.empty((1, height, width, count + has_alpha), storage.dtype).transpose(0, 3, 1, 2)
        is_marked = storage.nodata is not None or storage.dtype.kind == "f"
        # A mask that the input had stays a mask, unless the result's type has changed to one that has NaN.
        keeps_mask = picture.missing is not None and (storage.keeps_scale or storage.dtype.kind != "f")
        needs_mask = picture.may_have_missing_pixels() and (keeps_mask or not is_marked) and not has_alpha
        channels = picture.channels._replace(
            nodata=storage.nodata,
            placement=self.form.channels.placement,
            calibration=self._calibration(),
            values=Values.SAME_RANGE if storage.keeps_scale else Values.UNRELATED,
        )
        return Picture(
            planes[:, :count],
            storage.full_scale,
            channels,
            planes[:, count:] if has_alpha else None,
            picture.premultiplied and self.target.format == "tif",
            missing=np.zeros((1, 1, height, width), bool) if needs_mask else None,
            measurement=picture.measurement,
        )

    def _calibration(self) -> Calibration:
        """Keep what is needed to read the result rightly, and the private metadata only where it is asked
        for."""
        before, (_, height, width) = self.picture.channels.calibration, self.form.shape
        if self.target.keep_metadata:
            private = private_metadata.for_output(before.private, (height, width))
        else:
            private = Private(exif=exif.ADOBE_RGB if exif.says_adobe_rgb(before.private.exif) else b"")
        return before._replace(
            profile=profile_for(before, self.target.format, is_grey=len(self.storage.gains) == 1),
            bands=tuple(_band_after(band, self.storage, self.form.channels.values) for band in before.bands),
            opaque=before.opaque and min(before.opaque, 255)
            if self.storage.dtype == np.uint8
            else before.opaque,
            private=private,
        )


def _band_after(band: Band, storage: Storage, values: Values) -> Band:
    if storage.keeps_scale:
        return band
    is_in_units = values >= Values.SAME_UNIT and not (storage.divide_by and band.is_scaled)
    return band._replace(unit=band.unit if is_in_units else "", scale=1, offset=0)


def _weight(picture: Picture, values: Maps) -> Maps:
    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        weight: np.ndarray = (~np.isnan(values.read(start, stop))).astype(np.float32)
        if picture.alpha is not None:
            weight *= picture.alpha[:, :, start:stop] / np.float32(picture.full_scale)
        return weight

    return values._replace(reader=read)


def _fill(out: Picture, maps: Maps, gain: float, has_nan: bool = False) -> None:
    """Store one map, times `gain`, in a picture of one channel."""
    dtype, nodata = out.samples.dtype, out.channels.nodata

    def write(rows: Pair) -> None:
        place, strip = np.s_[:, :, rows[0] : rows[1]], maps.read(*rows)
        values = np.multiply(strip, np.float32(gain), out=scratch_for(strip))
        if out.premultiplied and out.alpha is not None:
            values *= out.alpha[place] / np.float32(out.full_scale)
        gone = np.isnan(values) if has_nan else None
        if gone is not None and (dtype.kind != "f" or out.alpha is not None):
            values[gone] = 0
        samples = out.samples[place]
        is_lower = False if nodata is None else values < nodata
        np.copyto(samples, values if dtype.kind == "f" else _rounded(values, dtype, out.full_scale), "unsafe")
        if nodata is not None:
            # A valid pixel must not pass for a missing one, so it takes the nearest value that does not.
            if (clashes := is_nodata(samples, nodata)).any():
                below, above = nearest_valid_samples(nodata, dtype, out.full_scale)
                samples[clashes & is_lower], samples[clashes & np.logical_not(is_lower)] = below, above
            np.copyto(samples, np.array(nodata, dtype), where=gone if gone is not None else False)
        if gone is not None and out.missing is not None:
            out.missing[place] |= gone

    maps.workers.run(write, maps.strips())


def _rounded(values: np.ndarray, dtype: np.dtype, full_scale: float) -> np.ndarray:
    if dtype.itemsize > 2:  # float32 cannot hold the largest value
        values, full_scale = values.astype(np.float64), np.nextafter(float(np.iinfo(dtype).max) + 1, 0)
    low = np.iinfo(dtype).min if dtype.kind == "i" else 0
    return np.asarray(np.rint(values, out=values).clip(low, full_scale, out=values))
