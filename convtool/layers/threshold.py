"""Zero the values below a level."""

from dataclasses import dataclass

import numpy as np

from convtool.engine.keeping import keep
from convtool.engine.maps import Maps, Traits, scratch_for
from convtool.engine.rounding import Rounding
from convtool.layers.layer import Layer
from convtool.terms import Shape


@dataclass(frozen=True, eq=False, repr=False)
class Threshold(Layer):
    """Any shape to the same shape. A level of None is each map's own mean. NaN stays NaN."""

    at: float | None = None
    binary: bool = False

    def output_traits(self, traits: Traits, shape: Shape) -> Traits:
        return traits

    def apply(self, source: Maps) -> Maps:
        if self.at is None:
            source = keep(source, means=True)
            level = _means(source)
        else:
            level = np.array(self.at, np.float32)

        def read(start: int, stop: int) -> np.ndarray:
            strip = source.read(start, stop)
            out = scratch_for(strip)
            if self.binary:
                missing = np.isnan(strip)
                np.copyto(out, strip >= level)
                if missing.any():
                    out[missing] = np.nan
            else:
                # On the bits: free of branches, and it leaves neither -0 nor the NaN of 0 * inf.
                np.multiply(strip.view(np.int32), ~(strip < level), out=out.view(np.int32))
            return out

        if self.binary:
            exact = Rounding.of_exact(np.ones((source.items, source.channels)))
            return source.derive(read, rounding=lambda: exact)
        return source.derive(read)


def _means(source: Maps) -> np.ndarray:
    assert source.statistics is not None
    # One step down, so that a pixel equal to the mean is kept whichever way the two were rounded.
    level = np.nextafter(source.statistics.mean.astype(np.float32), np.float32(-np.inf))
    level[source.statistics.is_flat(source.rounding().noise)] = -np.inf
    return np.asarray(level[:, :, None, None])
