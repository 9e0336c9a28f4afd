"""The steps of sliding windows, as a GIF."""

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from convtool.drawing.explain.step_picture import StepPicture
from convtool.drawing.explain.steps import ExplainedMap
from convtool.drawing.figures.sheet import drawing
from convtool.terms import Pair

DPI = 80
MAX_FRAMES = 100
MIN_FRAMES_PER_LAYER = 6
OPENING_STEPS = 4  # A layer's first steps are never skipped, and they are shown slowly.
MAX_ALL_SLOW_STEPS = 16  # A layer with this few steps shows all of them slowly.
SLOW_MILLISECONDS = 900
QUICK_MILLISECONDS = 300
LAST_STEP_MILLISECONDS = 2500


def write_animation(out: BinaryIO, explained_maps: Sequence[ExplainedMap]) -> None:
    """Write a GIF in which the window slides over the input of each map in turn."""
    frames_per_layer = max(MIN_FRAMES_PER_LAYER, MAX_FRAMES // len(explained_maps))
    frames: list[Image.Image] = []
    durations: list[int] = []
    with drawing():
        pictures = [StepPicture(explained, DPI) for explained in explained_maps]
        width = max(int(picture.sheet.figure.bbox.width) for picture in pictures)
        height = max(int(picture.sheet.figure.bbox.height) for picture in pictures)
        for picture in pictures:
            steps = _shown_steps(picture.explained.output.size, frames_per_layer)
            frames += _frames(picture, steps, (width, height))
            durations += _durations(len(steps))
    frames[0].save(out, "gif", save_all=True, append_images=frames[1:], duration=durations, loop=0)


def _shown_steps(count: int, max_frames: int) -> list[int]:
    """List all the steps, or else the first few and then evenly spaced ones up to the last."""
    if count <= max_frames:
        return list(range(count))
    later_steps = np.linspace(OPENING_STEPS, count - 1, max_frames - OPENING_STEPS).round().astype(int)
    return [*range(OPENING_STEPS), *later_steps]


def _durations(step_count: int) -> list[int]:
    slow_steps = step_count if step_count <= MAX_ALL_SLOW_STEPS else OPENING_STEPS
    durations = [SLOW_MILLISECONDS] * slow_steps + [QUICK_MILLISECONDS] * (step_count - slow_steps)
    durations[-1] = LAST_STEP_MILLISECONDS
    return durations


def _frames(picture: StepPicture, steps: Sequence[int], frame_size: Pair) -> Iterator[Image.Image]:
    """Yield a frame of this width and height for each step. Only what moves is drawn again."""
    sheet = picture.sheet
    canvas: Any = FigureCanvasAgg(sheet.figure)
    canvas.draw()
    background = canvas.copy_from_bbox(sheet.figure.bbox)
    background_artists = len(sheet.artists)

    def render(step: int) -> Image.Image:
        canvas.restore_region(background)
        picture.draw_step(divmod(step, picture.explained.output.shape[1]))
        for artist in sheet.artists[background_artists:]:
            sheet.axes.draw_artist(artist)
            artist.remove()
        del sheet.artists[background_artists:]
        frame = Image.new("RGB", frame_size, "white")
        frame.paste(Image.fromarray(np.asarray(canvas.buffer_rgba())))
        return frame

    # With one palette, what stands still does not flicker, and is stored only once.
    samples = np.concatenate([render(step) for step in (steps[0], steps[len(steps) // 2], steps[-1])])
    quantized_samples = Image.fromarray(samples).quantize(255, Image.Quantize.MAXCOVERAGE)
    for step in steps:
        yield _in_palette_of(quantized_samples, render(step))


def _in_palette_of(reference: Image.Image, frame: Image.Image) -> Image.Image:
    indexed = frame.quantize(palette=reference, dither=Image.Dither.NONE)
    # Pillow matches colours coarsely, which would leave the background a little grey.
    palette = np.reshape(reference.getpalette() or [], (-1, 3))
    background_index = np.asarray(indexed)[0, 0]
    palette[background_index] = 255
    indexed.putpalette(palette.ravel().tolist())
    return indexed
