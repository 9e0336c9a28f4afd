"""Run a network on the engine."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from convtool.engine import storing
from convtool.engine.applying import apply, apply_all
from convtool.engine.maps import Maps, byte_count
from convtool.engine.result import Result
from convtool.layers.layer import Layer
from convtool.layers.stage import INPUT
from convtool.network.network import Network
from convtool.network.node import Node


class _Chain(NamedTuple):
    """A stage, as the layers that make it from some maps. Nothing has been computed for them yet."""

    source: Maps
    layers: tuple[Layer, ...] = ()

    def maps(self) -> Maps:
        return apply_all(self.layers, self.source)


def results(network: Network, given: Mapping[str, Maps], names: Sequence[str]) -> Iterator[Result]:
    """Give these stages of a built network in turn. `given` holds the input, or any stages to start from."""
    run = _Run(network, given, names)
    return map(run.result, names)


def output_of(network: Network, source: Maps) -> Maps:
    """Return the output of a built network."""
    return next(results(network, {INPUT: source}, [network.output])).whole()


class _Run:
    """One input's way through a network. It keeps each stage until the last use of it."""

    def __init__(self, network: Network, given: Mapping[str, Maps], names: Sequence[str]) -> None:
        self.network = network
        self.given = set(given)
        self.stages = {name: _Chain(maps) for name, maps in given.items()}
        nodes = network.nodes_needed_for(names, given)
        own_names = {node.name for node in network.nodes}
        self.readers = Counter(name for node in nodes if node.name in own_names for name in node.inputs)
        """How many nodes read each stage."""
        self.uses_left = self.readers + Counter(names)
        """The same, but counting the caller too, and counting down as the run goes on."""
        if network.graph:
            # One run of an imported model gives all the stages that are needed of it.
            imported = [node.name for node in nodes if node.name not in own_names]
            maps = network.graph.maps(given[INPUT], imported)
            self.stages |= {name: _Chain(each) for name, each in zip(imported, maps, strict=True)}
        self.made = set(self.stages)
        for name in given:
            self._keep(name, self.stages[name])

    def result(self, name: str) -> Result:
        for node in self.network.nodes_needed_for([name], self.made):
            self._keep(node.name, self._chain_for(node))
            self.made.add(node.name)
        return Result(*self._use(name))

    def _chain_for(self, node: Node) -> _Chain:
        inputs = [self._use(name) for name in node.inputs]
        if len(inputs) == 1:
            return _Chain(inputs[0].source, (*inputs[0].layers, node.layer))
        return _Chain(apply(node.layer, *(chain.maps() for chain in inputs)))

    def _use(self, name: str) -> _Chain:
        self.uses_left[name] -= 1
        return self.stages[name] if self.uses_left[name] else self.stages.pop(name)

    def _keep(self, name: str, chain: _Chain) -> None:
        """Keep a stage so that its several uses, if it has them, do not multiply the work behind it."""
        if self.readers[name] > 1:
            waiting = (self.stages[other] for other in self.stages.keys() - self.given)
            held = sum(byte_count(other.source.shape) for other in waiting)
            # Two readers may each compute a large stage. With more, that would cost more than storing it.
            keep = storing.for_two_passes if self.readers[name] == 2 else storing.stored
            chain = _Chain(keep(chain.maps(), held))
        elif self.uses_left[name] > 1 and storing.is_small(Result(*chain).shape):
            chain = _Chain(storing.stored(chain.maps()))
        self.stages[name] = chain
