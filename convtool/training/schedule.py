"""How long to train, in what batches and at what rate: as the user says, or else as suits the data."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from convtool.engine.maps import byte_count
from convtool.layers.stage import Stage

DEFAULT_STEPS = 1500
FEWEST_EPOCHS, MAX_EPOCHS = 5, 60
DEFAULT_RATE = 0.01
FULL_RATE_BATCH = 32  # Smaller batches get a lower rate.
WARM_UP = 0.15  # The rate rises for this share of the steps.
SMALLEST_BATCH, LARGEST_BATCH = 16, 128
BATCH_OF_PIXELS = 256
BATCHES_PER_EPOCH = 128  # Batches grow, by powers of two, until an epoch has no more of them than this.

# Threads share a batch in shards. With less work in a shard than this, they spend their time on Python.
SHARD_MULTIPLY_ADDS = 96_000_000
MULTIPLY_ADDS_PER_WEIGHT = 100  # Each shard also pays for a gradient of every weight.
SHARD_BYTES = 48 << 20
MAX_SHARDS = 8
SMALLEST_SHARD = 16


class Settings(NamedTuple):
    """What the user asks for. None leaves the choice to convtool."""

    seed: int
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None


class Schedule(NamedTuple):
    """The length of a training, the size of its steps and their learning rates."""

    epochs: int
    steps_per_epoch: int
    batch_size: int
    shard_size: int
    """How many samples of a batch one thread takes."""
    learning_rate: float
    """The rate at its peak."""

    @property
    def steps(self) -> int:
        """The number of steps in the whole training."""
        return self.epochs * self.steps_per_epoch

    def rate_at(self, step: int) -> float:
        """Return the rate for a step, counted from 0. It goes straight up, and then straight down to 0."""
        progress = (step + 0.5) / self.steps
        return self.learning_rate * min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))


def schedule_for(stages: Sequence[Stage], sample_count: int, settings: Settings) -> Schedule:
    """Choose a schedule for a network with these stages, and for so many samples."""
    samples_are_pixels = stages[0].input_shape[1:] == stages[-1].shape[1:] == (1, 1)
    if samples_are_pixels:
        default_batch = BATCH_OF_PIXELS
    else:
        power_of_two = 1 << (sample_count // BATCHES_PER_EPOCH).bit_length()
        default_batch = min(LARGEST_BATCH, max(SMALLEST_BATCH, power_of_two))
    batch_size = min(sample_count, settings.batch_size or default_batch)
    steps_per_epoch = math.ceil(sample_count / batch_size)
    epochs = settings.epochs or min(MAX_EPOCHS, max(FEWEST_EPOCHS, round(DEFAULT_STEPS / steps_per_epoch)))
    rate = settings.learning_rate or DEFAULT_RATE * min(1, math.sqrt(batch_size / FULL_RATE_BATCH))
    return Schedule(epochs, steps_per_epoch, batch_size, _shard_size(stages, batch_size), rate)


def _shard_size(stages: Sequence[Stage], batch_size: int) -> int:
    """Split a batch by its shapes alone, so that a seed gives one model for any number of threads."""
    work = batch_size * sum(stage.cost.multiply_adds for stage in stages)
    weights = sum(stage.cost.parameters for stage in stages)
    least_work = max(SHARD_MULTIPLY_ADDS, MULTIPLY_ADDS_PER_WEIGHT * weights)
    worthwhile = min(MAX_SHARDS, work / least_work, batch_size / SMALLEST_SHARD)
    # A second thread pays off sooner than further ones do.
    fewest = 2 if 3 * work > SHARD_MULTIPLY_ADDS else 1
    shards = 1 << round(math.log2(max(worthwhile, fewest)))
    samples_in_memory = max(1, SHARD_BYTES // sum(byte_count(stage.shape) for stage in stages))
    while batch_size > shards * samples_in_memory:
        shards *= 2
    return math.ceil(batch_size / shards)
