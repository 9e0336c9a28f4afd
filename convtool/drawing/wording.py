"""Numbers and layers in words, for titles and captions."""

from convtool.errors import counted
from convtool.layers.convolution import Convolution
from convtool.layers.layer import Layer
from convtool.layers.merge import Merge
from convtool.layers.pooling import Pooling
from convtool.layers.stage import Stage
from convtool.terms import Pair, dimensions

TURNED = "turned half a turn"
EXPONENT_FROM = 1e7  # Smaller numbers are written with all of their whole digits.
RANGE_DIGITS = 3
FLOAT32_DIGITS = 7
MERGE_IN_WORDS = {
    "add": "{} plus {}",
    "subtract": "{} minus {}",
    "multiply": "{} times {}",
    "divide": "{} divided by {}",
    "min": "the lesser of {} and {}",
    "max": "the greater of {} and {}",
    "concat": "{} followed by {}",
}


def number(value: float, digits: int = 4) -> str:
    """Write a value to so many significant digits."""
    if 10**digits <= abs(value) < EXPONENT_FROM:
        return f"{value:.0f}"
    return f"{value + 0:.{digits}g}"  # Adding 0 turns -0.0 into 0.0.


def operand(value: float) -> str:
    """Write a value so that it can follow an operator, which puts a negative one in brackets."""
    return f"({number(value)})" if value < 0 else number(value)


def range_ends(low: float, high: float) -> tuple[str, str]:
    """Write the two ends of a range, with enough digits to tell them apart."""
    for digits in range(RANGE_DIGITS, FLOAT32_DIGITS + 1):
        if number(low, digits) != number(high, digits):
            return number(low, digits), number(high, digits)
    return number(low, RANGE_DIGITS), number(high, RANGE_DIGITS)


def value_range(low: float, high: float) -> str:
    """Write a range as in "-1 to 2.5". The range of no values is given as inf and -inf."""
    if not low <= high:
        return "no finite values"
    if low == high:
        return number(low, RANGE_DIGITS)
    return " to ".join(range_ends(low, high))


def joined(*notes: str) -> str:
    """Join the notes that are not empty with commas."""
    return ", ".join(note for note in notes if note)


def printable(text: str) -> str:
    """Replace the characters that cannot be drawn, as a file's name may have."""
    return "".join(char if char.isprintable() else "\ufffd" for char in text)


def shortened(text: str, max_length: int) -> str:
    """Cut the middle out of a text that is too long."""
    if len(text) <= max_length:
        return text
    head = max_length // 2
    tail = max_length - head - 1
    return f"{text[:head]}…{text[-tail:]}"


def setting(name: str, value: Pair, default: Pair = (1, 1)) -> str:
    """Write a setting as in "stride 2" or "stride 2x1", or return "" if it has its default."""
    if value == default:
        return ""
    return f"{name} {value[0] if value[0] == value[1] else dimensions(value)}"


def layer_settings(layer: Layer | None) -> str:
    """Write the settings of a convolution or a pool, or return "" for any other layer."""
    if isinstance(layer, Convolution):
        return _convolution_settings(layer)
    if isinstance(layer, Pooling):
        return _pool_settings(layer)
    return ""


def _convolution_settings(layer: Convolution) -> str:
    sliding = layer.sliding
    notes = [
        f"{counted(len(layer.weight), 'filter')} of {dimensions(layer.weight.shape[1:])}",
        setting("stride", sliding.stride),
        setting("dilation", sliding.dilation),
        setting("padding", sliding.padding or (0, 0), default=(0, 0)),
    ]
    if sliding.mode in ("same", "full"):
        notes.append(f"mode {sliding.mode}")
    if sliding.border != "zero":
        notes.append(f"{sliding.border} border")
    if sliding.per_channel:
        notes.append("per channel")
    return joined(*notes)


def _pool_settings(layer: Pooling) -> str:
    if layer.size == "global":
        return f"{layer.method} of each map"
    # No stride is 0, so a pool's stride is always written, even when it is 1.
    stride = setting("stride", layer.stride or layer.size, default=(0, 0))
    notes = [f"{layer.method} of {dimensions(layer.size)}", stride]
    if layer.mode == "same":
        notes.append("mode same")
    if layer.ceil:
        notes.append("ceil")
    return joined(*notes)


def merge_in_words(stage: Stage) -> str:
    """Say what a merge joins, as in "input minus conv1", or return "" for any other stage."""
    if not isinstance(stage.layer, Merge):
        return ""
    return MERGE_IN_WORDS[stage.layer.operation].format(*stage.inputs)


def other_channels(count: int) -> str:
    """Name the channels that a sum lumps into one term."""
    return "the other channel" if count == 1 else f"the other {count} channels"


def is_turned(layer: Layer | None) -> bool:
    """Tell whether a layer turns its kernels half a turn, and whether that makes them look different."""
    if not isinstance(layer, Convolution) or layer.sliding.correlate:
        return False
    return bool((layer.weight != layer.weight[..., ::-1, ::-1]).any())
