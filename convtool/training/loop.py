"""The loop: batches, shared among threads in pieces that follow from shapes alone, so that a seed gives one
model for any number of them."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np

from convtool.engine.session import arithmetic
from convtool.errors import ConvtoolError
from convtool.network.network import Network
from convtool.training import chain
from convtool.training.loss import Score, class_weights, cross_entropy, means
from convtool.training.optimiser import Adam, Parameters, schedule
from convtool.training.pace import MOST_PIECES, Settings, pace_for
from convtool.training.samples import Samples
from convtool.training.standardising import Standard

Item = TypeVar("Item")
Value = TypeVar("Value")
Spread = Callable[..., Iterator[Any]]  # as `map`, on the threads
SNAPSHOTS, SHOWN_FILTERS, SHOWN_WEIGHTS = 32, 64, 1 << 18


class Epoch(NamedTuple):
    epoch: int
    loss: float
    accuracy: float
    validation_loss: float | None = None
    validation_accuracy: float | None = None

    @property
    def merit(self) -> tuple[float, float]:
        if self.validation_accuracy is None or self.validation_loss is None:
            return 0, -self.loss
        return self.validation_accuracy, -self.validation_loss


class Part(NamedTuple):
    """Some of the samples, without a copy of them."""

    samples: Samples
    items: np.ndarray


class Training:
    """Of a network that ends in its scores before softmax."""

    def __init__(
        self,
        network: Network,
        learned: Sequence[str],
        standard: Standard,
        training: Part,
        validation: Part | None,
        settings: Settings,
    ) -> None:
        self.network, self.learned, self.standard = chain.pooling_first(network), learned, standard
        self.training, self.validation, self.seed = training, validation, settings.seed
        shape, labels = training.samples.values.shape[1:], training.samples.labels
        self.used = chain.used_size(network, shape) if labels.ndim == 1 and len(shape) == 3 else None
        stages = list(network.stages(shape))
        self.weights = class_weights(labels[training.items], max(2, stages[-1].shape[0]))
        self.pace = pace_for(stages, len(training.items), settings)
        self.adam = Adam(
            {key: value for key, value in network.parameters().items() if key.partition(".")[0] in learned}
        )

        self.history: list[Epoch] = []
        self.snapshots: list[tuple[float, np.ndarray]] = []  # the first weights, after so many epochs
        self.kept: tuple[Epoch, Parameters] | None = None
        self.is_stopping = False

    def run(self, workers: int, on_step: Callable[[], object] = lambda: None) -> Iterator[Epoch]:
        """It keeps the last weights; or the best, if `is_stopping` is set on the way."""
        with ThreadPoolExecutor(workers) as pool:

            def spread(task: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
                is_shared = workers > 1 and len(items) > 1
                return pool.map(arithmetic()(task), items) if is_shared else map(task, items)

            chance = np.random.default_rng([self.seed, 1])
            while len(self.history) < self.pace.epochs:
                epoch = self._epoch(chance.permutation(self.training.items), spread, on_step)
                self.history.append(epoch)
                if (
                    self.kept is None
                    or epoch.merit > self.kept[0].merit
                    or self.adam.steps == self.pace.steps
                ):
                    self.kept = epoch, self.adam.values
                yield epoch
                if self.is_stopping:
                    break
        self._snapshot()

    def _epoch(self, items: np.ndarray, spread: Spread, on_step: Callable[[], object]) -> Epoch:
        scores: list[Score] = []
        for batch in _runs(items, self.pace.batch_size):
            # More often at first, when the weights change fastest.
            if self.adam.steps >= self.pace.steps * (len(self.snapshots) / SNAPSHOTS) ** 2:
                self._snapshot()
            scores += self._step(batch, spread)
            self._require_finite(scores[-1].loss)
            on_step()
            if self.is_stopping:
                break
        measures = *means(scores), *self._validate(spread)
        self._require_finite(*measures, *(each.sum() for each in self.adam.values.values()))
        return Epoch(len(self.history) + 1, *measures)

    def _step(self, batch: np.ndarray, spread: Spread) -> list[Score]:
        def learn(piece: np.ndarray) -> tuple[Score, Parameters]:
            chance = np.random.default_rng([self.seed, 2, self.adam.steps, piece[0]])
            links = chain.forward(self.network, self._inputs(self.training, piece), chance)
            score, gradient = cross_entropy(links[-1].y, self.training.samples.labels[piece], self.weights)
            return score, chain.backward(links, gradient / self.pace.batch_size, self.learned)

        scores, gradients = [], list[Parameters]()
        for score, gradient in spread(learn, _runs(batch, self.pace.piece_size)):
            scores.append(score)
            if len(gradients) == MOST_PIECES:  # so that a huge batch needs no more memory
                gradients = [{key: np.add.reduce([each[key] for each in gradients]) for key in gradient}]
            gradients.append(gradient)
        rate = self.pace.learning_rate * schedule((self.adam.steps + 0.5) / self.pace.steps)
        self.network = self.network.with_parameters(
            self.adam.step(gradients, rate, lambda *job: list(spread(*job)))
        )
        return scores

    def _validate(self, spread: Spread) -> tuple[float, ...]:
        if (part := self.validation) is None:
            return ()

        def judge(piece: np.ndarray) -> Score:
            scores = chain.forward(self.network, self._inputs(part, piece))[-1].y
            return cross_entropy(scores, part.samples.labels[piece], self.weights)[0]

        return means(list(spread(judge, _runs(part.items, self.pace.piece_size))))

    def _inputs(self, part: Part, items: np.ndarray) -> np.ndarray:
        x = part.samples.floats(items)
        return self.standard.applied(x[:, :, : self.used[0], : self.used[1]] if self.used else x)

    def _snapshot(self) -> None:
        weight = self.adam.values[f"{self.learned[0]}.weight"]
        shown = weight[: min(SHOWN_FILTERS, 1 + SHOWN_WEIGHTS // weight[0].size)].copy()
        self.snapshots.append((self.adam.steps / self.pace.steps_per_epoch, shown))

    def _require_finite(self, *values: float) -> None:
        if not all(map(math.isfinite, values)):
            raise ConvtoolError(
                f"the loss stopped being finite in epoch {len(self.history) + 1}; "
                f"try a --learning-rate below {self.pace.learning_rate:g}"
            )


def _runs(items: np.ndarray, length: int) -> list[np.ndarray]:
    return [items[first : first + length] for first in range(0, len(items), length)]
