"""A model is a network together with how it is fed and what its classes are called."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Self

from convtool import limits
from convtool.banks.random import BlankInitialiser
from convtool.channels import Form
from convtool.engine.maps import Maps, byte_count
from convtool.engine.result import Result
from convtool.errors import about
from convtool.files.preparing import Loading
from convtool.layers.stage import INPUT, Stage
from convtool.network import running
from convtool.network.network import Network
from convtool.network.node import Node
from convtool.terms import DEFAULT_SEED, Pair, Shape

if TYPE_CHECKING:
    from convtool.network.mask_labels import MaskReading

CACHED_BUILDS = 4
GRAPH_MAPS = 64  # The largest stage of an imported model is taken to be this many maps of its input's size.


class Model:
    """What `--net` or `--model` stands for."""

    channels: int | None = None
    """How many channels it takes, if that is fixed."""
    size: Pair | None = None
    """The size that pictures are brought to, if it has one."""
    labels: Sequence[str] = ()
    """The names of its classes, if it knows them."""
    masks: "MaskReading | None" = None
    """How its masks were read, if convtool trained it on masks."""
    options_in_graph: Sequence[str] = ()
    """The options of preparation that it carries out itself, if convtool exported it."""

    def __init__(self, network: Network, seed: int | None = DEFAULT_SEED, files: Sequence[str] = ()) -> None:
        """`files` are those that it was read from. Without a seed it can be measured, but not run."""
        self.network = network
        self.seed = seed
        self.files = list(files)
        self.class_stages = {network.output, network.scores_name()}
        """The stages that have a value or a map for each class."""
        self.volume_nodes = _sharing_statistics(network.nodes)
        """The nodes that measure all the slices of a Z volume together, as a mean threshold does."""
        self._builds: dict[tuple[Shape, bool], tuple[Network, int]] = {}

    @classmethod
    def of(cls, nodes: Sequence[Node], seed: int | None = DEFAULT_SEED, files: Sequence[str] = ()) -> "Model":
        """Make a model from a chain of nodes that `make_node` made."""
        limits.check("the number of layers", len(nodes), limits.LAYERS)
        return Model(Network().then(nodes), seed, files)

    @cached_property
    def recipe(self) -> str:
        """Text that tells this model from any other, with no folder names."""
        return _recipe_of(self.network.nodes, self.seed)

    def adapt(self, loading: Loading) -> Loading:
        """Complete the user's loading options with what the model needs."""
        return loading._replace(
            zero_to_one=any(node.layer.expects_zero_to_one() for node in self.network.nodes)
        )

    def class_names(self, name: str) -> Sequence[str]:
        """Return the names of the classes, if this stage holds them."""
        return tuple(self.labels) if name in self.class_stages else ()

    def network_for(self, form: Form) -> Network:
        """Build the network for such an input, or raise an error that names the layer it does not fit."""
        return self._built(form)[0]

    def largest_stage_bytes(self, form: Form) -> int:
        """Return about how large the largest stage is for such an input."""
        return self._built(form)[1]

    def _built(self, form: Form) -> tuple[Network, int]:
        # Weights depend on the channels only through whether a 2-D kernel sees their luma.
        key = form.shape, form.channels.has_luma(form.shape[0])
        built = self._builds.get(key)
        if built is None:
            if len(self._builds) >= CACHED_BUILDS:
                self._builds.clear()
            network = self._build(form)
            if network.graph:  # Its real stages would take a trial run.
                largest = GRAPH_MAPS * byte_count(form.shape[1:])
            else:
                largest = max(byte_count(stage.shape) for stage in network.stages(form.shape))
            built = self._builds[key] = network, largest
        return built

    def _build(self, form: Form) -> Network:
        network = self.network.build(form, self.seed)
        return self.masks.with_labels_out(network, form.shape, self.class_stages) if self.masks else network

    def check_first_layer(self, form: Form) -> None:
        """Raise an error unless the first layer has weights for these channels, whatever the input's size."""
        first = self.network.nodes[0]
        with about(first.name):
            first.layer.build([form] * len(first.inputs), BlankInitialiser())

    def stages(self, form: Form, last: str | None = None) -> list[Stage]:
        """Describe every stage for such an input, or only those that lead to `last`."""
        return self.network_for(form).stages(form.shape, last)

    def results(self, source: Maps, names: Sequence[str]) -> Iterator[Result]:
        """Give these stages of some prepared images, in turn."""
        return running.results(self.network_for(source.form), {INPUT: source}, names)

    def result(self, source: Maps, name: str | None = None) -> Result:
        """Return one stage of some prepared images. By default it is the output."""
        return next(self.results(source, [name or self.network.output]))

    def for_volume(self, slices: Callable[[], Iterator[Maps]]) -> Self:
        """Return the model with its `volume_nodes` measured. Each call of `slices` reads the volume."""
        from convtool.network.volumes import fitted_to_volume

        def stage_of_slices(network: Network, name: str) -> Iterator[Maps]:
            return (running.output_of(network._replace(output=name), each) for each in slices())

        network = self.network_for(next(slices()).form)
        return self._with_network(fitted_to_volume(network, self.volume_nodes, stage_of_slices))

    def followed_by(
        self, nodes: Sequence[Node], stages: Sequence[str], seed: int | None
    ) -> tuple[Self, list[str]]:
        """Add the nodes of `--then` after each of these stages. Also name the stage that each chain gives."""
        limits.check("the number of layers", len(nodes), limits.LAYERS)
        network, outputs = self.network, []
        for stage in stages:
            network = network.then(nodes, follows=stage)
            outputs.append(network.output)
        added = network.nodes[len(self.network.nodes) :]
        model = self._with_network(network)
        model.seed = seed
        model.recipe = f"{self.recipe} then {_recipe_of(nodes, seed)}"
        model.class_stages = self.class_stages | {
            node.name for node in added if node.follows in self.class_stages
        }
        model.volume_nodes = self.volume_nodes + _sharing_statistics(added)
        return model, outputs

    def with_labels(self, labels: Sequence[str]) -> Self:
        """Return the model with the class names of `--labels`. They also name whatever `--then` makes."""
        model = self._with_network(self.network)
        model.labels = labels
        model.class_stages = self.class_stages | {node.name for node in self.network.nodes if node.follows}
        return model

    def _with_network(self, network: Network) -> Self:
        model = copy(self)
        model.recipe = self.recipe
        model.network = network
        model._builds = {}
        return model


def _recipe_of(nodes: Sequence[Node], seed: int | None) -> str:
    words = [node.text for node in nodes]
    if any(node.layer.needs_starting_weights() for node in nodes):
        words.append(f"seed={seed}")
    return " ".join(words)


def _sharing_statistics(nodes: Sequence[Node]) -> list[str]:
    return [node.name for node in nodes if node.layer.shares_statistics_in_volume()]
