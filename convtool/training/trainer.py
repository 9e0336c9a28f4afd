"""The training loop: it takes batches through a network, and moves the weights to lower a loss."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from convtool.engine.session import arithmetic
from convtool.errors import ConvtoolError
from convtool.layers.layer import Parameters
from convtool.layers.stage import INPUT
from convtool.network import backpropagation
from convtool.network.network import Network
from convtool.training.loss import Loss, Totals, loss_and_accuracy
from convtool.training.optimiser import Adam
from convtool.training.samples import Subset
from convtool.training.schedule import MAX_SHARDS, Schedule
from convtool.training.shortcuts import pooling_first, without_unused_edges

ThreadMap = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]
"""This is `map`, on the threads."""

SNAPSHOTS = 32
SHOWN_FILTERS = 64
SHOWN_WEIGHTS = 1 << 18
# Each use of random numbers has a stream of its own, so that none disturbs another.
WEIGHTS_STREAM, ORDER_STREAM, DROPOUT_STREAM, PATCHES_STREAM = range(4)


class Epoch(NamedTuple):
    """The figures of one pass over the training samples. The fields are the keys of `train --json`."""

    epoch: int
    loss: float
    accuracy: float
    validation_loss: float | None = None
    validation_accuracy: float | None = None

    @property
    def merit(self) -> tuple[float, float]:
        """A key by which a better epoch sorts higher."""
        if self.validation_accuracy is None or self.validation_loss is None:
            return 0, -self.loss
        return self.validation_accuracy, -self.validation_loss


class Checkpoint(NamedTuple):
    """The learned parameters as they were at the end of an epoch."""

    epoch: Epoch
    parameters: Parameters


class Trainer:
    """It learns the parameters of the `learned` nodes of a network, whose output the loss judges."""

    def __init__(
        self,
        network: Network,
        learned: Sequence[str],
        loss: Loss,
        training: Subset,
        validation: Subset | None,
        schedule: Schedule,
        seed: int,
    ) -> None:
        self.network = without_unused_edges(pooling_first(network), training.sample_shape)
        self.learned = learned
        self.loss = loss
        self.training = training
        self.validation = validation
        self.schedule = schedule
        self.seed = seed
        parameters = network.parameters().items()
        self.adam = Adam({name: value for name, value in parameters if name.partition(".")[0] in learned})

        self.epochs: list[Epoch] = []
        self.snapshots: list[tuple[float, np.ndarray]] = []
        """The first learned weights, after so many epochs."""
        self.checkpoint: Checkpoint | None = None
        """The weights to keep: the last ones, or the best so far if the training is stopped."""
        self.is_stopping = False
        """Set this to end the training after the step that is under way."""

    def run(self, workers: int, on_step: Callable[[], object] = lambda: None) -> Iterator[Epoch]:
        """Train, and give each epoch's figures as it ends."""
        with ThreadPoolExecutor(workers) as pool:

            def thread_map(task: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
                is_shared = workers > 1 and len(items) > 1
                return pool.map(arithmetic()(task), items) if is_shared else map(task, items)

            rng = np.random.default_rng([self.seed, ORDER_STREAM])
            while len(self.epochs) < self.schedule.epochs:
                epoch = self._epoch(rng.permutation(self.training.items), thread_map, on_step)
                self.epochs.append(epoch)
                is_last = self.adam.steps == self.schedule.steps
                if is_last or self.checkpoint is None or epoch.merit > self.checkpoint.epoch.merit:
                    self.checkpoint = Checkpoint(epoch, self.adam.parameters)
                yield epoch
                if self.is_stopping:
                    break
        self._take_snapshot()

    def _epoch(self, order: np.ndarray, thread_map: ThreadMap, on_step: Callable[[], object]) -> Epoch:
        totals: list[Totals] = []
        for batch in _chunks(order, self.schedule.batch_size):
            # Snapshots come more often at first, when the weights change fastest.
            if self.adam.steps >= self.schedule.steps * (len(self.snapshots) / SNAPSHOTS) ** 2:
                self._take_snapshot()
            totals += self._step(batch, thread_map)
            on_step()
            if self.is_stopping:
                break
        figures = *loss_and_accuracy(totals), *self._validate(thread_map)
        self._require_finite(*figures, *(value.sum() for value in self.adam.parameters.values()))
        return Epoch(len(self.epochs) + 1, *figures)

    def _step(self, batch: np.ndarray, thread_map: ThreadMap) -> list[Totals]:
        def learn_from(shard: np.ndarray) -> tuple[Totals, Parameters]:
            rng = np.random.default_rng([self.seed, DROPOUT_STREAM, self.adam.steps, shard[0]])
            steps = self._forward(self.training, shard, rng)
            totals, gradient = self.loss(steps[-1].y, self.training.samples.targets[shard])
            self._require_finite(totals.loss, steps=steps)
            return totals, backpropagation.backward(steps, gradient / self.schedule.batch_size, self.learned)

        all_totals = []
        gradients: list[Parameters] = []
        for totals, gradient in thread_map(learn_from, _chunks(batch, self.schedule.shard_size)):
            all_totals.append(totals)
            if len(gradients) == MAX_SHARDS:  # They are added up, so that a huge batch needs no more memory.
                gradients = [_summed(gradients)]
            gradients.append(gradient)
        rate = self.schedule.rate_at(self.adam.steps)
        parameters = self.adam.step(gradients, rate, lambda task, items: list(thread_map(task, items)))
        self.network = self.network.with_parameters(parameters)
        return all_totals

    def _validate(self, thread_map: ThreadMap) -> tuple[float, ...]:
        subset = self.validation
        if subset is None:
            return ()

        def judge(shard: np.ndarray) -> Totals:
            scores = self._forward(subset, shard)[-1].y
            totals, _ = self.loss(scores, subset.samples.targets[shard])
            return totals

        return loss_and_accuracy(list(thread_map(judge, _chunks(subset.items, self.schedule.shard_size))))

    def _forward(
        self, subset: Subset, indices: np.ndarray, rng: np.random.Generator | None = None
    ) -> list[backpropagation.Step]:
        return backpropagation.forward(self.network, {INPUT: subset.samples.floats(indices)}, rng)

    def _take_snapshot(self) -> None:
        first_parameter = next(iter(self.adam.parameters.values()))
        weight = np.atleast_2d(first_parameter)
        shown = weight[: min(SHOWN_FILTERS, 1 + SHOWN_WEIGHTS // weight[0].size)].copy()
        self.snapshots.append((self.adam.steps / self.schedule.steps_per_epoch, shown))

    def _require_finite(self, *values: float, steps: Sequence[backpropagation.Step] = ()) -> None:
        """Raise an error unless these values are finite. It names the first of the steps that is not."""
        if all(map(math.isfinite, values)):
            return
        message = f"the loss stopped being finite in epoch {len(self.epochs) + 1}"
        if node := next((step.node for step in steps if not np.isfinite(step.y).all()), None):
            message += f", since {node.name} ({node.text}) gave an infinity or NaN"
        if self.adam.steps:  # Before the first step, the learning rate has had no effect.
            message += f"; try a --learning-rate below {self.schedule.learning_rate:g}"
        raise ConvtoolError(message)


def _summed(gradients: Sequence[Parameters]) -> Parameters:
    return {name: np.add.reduce([gradient[name] for gradient in gradients]) for name in gradients[0]}


def _chunks(indices: np.ndarray, size: int) -> list[np.ndarray]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]
