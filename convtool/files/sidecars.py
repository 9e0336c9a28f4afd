"""The names of the files that GDAL keeps beside a TIFF. What is read from them is in
decoders/gdal_sidecars.py."""

import os
from typing import NamedTuple

# These are named after the whole of the TIFF's name, so they describe that one file and no other.
NOTES, MASK, OVERVIEWS = ".aux.xml", ".msk", ".ovr"


class Sidecars(NamedTuple):
    """The path of each that exists."""

    notes: str | None = None
    mask: str | None = None
    world: str | None = None
    rpc: str | None = None

    def paths(self) -> list[str]:
        return [path for path in self if path]


def sidecars_of(path: str) -> Sidecars:
    """Find the files that bear on how this TIFF is read, by GDAL's names and in its order."""
    root, extension = os.path.splitext(path)
    return Sidecars(
        notes=_first_file(path, NOTES),
        mask=_first_file(path, MASK),
        world=_first_file(root, f"{extension[:2]}{extension[-1:]}w", f"{extension}w", ".wld"),
        rpc=_first_file(root, ".rpb", "_rpc.txt"),
    )


def outdated_by(path: str) -> list[str]:
    """List the sidecars that would give a new TIFF of this name an old one's statistics, place or pixels."""
    return [found for ending in (NOTES, MASK, OVERVIEWS) if (found := _first_file(path, ending))]


def remove_outdated(path: str) -> None:
    """Remove those once the TIFF has been replaced, as GDAL does."""
    for sidecar in outdated_by(path):
        os.unlink(sidecar)


def _first_file(root: str, *endings: str) -> str | None:
    names = (root + spelling for ending in endings for spelling in (ending.lower(), ending.upper()))
    return next(filter(os.path.isfile, names), None)
