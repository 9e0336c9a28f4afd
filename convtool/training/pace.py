"""How much to train, and in what portions: as the user says, or else as suits the data."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from convtool.engine.maps import byte_count
from convtool.network.model import Stage

USUAL_STEPS, USUAL_RATE = 1500, 0.01
PIXELS_IN_A_BATCH = 256
PIECE_MULTIPLY_ADDS = 96_000_000  # with fewer, threads spend their time waiting for Python
PIECE_BYTES = 48 << 20
MOST_PIECES, FEWEST_IN_A_PIECE = 8, 16


class Settings(NamedTuple):
    seed: int
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None


class Pace(NamedTuple):
    epochs: int
    steps_per_epoch: int
    batch_size: int
    piece_size: int  # the samples of a batch that one thread takes
    learning_rate: float

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch


def pace_for(stages: Sequence[Stage], samples: int, settings: Settings) -> Pace:
    are_pixels = stages[0].input[1:] == stages[-1].shape[1:] == (1, 1)
    usual_batch = PIXELS_IN_A_BATCH if are_pixels else min(128, max(16, 1 << (samples // 128).bit_length()))
    batch_size = min(samples, settings.batch_size or usual_batch)
    steps_per_epoch = math.ceil(samples / batch_size)
    epochs = settings.epochs or min(60, max(5, round(USUAL_STEPS / steps_per_epoch)))
    rate = settings.learning_rate or USUAL_RATE * min(1, math.sqrt(batch_size / 32))
    return Pace(epochs, steps_per_epoch, batch_size, _piece_size(stages, batch_size), rate)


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
