"""What the rest of convtool asks of a network, ours or a trained one."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from convtool.channels import PICTURE, Channels
from convtool.engine.applying import apply_all
from convtool.engine.maps import STRIP_BYTES, Maps, from_array
from convtool.engine.result import Result
from convtool.engine.workers import SERIAL
from convtool.errors import unknown
from convtool.files.preparing import Loading
from convtool.layers.layer import Cost, Layer, Window
from convtool.terms import Pair, Shape

if TYPE_CHECKING:
    from convtool.network.mask_labels import MaskReading


class Field(NamedTuple):
    """The input pixels behind one value, and how far apart two neighbours' lie."""

    size: Pair = (1, 1)
    jump: Pair = (1, 1)

    def through(self, window: Window) -> "Field":
        (rows, columns), (down, across) = self
        size = rows + (window.extent[0] - 1) * down, columns + (window.extent[1] - 1) * across
        return Field(size, (down * window.stride[0], across * window.stride[1]))


class Stage(NamedTuple):
    name: str
    input: Shape
    shape: Shape
    cost: Cost
    field: Field
    layer: Layer | None = None  # where it is ours
    operator: str = ""  # where it is a graph's


def ends_in_probabilities(names: Sequence[str]) -> bool | None:
    """Tell whether these layers of a `--net` give probabilities.

    The answer is None if they only select or average values, and so give whatever kind they are fed.
    """
    changing = [name for name in names if not name.startswith(("flatten", "pool", "median", "dropout"))]
    return changing[-1].startswith(("sigmoid", "softmax")) if changing else None


class Model:
    recipe = ""
    """Tells this model from any other, with no folder names."""
    channels: int | None = None
    size: Pair | None = None
    white: float = 1
    zero_to_one = True
    """Whether it has random or trained weights, which are made for pixels from 0 to 1."""
    labels: Sequence[str] = ()
    """The classes' names, where the model knows them."""
    masks: "MaskReading | None" = None
    """How its masks were read, if convtool trained it on masks."""

    def names(self) -> list[str]:
        """Of the stages, in order."""
        raise NotImplementedError

    def final_name(self) -> str:
        return self.names()[-1]

    def resolve(self, name: str) -> str:
        if name not in self.names():
            raise unknown("layer", name, self.names())
        return name

    def resolve_all(self, names: Sequence[str]) -> list[str]:
        """From `--layer`, in the model's order."""
        if "all" in names:
            return self.names()
        order = {name: at for at, name in enumerate(self.names() if len(names) > 1 else ())}
        return sorted(dict.fromkeys(map(self.resolve, names)), key=lambda name: order.get(name, -1))

    def scores_name(self) -> str:
        """The class scores before the softmax or sigmoid that ends the model, or its result if none does."""
        *earlier, last = self.names()
        return earlier[-1] if earlier and last.startswith(("softmax", "sigmoid")) else last

    def is_sigmoid(self, name: str) -> bool:
        """Tell whether this stage holds probabilities, as it does after a sigmoid or a softmax."""
        return bool(ends_in_probabilities(self.names()[: self.names().index(name) + 1]))

    def class_names(self, name: str) -> Sequence[str]:
        return tuple(self.labels) if name in (self.final_name(), self.scores_name()) else ()

    def remark_on(self, result: Result) -> str | None:
        """Give a line for the user, if a result of this model would mislead without one."""
        return None

    def is_flat(self, name: str) -> bool:
        raise NotImplementedError

    def stages(self, shape: Shape, channels: Channels = PICTURE) -> list[Stage]:
        """For an input of this shape, or an error that names the layer it does not fit."""
        raise NotImplementedError

    def stages_to(self, name: str, shape: Shape, channels: Channels = PICTURE) -> list[Stage]:
        """Those that lead to a name which `resolve` gave. The last one bears that name."""
        return self.stages(shape, channels)[: self.names().index(name) + 1]

    def kernels(self, name: str) -> np.ndarray | None:
        """The (F, C, kh, kw) weights of a graph's stage, if it is a convolution. They slide as written."""
        return None

    def check(self, shape: Shape, channels: Channels = PICTURE) -> int:
        """That such an input fits. Returns about how many bytes the largest stage has."""
        raise NotImplementedError

    def evaluate(self, source: Maps, names: Sequence[str]) -> Iterator[Result]:
        """These stages, which are given in order."""
        raise NotImplementedError

    def surveys_volume(self) -> bool:
        """Whether it has a threshold whose level the slices of a Z volume share."""
        return False

    def for_volume(self, slices: Callable[[], Iterator[Maps]]) -> "Model":
        """Give this model with those levels set. `slices` goes through the volume each time that it is
        called."""
        return self

    def run_shifted(self, image: Maps, layer: str, offsets: np.ndarray, last: str) -> np.ndarray:
        """(M, K): the flat stage `last` of one image, with each of (M, C, 1, 1) offsets added to a layer."""
        (result,) = self.evaluate(image, [layer])
        maps, stages = result.whole().to_array(), self.stages_to(last, *image.form)
        later = [stage.layer for stage in stages[len(self.stages_to(layer, *image.form)) :] if stage.layer]
        group = max(1, STRIP_BYTES // maps.nbytes)

        def run(first: int) -> np.ndarray:
            return apply_all(later, from_array(maps + offsets[first : first + group], SERIAL)).to_array()

        return np.concatenate(list(image.workers.map(run, range(0, len(offsets), group))))[:, 0, 0]

    def last_dense(self, name: str) -> np.ndarray | None:
        """The (K, C) weights that make this stage, where asking is far quicker than `run_shifted`."""
        return None

    def adapt(self, loading: Loading) -> Loading:
        """With what the model needs, where the user has not said otherwise."""
        return loading._replace(
            gray=loading.gray or self.channels == 1,
            resize=loading.resize or self.size,
            white=self.white,
            zero_to_one=self.zero_to_one,
        )
