"""What a figure shows: a panel of small pictures or scores for the input, the kernels and each stage."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convtool.arithmetic.statistics import Statistics
from convtool.engine import storing
from convtool.engine.applying import apply_all
from convtool.engine.maps import Maps, from_array
from convtool.engine.result import Result
from convtool.layers.convolution import Convolution
from convtool.layers.resizing import shrinking
from convtool.models.model import Model
from convtool.render.scale import fit_scale, settled_rule, stretching
from convtool.render.style import Style, palette
from convtool.terms import dimensions

MOST_TILES = 64
MOST_STAGES = 12
PANEL_PIXELS = 900


class Tile(NamedTuple):
    pixels: np.ndarray  # uint8 (h, w, 3)
    caption: str
    values: np.ndarray | None = None  # to print in the cells, if there is room


class Panel(NamedTuple):
    title: str
    subtitle: str
    tiles: Sequence[Tile] = ()
    scores: np.ndarray | None = None


def panels_for(model: Model, source: Maps, last: str, style: Style) -> list[Panel]:
    stages = [stage for stage in model.stages_to(last, *source.form) if stage.layer or stage.operator]
    if len(stages) > MOST_STAGES:
        stages = [stages[round(at)] for at in np.linspace(0, len(stages) - 1, MOST_STAGES)]
    panels = [_stage_panel("input", Result(source), Style() if stages else style)]
    results = model.evaluate(source, [stage.name for stage in stages]) if stages else iter(())
    for stage, result in zip(stages, results, strict=True):
        if isinstance(layer := stage.layer, Convolution):
            panels.append(kernel_panel(f"{stage.name} kernels", layer.weight, layer.labels))
        elif (kernels := model.kernels(stage.name)) is not None:
            panels.append(kernel_panel(f"{stage.name} kernels", kernels, ()))
        panels.append(_stage_panel(stage.name, result, style))
    return panels


def span(low: float, high: float) -> str:
    if not low <= high:
        return "no finite values"
    digits = next((digits for digits in range(3, 8) if f"{low:.{digits}g}" != f"{high:.{digits}g}"), 3)
    low_text, high_text = (
        f"{end + 0:.0f}" if 1e3 <= abs(end) < 1e6 else f"{end + 0:.{digits}g}" for end in (low, high)
    )
    return low_text if low == high else f"{low_text} to {high_text}"


def kernel_panel(title: str, weights: np.ndarray, labels: Sequence[str], most: int = MOST_TILES) -> Panel:
    """Zero is white, or grey for kernels in colour. Each kernel is scaled by its own largest weight."""
    kernels = (weights if weights.ndim == 4 else weights[:, None])[:most]
    tiles = []
    for index, kernel in enumerate(kernels):
        shown = kernel if len(kernel) == 3 else kernel[:1]
        levels = np.rint(127.5 + 127.5 * shown / (np.abs(shown).max() or 1)).astype(np.uint8)
        caption = labels[index] if labels else span(shown.min(), shown.max())
        if len(shown) == 3:
            tiles.append(Tile(levels.transpose(1, 2, 0), caption))
        else:
            tiles.append(Tile(palette("RdBu_r")[levels[0]], caption, shown[0]))
    notes = [dimensions(weights.shape), *["channel 0"] * (kernels.shape[1] not in (1, 3))]
    notes += [f"first {most}"] * (len(weights) > most)
    return Panel(title, ", ".join([*notes, span(kernels.min(), kernels.max())]), tiles)


def _stage_panel(name: str, result: Result, style: Style) -> Panel:
    if len(result.shape) == 1:
        scores = result.whole().to_array().reshape(-1)
        return Panel(
            name, f"{len(scores)} values, {span(np.nanmin(scores), np.nanmax(scores))}", scores=scores
        )
    planes = 3 if style.draws_colour(result.channels) else 1
    count = min(result.map_count // planes, MOST_TILES)
    side = PANEL_PIXELS // math.isqrt(count)
    factor = math.ceil(max(result.shape[1:]) / side)
    rule = settled_rule(result, style.scale)
    tiles, ends = [], []
    # Thumbnails keep no full maps, so they can take many at once.
    for run in result.partition(planes, 16 * storing.BUDGET_BYTES):
        if run.start >= count * planes:
            break
        maps = result.part(range(run.start, min(run.stop, count * planes)))
        small, statistics = _thumbnails(maps, factor)
        if isinstance(rule, str):
            scale = stretching(statistics, rule, planes, maps.channels)
        else:
            _, scale = fit_scale(from_array(small[None], maps.workers, maps.channels), rule, planes)
        levels = scale.levels(small.copy(), set()).astype(np.uint8)
        for first in range(0, maps.map_count, planes):
            tile = slice(first, first + planes)
            low, high = statistics.low[0, tile].min(), statistics.high[0, tile].max()
            ends.append((low, high))
            if planes == 3:
                tiles.append(Tile(levels[tile].transpose(1, 2, 0), span(low, high)))
            else:
                pixels = palette(style.cmap or "gray")[levels[first]]
                tiles.append(Tile(pixels, span(low, high), small[first] if factor == 1 else None))
    lows, highs = zip(*ends, strict=True)
    notes = [dimensions(result.shape), *[f"first {MOST_TILES}"] * (result.map_count > count * planes)]
    return Panel(name, ", ".join([*notes, span(min(lows), max(highs))]), tiles)


def _thumbnails(maps: Maps, factor: int) -> tuple[np.ndarray, Statistics]:
    """Small copies, and the statistics of the full maps, from one pass."""
    seen: list[Statistics] = []

    def read(start: int, stop: int, out: np.ndarray | None) -> np.ndarray:
        strip = maps.read(start, stop)
        seen.append(Statistics.of(strip))
        return strip

    size = math.ceil(maps.height / factor), math.ceil(maps.width / factor)
    return apply_all(shrinking(maps.shape, size), maps._replace(reader=read)).to_array()[0], Statistics.merge(
        seen
    )
