"""The part of a saved model's record that says how its inputs and masks are read."""

from collections.abc import Mapping, Sequence
from typing import Any

from convtool import grammar, limits
from convtool.errors import ConvtoolError, about
from convtool.files.array_reading import ArrayReading
from convtool.files.nodata_text import typed_nodata
from convtool.files.preparing import Loading
from convtool.network.mask_labels import MaskReading, format_1_reading, label_names, labels_named
from convtool.terms import ALPHA_RULES, FITS, RESAMPLINGS

Record = dict[str, Any]
Readers = Mapping[str, grammar.Reader]
PREPARATION: dict[str, grammar.Reader] = {
    "gray": grammar.flag,
    "divide_by": grammar.positive,
    "white": grammar.positive,
    "nodata": typed_nodata,
    "alpha": grammar.one_of("alpha rule", ALPHA_RULES),
    "invert": grammar.flag,
    "resize": grammar.size,
    "fit": grammar.one_of("fit", FITS),
    "resample": grammar.one_of("resampling", RESAMPLINGS),
    "bgr": grammar.flag,
}
# An exported model may have come from the hub, whose models fit pictures in more ways.
EXPORTED_PREPARATION = PREPARATION | {
    "fit": grammar.one_of("fit", (*FITS, "squash")),
    "crop_share": grammar.positive,
    "round_cover": grammar.flag,
    "floor_corner": grammar.flag,
    "as_bytes": grammar.flag,
    "zero_to_one": grammar.flag,
}
ARRAY_KEYS = ("channels", "shape", "float_scale", "integer_scale")
MASK_KEYS = ("unmarked", "clear_is_unmarked")


def preparation_record(loading: Loading, keys: Readers = PREPARATION) -> Record:
    """Write how pictures are prepared. Settings that have their defaults are left out."""
    settings = {key: getattr(loading, key) for key in keys}
    changed = {key: value for key, value in settings.items() if value != Loading._field_defaults[key]}
    mean, deviation = loading.normalize or ((), ())
    return {
        "preparation": [grammar.format_argument(key, value) for key, value in changed.items()],
        "mean": mean,
        "deviation": deviation,
    }


def reading_record(arrays: ArrayReading | None, masks: MaskReading | None) -> Record:
    """Write how arrays and masks are read, which format 1 does not record."""
    return {
        "arrays": arrays and {key: getattr(arrays, key) for key in ARRAY_KEYS},
        "masks": masks and {key: getattr(masks, key) for key in MASK_KEYS},
    }


def read_input_record(
    record: Record, version: int, channels: int, classes: Sequence[str]
) -> tuple[Loading, MaskReading | None]:
    """Check and read what `preparation_record` and `reading_record` write."""
    loading = _loading(record, channels)
    if version == 1:
        arrays = ArrayReading(channels, float_scale=loading.white, white=loading.white, is_format_1=True)
        return loading._replace(arrays=arrays), format_1_reading(classes)
    return loading._replace(arrays=_arrays(record["arrays"])), _masks(record["masks"], classes)


def exported_record(
    loading: Loading, channels: int, classes: Sequence[str], masks: MaskReading | None
) -> Record:
    """Write how the inputs and masks of an exported model are read. Its graph does the normalising."""
    return {
        "channels": channels,
        "preparation": preparation_record(loading, EXPORTED_PREPARATION)["preparation"],
        "classes": list(classes),
        **reading_record(loading.arrays, masks),
        "mask_labels": label_names(masks.labels) if masks else [],
        "reads_as_format_1": bool(loading.arrays and loading.arrays.is_format_1),
    }


def read_exported_record(record: Record) -> tuple[Loading, list[str], MaskReading | None]:
    """Check and read what `exported_record` writes."""
    with about("channels"):
        channels = grammar.whole(repr(record["channels"]), 1, limits.FILTERS)
    classes = texts_in(record, "classes")
    loading = _loading(record | {"mean": (), "deviation": ()}, channels, EXPORTED_PREPARATION)
    arrays, masks = _arrays(record["arrays"]), _masks(record["masks"], texts_in(record, "mask_labels"))
    if record["reads_as_format_1"]:
        arrays = arrays and arrays._replace(is_format_1=True)
        masks = masks and masks._replace(is_format_1=True)
    return loading._replace(arrays=arrays), classes, masks


def texts_in(record: Record, key: str) -> list[str]:
    """Return a field of a record, which must be a list of texts."""
    texts = record[key]
    if not isinstance(texts, list) or not all(isinstance(each, str) for each in texts):
        raise ConvtoolError(f"`{key}` in its record is not a list of texts")
    return texts


def _loading(record: Record, channels: int, keys: Readers = PREPARATION) -> Loading:
    with about("preparation"):
        readers = {grammar.key_of(key): reader for key, reader in keys.items()}
        loading = Loading(**grammar.read_arguments(texts_in(record, "preparation"), readers))
        loading.check_size((channels, *(loading.resize or (1, 1))))
        mean = tuple(grammar.number(repr(value)) for value in record["mean"])
        deviation = tuple(grammar.positive(repr(value)) for value in record["deviation"])
    if len(mean) != len(deviation) or len(mean) not in (0, 1, channels):
        raise ConvtoolError(
            f"it has {len(mean)} means and {len(deviation)} deviations for {channels} channels"
        )
    return loading._replace(normalize=(mean, deviation) if mean else None)


def _arrays(fields: Record | None) -> ArrayReading | None:
    if fields is None:
        return None
    with about("arrays"):
        shape = tuple(grammar.whole(repr(side)) for side in fields["shape"])
        if len(shape) not in (0, 2, 3):
            raise ConvtoolError(f"{shape} is not the shape of an image")
        return ArrayReading(
            grammar.whole(repr(fields["channels"])),
            shape,
            grammar.positive(repr(fields["float_scale"])),
            None if fields["integer_scale"] is None else grammar.positive(repr(fields["integer_scale"])),
        )


def _masks(fields: Record | None, classes: Sequence[str]) -> MaskReading | None:
    if fields is None:
        return None
    with about("masks"):
        if (labels := labels_named(classes)) is None:
            raise ConvtoolError("the model's classes are not the labels of a mask")
        unmarked = tuple(grammar.whole(repr(value), 0) for value in fields["unmarked"])
        return MaskReading(labels, unmarked, grammar.flag(repr(fields["clear_is_unmarked"])))
