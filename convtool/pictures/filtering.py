"""Filter a picture: each channel goes through the layers alone, and is stored as `storage_for` says."""

from collections.abc import Sequence

import numpy as np

from convtool.arithmetic.pointwise import scratch_for
from convtool.calibration import Band, Calibration, Private
from convtool.channels import Channels, Form, Values
from convtool.engine.maps import Maps
from convtool.engine.workers import Workers
from convtool.errors import ConvtoolError
from convtool.files import exif, private_metadata
from convtool.files.colour_spaces import profile_for
from convtool.files.loading import to_maps, with_nodata
from convtool.files.nodata import is_nodata, nearest_valid_samples
from convtool.files.picture import Picture, full_scale_of
from convtool.files.preparing import Loading
from convtool.layers.stage import INPUT
from convtool.network import running
from convtool.network.model import Model
from convtool.network.network import Network
from convtool.pictures.hidden_pixels import VISIBILITY, rewrite_for_hidden_pixels
from convtool.pictures.storage import BYTE_WHITE, Storage, Target, storage_for
from convtool.terms import Pair, dimensions


def one_channel(form: Form) -> Form:
    """Return the form of a single channel of such a picture."""
    return Form((1, *form.shape[1:]), Channels(values=Values.SAME_RANGE))


def channel_network(model: Model, form: Form) -> tuple[Network, Form]:
    """Return the network for each channel of such a picture, and the form of the one map that it gives."""
    network = model.network_for(one_channel(form))
    output = network.output_form(one_channel(form))
    if len(output.shape) == 1 or output.shape[0] > 1:
        raise ConvtoolError(
            f"each channel must come out as one map, not as {dimensions(output.shape)}; "
            "reduce them with `combine`, as in --net 'conv:sobel combine:magnitude', or use `filter`"
        )
    return network, output


class PictureFilter:
    """A network that is applied to one picture, for one kind of output."""

    def __init__(self, model: Model, picture: Picture, loading: Loading, target: Target) -> None:
        picture = with_nodata(picture, loading)
        divide_by = loading.divide_by
        if picture.measurement:
            if loading.zero_to_one:
                divide_by = divide_by or picture.full_scale
        elif picture.full_scale == 1 and not picture.channels.is_picture:
            # An array's integers are read as stored, and the result may use the whole range of their type.
            picture = picture._replace(full_scale=full_scale_of(picture.samples.dtype))
            divide_by = divide_by or 1
        self.picture = picture
        self.target = target
        self.channel_count = picture.samples.shape[1]
        form = Form(picture.samples.shape[1:], picture.channels)
        self.network, self.output_form = channel_network(model, form)
        self.storage = storage_for(picture, self.output_form.channels.values, divide_by, target)
        self.has_hidden_pixels = picture.alpha is not None or picture.may_have_missing_pixels()

    def filter_channel(self, network: Network, channel: int, workers: Workers) -> Maps:
        """Run one channel through a network. The result is NaN where nothing is visible."""
        (values,) = self._run(network, channel, workers, with_visibility=False)
        return values

    def _run(self, network: Network, channel: int, workers: Workers, with_visibility: bool) -> list[Maps]:
        """Return a channel's output, and then the visibility of that output if it is asked for."""
        loading = Loading(divide_by=self.storage.divide_by, alpha="ignore")
        values = to_maps(self.picture.channel(channel), loading, workers)
        if not self.has_hidden_pixels:
            return [running.output_of(network, values)]
        network, visibility_stage = rewrite_for_hidden_pixels(
            network, values.shape, self.picture.alpha is not None
        )
        inputs = {INPUT: values, VISIBILITY: _visibility(self.picture, values)}
        names = [network.output, visibility_stage] if with_visibility else [network.output]
        return [result.whole() for result in running.results(network, inputs, names)]

    def result(self, workers: Workers, channel_networks: Sequence[Network] = ()) -> Picture:
        """Compute the filtered picture. With `channel_networks`, each channel goes through its own."""
        out = self._blank_result()
        for channel, gain in enumerate(self.storage.gains):
            network = channel_networks[channel] if channel_networks else self.network
            if out.alpha is not None and channel == 0:  # Premultiplied channels need the new alpha first.
                values, opacity = self._run(network, channel, workers, with_visibility=True)
                _store(opacity, Picture(out.alpha, out.full_scale), gain=out.full_scale)
            else:
                values = self.filter_channel(network, channel, workers)
            _store(values, out.channel(channel), gain, has_nan=self.has_hidden_pixels)
        if out.missing is not None and not out.missing.any():
            return out._replace(missing=None)
        return out

    def _blank_result(self) -> Picture:
        """Allocate the result. Its channels and alpha are interleaved in memory, as encoders want them."""
        picture, storage, count = self.picture, self.storage, self.channel_count
        _, height, width = self.output_form.shape
        has_alpha = picture.alpha is not None
        plane_count = count + 1 if has_alpha else count
        planes = np.empty((1, height, width, plane_count), storage.dtype).transpose(0, 3, 1, 2)
        channels = picture.channels._replace(
            nodata=storage.nodata,
            placement=self.output_form.channels.placement,
            calibration=self._calibration(),
            values=Values.SAME_RANGE if storage.keeps_scale else Values.UNRELATED,
        )
        return Picture(
            planes[:, :count],
            storage.full_scale,
            channels,
            alpha=planes[:, count:] if has_alpha else None,
            premultiplied=picture.premultiplied and self.target.format == "tif",
            missing=np.zeros((1, 1, height, width), bool) if self._needs_mask() else None,
            measurement=picture.measurement,
        )

    def _needs_mask(self) -> bool:
        """Tell whether the result's missing pixels are to be marked by a mask."""
        picture, storage = self.picture, self.storage
        if picture.alpha is not None or not picture.may_have_missing_pixels():
            return False
        has_nan = storage.dtype.kind == "f"
        # A mask that the input had stays a mask, unless the result's type has changed to one that has NaN.
        keeps_mask = picture.missing is not None and (storage.keeps_scale or not has_nan)
        has_marking_value = storage.nodata is not None or has_nan
        return keeps_mask or not has_marking_value

    def _calibration(self) -> Calibration:
        """Keep what is needed to read the result rightly, and private metadata only if it is asked for."""
        calibration = self.picture.channels.calibration
        _, height, width = self.output_form.shape
        if self.target.keep_metadata:
            private = private_metadata.for_output(calibration.private, (height, width))
        else:
            private = Private(exif=exif.ADOBE_RGB if exif.says_adobe_rgb(calibration.private.exif) else b"")
        opaque = calibration.opaque
        if opaque and self.storage.dtype == np.uint8:
            opaque = min(opaque, BYTE_WHITE)
        values = self.output_form.channels.values
        return calibration._replace(
            profile=profile_for(calibration, self.target.format, is_grey=self.channel_count == 1),
            bands=tuple(_band_after(band, self.storage, values) for band in calibration.bands),
            opaque=opaque,
            private=private,
        )


def _band_after(band: Band, storage: Storage, values: Values) -> Band:
    """Return a band's calibration as it holds for the result."""
    if storage.keeps_scale:
        return band
    is_in_units = values >= Values.SAME_UNIT and not (storage.divide_by and band.is_scaled)
    return band._replace(unit=band.unit if is_in_units else "", scale=1, offset=0)


def _visibility(picture: Picture, values: Maps) -> Maps:
    """Return each pixel's opacity from 0 to 1, or 0 where this channel's value is missing."""

    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        visibility: np.ndarray = (~np.isnan(values.read(start, stop))).astype(np.float32)
        if picture.alpha is not None:
            visibility *= picture.alpha[:, :, start:stop] / np.float32(picture.full_scale)
        return visibility

    return values._replace(reader=read)


def _store(maps: Maps, out: Picture, gain: float, has_nan: bool = False) -> None:
    """Store one map, times `gain`, in a picture of one channel."""
    dtype, nodata = out.samples.dtype, out.channels.nodata
    is_float = dtype.kind == "f"

    def store_strip(rows: Pair) -> None:
        region = np.s_[:, :, rows[0] : rows[1]]
        strip = maps.read(*rows)
        values = np.multiply(strip, np.float32(gain), out=scratch_for(strip))
        if out.premultiplied and out.alpha is not None:
            values *= out.alpha[region] / np.float32(out.full_scale)
        is_missing = np.isnan(values) if has_nan else None
        if is_missing is not None and (not is_float or out.alpha is not None):
            values[is_missing] = 0
        is_below_nodata = None if nodata is None else values < nodata  # Rounding would lose this.
        samples = out.samples[region]
        np.copyto(samples, values if is_float else _rounded(values, dtype, out.full_scale), "unsafe")
        if nodata is not None and is_below_nodata is not None:
            _move_off_nodata(samples, nodata, is_below_nodata, out.full_scale)
            if is_missing is not None:
                np.copyto(samples, np.array(nodata, dtype), where=is_missing)
        if is_missing is not None and out.missing is not None:
            out.missing[region] |= is_missing

    maps.workers.run(store_strip, maps.strips())


def _move_off_nodata(samples: np.ndarray, nodata: float, was_below: np.ndarray, full_scale: float) -> None:
    """Give each valid sample that would pass for a missing one the nearest value that would not."""
    clashes = is_nodata(samples, nodata)
    if clashes.any():
        below, above = nearest_valid_samples(nodata, samples.dtype, full_scale)
        samples[clashes & was_below] = below
        samples[clashes & ~was_below] = above


def _rounded(values: np.ndarray, dtype: np.dtype, full_scale: float) -> np.ndarray:
    """Round the values and clip them to the range of an integer type, in place if float32 can do that."""
    highest = full_scale
    if dtype.itemsize > 2:  # float32 cannot hold the largest value of such a type.
        values = values.astype(np.float64)
        highest = np.nextafter(float(np.iinfo(dtype).max) + 1, 0)
    lowest = np.iinfo(dtype).min if dtype.kind == "i" else 0
    return np.asarray(np.rint(values, out=values).clip(lowest, highest, out=values))
