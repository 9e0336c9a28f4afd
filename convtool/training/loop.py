"""The loop: batches, shared among threads in pieces that follow from shapes alone, so that a seed gives one
model for any number of them."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import numpy as np

from convtool.engine.maps import byte_count
from convtool.engine.session import arithmetic
from convtool.errors import ConvtoolError
from convtool.models.model import Stage
from convtool.models.network import Network
from convtool.training import chain
from convtool.training.loss import Score, class_weights, cross_entropy, means
from convtool.training.optimiser import Adam, Parameters, schedule
from convtool.training.samples import Samples
from convtool.training.standardising import Standard

Item = TypeVar("Item")
Value = TypeVar("Value")
PIECE_MULTIPLY_ADDS = 96_000_000  # with fewer, threads spend their time waiting for Python
PIECE_BYTES = 48 << 20
MOST_PIECES, FEWEST_IN_A_PIECE = 8, 16
USUAL_STEPS, USUAL_RATE = 1500, 0.01
SNAPSHOTS = 32


class Settings(NamedTuple):
    seed: int
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None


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
        (values, labels, _), count = training.samples, len(training.items)
        shape = values.shape[1:]
        self.used = chain.used_size(network, shape) if labels.ndim == 1 and len(shape) == 3 else None
        stages = list(network.stages(shape))
        self.weights = class_weights(labels[training.items], max(2, stages[-1].shape[0]))

        are_pixels = shape[1:] == (1, 1) and labels.ndim == 3
        usual_batch = 256 if are_pixels else min(128, max(16, 2 ** int(math.log2(1 + count / 64))))
        self.batch_size = min(count, settings.batch_size or usual_batch)
        self.steps_per_epoch = math.ceil(count / self.batch_size)
        self.epochs = settings.epochs or min(60, max(5, round(USUAL_STEPS / self.steps_per_epoch)))
        self.learning_rate = settings.learning_rate or USUAL_RATE * min(1, math.sqrt(self.batch_size / 32))

        self.piece_size = _piece_size(stages, self.batch_size)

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

            adam = Adam(
                {
                    key: value
                    for key, value in self.network.parameters().items()
                    if key.partition(".")[0] in self.learned
                }
            )
            chance = np.random.default_rng([self.seed, 1])
            for number in range(1, self.epochs + 1):
                scores: list[Score] = []
                for batch in _runs(chance.permutation(self.training.items), self.batch_size):
                    self._snapshot(adam, when_due=True)
                    scores += self._step(batch, adam, spread)
                    self._require_finite(scores[-1].loss, number)
                    on_step()
                    if self.is_stopping:
                        break
                epoch = Epoch(number, *means(scores), *self._validate(spread))
                self._require_finite(
                    epoch.loss
                    + (epoch.validation_loss or 0)
                    + sum(float(each.sum()) for each in adam.values.values()),
                    number,
                )
                self.history.append(epoch)
                if self.kept is None or epoch.merit > self.kept[0].merit:
                    self.kept = epoch, adam.values
                yield epoch
                if self.is_stopping:
                    break
            else:
                self.kept = epoch, adam.values
            self._snapshot(adam, when_due=False)

    def _step(self, batch: np.ndarray, adam: Adam, spread: Callable[..., Iterator[Any]]) -> list[Score]:
        def learn(piece: np.ndarray) -> tuple[Score, Parameters]:
            chance = np.random.default_rng([self.seed, 2, adam.steps, piece[0]])
            links = chain.forward(self.network, self._inputs(self.training, piece), chance)
            score, gradient = cross_entropy(links[-1].y, self.training.samples.labels[piece], self.weights)
            return score, chain.backward(links, gradient / self.batch_size, self.learned)

        scores, gradients = [], list[Parameters]()
        for score, gradient in spread(learn, _runs(batch, self.piece_size)):
            scores.append(score)
            if len(gradients) == MOST_PIECES:  # so that a huge batch needs no more memory
                gradients = [{key: np.add.reduce([each[key] for each in gradients]) for key in gradient}]
            gradients.append(gradient)
        rate = self.learning_rate * schedule((adam.steps + 0.5) / (self.epochs * self.steps_per_epoch))
        self.network = self.network.with_parameters(
            adam.step(gradients, rate, lambda *job: list(spread(*job)))
        )
        return scores

    def _validate(self, spread: Callable[..., Iterator[Any]]) -> tuple[float, ...]:
        if (part := self.validation) is None:
            return ()

        def judge(piece: np.ndarray) -> Score:
            scores = chain.forward(self.network, self._inputs(part, piece))[-1].y
            return cross_entropy(scores, part.samples.labels[piece], self.weights)[0]

        return means(list(spread(judge, _runs(part.items, self.piece_size))))

    def _inputs(self, part: Part, items: np.ndarray) -> np.ndarray:
        x = part.samples.floats(items)
        return self.standard.applied(x[:, :, : self.used[0], : self.used[1]] if self.used else x)

    def _snapshot(self, adam: Adam, when_due: bool) -> None:
        """More often at first, when the weights change fastest."""
        weight, steps = adam.values[f"{self.learned[0]}.weight"], self.epochs * self.steps_per_epoch
        if not when_due or adam.steps >= steps * (len(self.snapshots) / SNAPSHOTS) ** 2:
            shown = weight[: min(64, 1 + (1 << 18) // weight[0].size)].copy()
            self.snapshots.append((adam.steps / self.steps_per_epoch, shown))

    def _require_finite(self, value: float, epoch: int) -> None:
        if not math.isfinite(value):
            raise ConvtoolError(
                f"the loss stopped being finite in epoch {epoch}; "
                f"try a --learning-rate below {self.learning_rate:g}"
            )


def _piece_size(stages: Sequence[Stage], batch_size: int) -> int:
    work = batch_size * sum(stage.cost.multiply_adds for stage in stages)
    # Each piece also pays for a gradient of every weight.
    least_work = max(PIECE_MULTIPLY_ADDS, 100 * sum(stage.cost.parameters for stage in stages))
    worthwhile = min(MOST_PIECES, work / least_work, batch_size / FEWEST_IN_A_PIECE)
    pieces = 1 << round(math.log2(max(worthwhile, 2 if 3 * work > PIECE_MULTIPLY_ADDS else 1)))
    most = PIECE_BYTES // sum(byte_count(stage.shape) for stage in stages)
    while batch_size > pieces * max(1, most):
        pieces *= 2
    return math.ceil(batch_size / pieces)


def _runs(items: np.ndarray, length: int) -> list[np.ndarray]:
    return [items[first : first + length] for first in range(0, len(items), length)]
