"""Numbers and layers in words, for titles and captions."""

from convtool.errors import counted
from convtool.layers.convolution import Convolution
from convtool.layers.layer import Layer
from convtool.layers.pooling import Pooling
from convtool.terms import Pair, dimensions

TURNED = "turned half a turn"


def number(value: float, digits: int = 4) -> str:
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e7 else f"{value + 0:.{digits}g}"


def factor(value: float) -> str:
    """A number that can follow a sign."""
    return f"({number(value)})" if value < 0 else number(value)


def ends(low: float, high: float) -> tuple[str, str]:
    """With enough digits to tell them apart."""
    digits = next((digits for digits in range(3, 8) if number(low, digits) != number(high, digits)), 3)
    return number(low, digits), number(high, digits)


def span(low: float, high: float) -> str:
    if not low <= high:
        return "no finite values"
    return number(low, 3) if low == high else " to ".join(ends(low, high))


def joined(*notes: str) -> str:
    return ", ".join(filter(None, notes))


def setting(name: str, value: Pair, usual: Pair = (1, 1)) -> str:
    return "" if value == usual else f"{name} {value[0] if value[0] == value[1] else dimensions(value)}"


def settings(layer: Layer | None) -> str:
    """Of a convolution or a pool. Other layers have none here."""
    if isinstance(layer, Convolution):
        sliding = layer.sliding
        return joined(
            f"{counted(len(layer.weight), 'filter')} of {dimensions(layer.weight.shape[1:])}",
            setting("stride", sliding.stride),
            setting("dilation", sliding.dilation),
            setting("padding", sliding.padding or (0, 0), (0, 0)),
            f"mode {sliding.mode}" * (sliding.mode in ("same", "full")),
            f"{sliding.border} border" * (sliding.border != "zero"),
            "per channel" * sliding.per_channel,
        )
    if isinstance(layer, Pooling):
        if layer.size == "global":
            return f"{layer.method} of each map"
        return joined(
            f"{layer.method} of {dimensions(layer.size)}",
            setting("stride", layer.stride or layer.size, (0, 0)),
            "mode same" * (layer.mode == "same"),
            "ceil" * layer.ceil,
        )
    return ""


def is_turned(layer: Layer | None) -> bool:
    """Whether its kernels lie on the image otherwise than they were written."""
    if not isinstance(layer, Convolution) or layer.sliding.correlate:
        return False
    return bool((layer.weight != layer.weight[..., ::-1, ::-1]).any())
