"""The model that `train` writes: a safetensors file with a record of its layers. docs/training.md gives the
format."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from convtool import grammar, limits
from convtool.banks.bank import Bank, check_shape, checksum, finite_floats
from convtool.banks.random import Draws
from convtool.channels import Channels
from convtool.errors import ConvtoolError, about, parsing, unknown
from convtool.files.array_reading import ArrayReading
from convtool.files.nodata_text import typed_nodata
from convtool.files.preparing import Loading
from convtool.layers.convolution import Convolution
from convtool.layers.dense import Dense
from convtool.layers.layer import Layer
from convtool.layers.sliding import Sliding
from convtool.network.blueprint import Blueprint, Step, step
from convtool.network.mask_labels import MaskReading, format_1_reading, labels_named
from convtool.network.pending import Pending
from convtool.network.table import LAYERS
from convtool.terms import ALPHA_RULES, FITS, RESAMPLINGS, Shape, dimensions

Tensors = dict[str, np.ndarray | None]  # None for one of another type than float32
VERSION = 2
RECORD_KEY = "convtool"
MOST_RECORD_BYTES = 16 << 20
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
ARRAY_KEYS = ("channels", "shape", "float_scale", "integer_scale")
MASK_KEYS = ("unmarked", "clear_is_unmarked")
SLIDING_KEYS = ("mode", "stride", "dilation", "padding", "border", "per-channel")
CONV_KEYS = {key: LAYERS["conv"].keys[key] for key in SLIDING_KEYS} | dict.fromkeys(
    ("turned", "planar"), grammar.flag
)


class _Settled(Pending):
    """A layer that has its weights, whatever comes in."""

    is_random = False

    def __init__(self, layer: Convolution | Dense) -> None:
        self.settled, self.arguments = layer, []
        if isinstance(layer, Convolution):
            moves = layer.sliding._replace(correlate=False)._asdict().items()
            changed = {key: value for key, value in moves if value != Sliding._field_defaults[key]}
            flags = ["turned"] * (not layer.sliding.correlate) + ["planar"] * (layer.weight.ndim == 3)
            self.arguments = [*(grammar.written(*item) for item in changed.items()), *flags]

    def layer(self, shape: Shape, channels: Channels, draws: Draws) -> Layer:
        return self.settled


class SavedModel(Blueprint):
    files: Sequence[str] = ()  # that it reads besides its own

    def __init__(
        self,
        layers: Sequence[tuple[str, Layer]],
        channels: int,
        loading: Loading,
        labels: Sequence[str],
        masks: MaskReading | None = None,
        version: int = VERSION,
    ) -> None:
        """Each layer comes with its kind, which is its name in the table of layers."""
        super().__init__(
            [
                Step(kind, _Settled(each) if isinstance(each, Convolution | Dense) else each)
                for kind, each in layers
            ]
        )
        self.channels, self.size, self.white = channels, loading.resize, loading.white
        self.loading, self.labels = loading, tuple(labels)
        self.masks, self.version = masks, version
        self.settled = {name: layer for name, (_, layer) in zip(self.steps, layers, strict=True)}
        record = np.frombuffer(json.dumps(self.record()).encode(), np.uint8)
        self.recipe = f"model@{checksum(record, *self.tensors().values())}"

    def layers(self, shape: Shape, channels: Channels) -> Iterator[Layer]:
        if shape[0] != self.channels:
            raise ConvtoolError(
                f"the model takes {self.channels} channel{'s' * (self.channels != 1)}, "
                f"but the input, {dimensions(shape)}, has {shape[0]}"
            )
        return super().layers(shape, channels)

    def adapt(self, loading: Loading) -> Loading:
        usual = Loading._field_defaults
        given = {key: value for key, value in loading._asdict().items() if value != usual[key]}
        return self.loading._replace(zero_to_one=True)._replace(**given)

    def surveys_volume(self) -> bool:
        return False  # Training gave each slice its own threshold level.

    def bank(self, name: str | None = None) -> Bank:
        """The kernels and biases of a convolution: by default, the first."""
        convolutions = {key: layer for key, layer in self.settled.items() if isinstance(layer, Convolution)}
        if (name := name or next(iter(convolutions), "conv1")) not in convolutions:
            raise unknown("convolution", name, convolutions)
        layer = convolutions[name]
        return Bank(layer.weight, layer.sliding.correlate, layer.bias, layer.labels)

    def record(self) -> dict[str, Any]:
        settings = {key: getattr(self.loading, key) for key in PREPARATION}
        mean, deviation = self.loading.normalize or ((), ())
        record = {
            "version": self.version,
            "channels": self.channels,
            "preparation": [
                grammar.written(*item)
                for item in settings.items()
                if item[1] != Loading._field_defaults[item[0]]
            ],
            "mean": mean,
            "deviation": deviation,
            "layers": [each.text for each in self.steps.values()],
            "maps": {
                name: layer.labels
                for name, layer in self.settled.items()
                if isinstance(layer, Convolution) and layer.labels
            },
            "classes": self.labels,
        }
        if self.version == 1:
            return record
        return record | {
            "arrays": self.loading.arrays and {key: getattr(self.loading.arrays, key) for key in ARRAY_KEYS},
            "masks": self.masks and {key: getattr(self.masks, key) for key in MASK_KEYS},
        }

    def tensors(self) -> dict[str, np.ndarray]:
        """As PyTorch has them: kernels have four axes, and slide as written."""
        tensors: dict[str, np.ndarray] = {}
        for name, layer in self.settled.items():
            own = layer.parameters() | (
                {"weight": layer.kernels.weights} if isinstance(layer, Convolution) else {}
            )
            tensors |= {f"{name}.{key}": np.ascontiguousarray(array) for key, array in own.items()}
        return tensors


def write_model(out: BinaryIO, model: SavedModel) -> None:
    from safetensors.numpy import save

    out.write(save(model.tensors(), {RECORD_KEY: json.dumps(model.record())}))


def read_saved(path: str) -> SavedModel | None:
    """None if the file holds only tensors."""
    from safetensors import safe_open

    with parsing("safetensors"), safe_open(path, framework="numpy") as file:
        if (text := (file.metadata() or {}).get(RECORD_KEY)) is None:
            return None
        limits.check("the size of its record", len(text), MOST_RECORD_BYTES)
        stored = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
        count = sum(math.prod(each.get_shape()) for each in stored.values())
        limits.check("the number of weights", count, 2 * limits.WEIGHTS)
        tensors = {name: file.get_tensor(name) for name, each in stored.items() if each.get_dtype() == "F32"}
    with parsing("model"):
        return _from_record(json.loads(text), dict.fromkeys(stored) | tensors)


def _from_record(record: dict[str, Any], tensors: Tensors) -> SavedModel:
    with about("version"):
        version = grammar.whole(repr(record["version"]))
    if version > VERSION:
        raise ConvtoolError(f"this model is in format {version}, from a newer convtool; upgrade to read it")
    with about("channels"):
        channels = grammar.whole(repr(record["channels"]), 1, limits.FILTERS)
    texts = _texts(record, "layers")
    # Format 1 kept the bytes of a folder's name that are not UTF-8 as surrogates, which cannot be printed.
    labels = [
        name.encode(errors="surrogateescape").decode(errors="backslashreplace")
        for name in _texts(record, "classes")
    ]
    limits.check("the number of layers", len(texts), limits.LAYERS)
    if not texts:
        raise ConvtoolError("its record has no layers")
    layers: list[tuple[str, Layer]] = []
    for text in texts:
        kind, items = grammar.split_call(text)
        if kind not in LAYERS:
            raise unknown("layer", kind, LAYERS)
        name = f"{kind}{1 + sum(kind == earlier for earlier, _ in layers)}"
        with about(name):
            maps = _texts(record["maps"], name) if name in record["maps"] else []
            layers.append((kind, _layer(kind, items, tensors, name, maps)))
    loading = _loading(record, channels)
    if version == 1:
        arrays = ArrayReading(channels, float_scale=loading.white, white=loading.white, is_format_1=True)
        loading, masks = loading._replace(arrays=arrays), format_1_reading(labels)
    else:
        loading, masks = loading._replace(arrays=_arrays(record["arrays"])), _masks(record["masks"], labels)
    model = SavedModel(layers, channels, loading, labels, masks, version)
    # Without a size of its own, any size will do that no window outgrows.
    shape: Shape = (channels, *(model.size or (limits.WHOLE_NUMBER,) * 2))
    for name, layer in model.settled.items():
        with about(name):
            shape = layer.output_shape(shape)
    if len(labels) != max(2, shape[0]):
        raise ConvtoolError(f"it has {len(labels)} classes for {shape[0]} outputs")
    return model


def _texts(record: dict[str, Any], key: str) -> list[str]:
    if not isinstance(texts := record[key], list) or not all(isinstance(each, str) for each in texts):
        raise ConvtoolError(f"`{key}` in its record is not a list of texts")
    return texts


def _loading(record: dict[str, Any], channels: int) -> Loading:
    with about("preparation"):
        readers = {grammar.key_of(key): reader for key, reader in PREPARATION.items()}
        loading = Loading(**grammar.read_arguments(_texts(record, "preparation"), readers))
        loading.check_size((channels, *(loading.resize or (1, 1))))
        mean = tuple(grammar.number(repr(each)) for each in record["mean"])
        deviation = tuple(grammar.positive(repr(each)) for each in record["deviation"])
    if len(mean) != len(deviation) or len(mean) not in (0, 1, channels):
        raise ConvtoolError(
            f"it has {len(mean)} means and {len(deviation)} deviations for {channels} channels"
        )
    return loading._replace(normalize=(mean, deviation) if mean else None)


def _arrays(fields: dict[str, Any] | None) -> ArrayReading | None:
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


def _masks(fields: dict[str, Any] | None, classes: Sequence[str]) -> MaskReading | None:
    if fields is None:
        return None
    with about("masks"):
        if (labels := labels_named(classes)) is None:
            raise ConvtoolError("the model's classes are not the labels of a mask")
        unmarked = tuple(grammar.whole(repr(value), 0) for value in fields["unmarked"])
        return MaskReading(labels, unmarked, grammar.flag(repr(fields["clear_is_unmarked"])))


def _layer(kind: str, items: list[str], tensors: Tensors, name: str, maps: list[str]) -> Layer:
    """No setting of these can name a file."""
    if kind not in ("conv", "dense"):
        layer = step(kind, **grammar.read_arguments(items, LAYERS[kind].keys)).layer
        assert isinstance(layer, Layer)
        return layer
    settings = grammar.read_arguments(items, CONV_KEYS if kind == "conv" else {})
    weight = _tensor(tensors, f"{name}.weight")
    bias = _tensor(tensors, f"{name}.bias") if f"{name}.bias" in tensors else None
    turned, planar = settings.pop("turned", False), settings.pop("planar", False)
    if weight.ndim != (4 if kind == "conv" else 2) or (planar and weight.shape[1] != 1):
        raise ConvtoolError(f"its weight has shape {weight.shape}, which does not suit it")
    if (bias is not None and bias.shape != weight.shape[:1]) or len(maps) not in (0, len(weight)):
        raise ConvtoolError(f"its biases or the names of its maps do not match its {len(weight)} outputs")
    if kind == "dense":
        return Dense(weight, bias)
    check_shape(weight.shape)
    weight = weight[..., ::-1, ::-1] if turned else weight
    return Convolution(
        weight[:, 0] if planar else weight, bias, Sliding(correlate=not turned, **settings), tuple(maps)
    )


def _tensor(tensors: Tensors, name: str) -> np.ndarray:
    if (values := tensors.get(name)) is None or not values.size:
        raise ConvtoolError(f"there is no float32 tensor {name}")
    return finite_floats(values, f"values of {name}")
