"""Find the files that GDAL keeps beside a TIFF. decoders/gdal_sidecars.py reads them."""

import os
from typing import NamedTuple

# These are named after the whole of the TIFF's name, so they describe that one file and no other.
NOTES_SUFFIX = ".aux.xml"
MASK_SUFFIX = ".msk"
OVERVIEWS_SUFFIX = ".ovr"


class Sidecars(NamedTuple):
    """The path of each kind of sidecar, or None where the TIFF has none."""

    notes: str | None = None
    mask: str | None = None
    world: str | None = None
    rpc: str | None = None

    def paths(self) -> list[str]:
        """List the paths of the sidecars that exist."""
        return [path for path in self if path]


def sidecars_of(path: str) -> Sidecars:
    """Find the files that bear on how this TIFF is read, by GDAL's names and in its order."""
    root, extension = os.path.splitext(path)
    # The world file of `a.tif` is `a.tfw`, `a.tifw` or `a.wld`.
    world_suffixes = (f"{extension[:2]}{extension[-1:]}w", f"{extension}w", ".wld")
    return Sidecars(
        notes=_first_file(path, NOTES_SUFFIX),
        mask=_first_file(path, MASK_SUFFIX),
        world=_first_file(root, *world_suffixes),
        rpc=_first_file(root, ".rpb", "_rpc.txt"),
    )


def outdated_sidecars(path: str) -> list[str]:
    """List the sidecars that would give a new TIFF of this name an old one's statistics, place or pixels."""
    sidecars = [_first_file(path, suffix) for suffix in (NOTES_SUFFIX, MASK_SUFFIX, OVERVIEWS_SUFFIX)]
    return [sidecar for sidecar in sidecars if sidecar]


def remove_outdated(path: str) -> None:
    """Remove the outdated sidecars of a TIFF that has been replaced, as GDAL does."""
    for sidecar in outdated_sidecars(path):
        os.unlink(sidecar)


def _first_file(root: str, *suffixes: str) -> str | None:
    names = (root + spelling for suffix in suffixes for spelling in (suffix.lower(), suffix.upper()))
    return next(filter(os.path.isfile, names), None)
