"""The steps of sliding windows, as a GIF."""

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from convtool.drawing.explain.step_picture import StepPicture
from convtool.drawing.explain.steps import Slide
from convtool.drawing.figures.sheet import drawing

DPI = 80
MOST_STEPS, FEWEST_STEPS, OPENING_STEPS = 100, 6, 4  # frames in all; of one layer; that skip no step
SLOW, QUICK, HOLD = 900, 300, 2500  # milliseconds


def write_animation(out: BinaryIO, slides: Sequence[Slide]) -> None:
    most = max(FEWEST_STEPS, MOST_STEPS // len(slides))
    with drawing():
        pictures = [StepPicture(slide, DPI) for slide in slides]
        width, height = np.max([each.sheet.figure.bbox.size for each in pictures], 0).astype(int).tolist()
        frames, durations = zip(
            *(frame for each in pictures for frame in _frames(each, most, (width, height))), strict=True
        )
    frames[0].save(out, "gif", save_all=True, append_images=frames[1:], duration=list(durations), loop=0)


def _steps(count: int, most: int) -> list[int]:
    """All of them; or the first few, and then evenly spaced ones to the last."""
    if count <= most:
        return list(range(count))
    return [
        *range(OPENING_STEPS),
        *np.linspace(OPENING_STEPS, count - 1, most - OPENING_STEPS).round().astype(int),
    ]


def _frames(picture: StepPicture, most: int, size: tuple[int, int]) -> Iterator[tuple[Image.Image, int]]:
    """Only what moves is drawn again."""
    sheet, output = picture.sheet, picture.slide.output
    canvas: Any = FigureCanvasAgg(sheet.figure)
    canvas.draw()
    background, shared = canvas.copy_from_bbox(sheet.figure.bbox), len(sheet.drawn)

    def frame(step: int) -> Image.Image:
        canvas.restore_region(background)
        picture.draw_step(divmod(step, output.shape[1]))
        for artist in sheet.drawn[shared:]:
            sheet.canvas.draw_artist(artist)
            artist.remove()
        del sheet.drawn[shared:]
        whole = Image.new("RGB", size, "white")
        whole.paste(Image.fromarray(np.asarray(canvas.buffer_rgba())))
        return whole

    # With one palette, what stands still does not flicker, and is stored only once.
    steps = _steps(output.size, most)
    samples = np.concatenate([frame(step) for step in (steps[0], steps[len(steps) // 2], steps[-1])])
    colours = Image.fromarray(samples).quantize(255, Image.Quantize.MAXCOVERAGE)
    for number, step in enumerate(steps):
        is_slow = number < OPENING_STEPS or len(steps) <= 16
        indexed = frame(step).quantize(palette=colours, dither=Image.Dither.NONE)
        # Pillow matches colours coarsely, which would leave the paper a little grey.
        palette, paper = np.reshape(colours.getpalette() or [], (-1, 3)), np.asarray(indexed)[0, 0]
        palette[paper] = 255
        indexed.putpalette(palette.ravel().tolist())
        yield indexed, HOLD if step == steps[-1] else SLOW if is_slow else QUICK
