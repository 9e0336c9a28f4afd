"""Time `convtool apply` from JPEG to JPEG beside vips, ImageMagick and OpenCV; and on a stack of 2 GB.

python benchmarks/apply.py [--jobs TEXT...] [--rounds 5]
"""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path

import inputs
import numpy as np
import tifffile
from PIL import Image
from timing import CONVTOOL, alternate, compare

from convtool.cores import usable_cores

JOBS = {
    "12 MP, sigma 3": ("gaussian", 3, 1, (3000, 4000)),
    "12 MP, sigma 20": ("gaussian", 20, 1, (3000, 4000)),
    "12 MP, median 3x3": ("median", 3, 1, (3000, 4000)),
    "12 MP, median 5x5": ("median", 5, 1, (3000, 4000)),
    "12 MP, minus its blur, sigma 3": ("detail", 3, 1, (3000, 4000)),
    "300 images of 640x480, sigma 3": ("gaussian", 3, 300, (480, 640)),
}
PEERS = ("OpenCV", "vips", "ImageMagick")
MEAN_LEVELS_APART = 5  # vips cuts its Gaussian short, and each program subsamples colour in its own way


def commands_for(kind, amount, folder, out):
    def for_each(command):
        """A process for each file, on all cores."""
        script = f"cd {shlex.quote(str(folder))} && ls | xargs -P {usable_cores()} -I % {command}"
        return ["sh", "-c", script]

    script = Path(__file__).parent / "peers" / "apply.py"
    opencv = [sys.executable, script, kind, str(amount), out, *sorted(folder.iterdir())]
    ours = [CONVTOOL, "apply", folder, "-o", out / "{stem}.jpg", "--net"]
    if kind == "detail":
        return {"convtool": [*ours, f"conv:gaussian,{amount} merge:subtract"], "OpenCV": opencv}

    is_blur, target = kind == "gaussian", shlex.quote(str(out)) + "/%"
    vips = f"gaussblur % {target}[Q=90,subsample-mode=on] {amount}"
    rank = f"rank % {target}[Q=90,subsample-mode=on] {amount} {amount} {amount**2 // 2}"
    magick = f"-blur 0x{amount}" if is_blur else f"-statistic median {amount}x{amount}"
    net = f"conv:gaussian,{amount}" if is_blur else f"median:{amount}"
    return {
        "convtool": [*ours, net],
        "OpenCV": opencv,
        "vips": for_each(f"vips {vips if is_blur else rank}"),
        "ImageMagick": for_each(f"convert % {magick} -quality 90 {target}"),
    }


def last_picture(out):
    with Image.open(max(out.iterdir())) as image:
        return np.asarray(image, np.int16)


def time_a_stack(work):
    page = inputs.mosaic((1024, 1024))[..., 1].astype(np.uint16) * 16
    shape = (500, 2, *page.shape)
    options = {"shape": shape, "dtype": page.dtype, "imagej": True, "metadata": {"axes": "ZCYX"}}
    tifffile.imwrite(work / "stack.tif", (np.roll(page, at, 0) for at in range(1000)), **options)
    for words in (["apply", "-k", "gaussian:2"], ["filter", "-k", "sobel", "--combine", "magnitude"]):
        command = [CONVTOOL, *words, work / "stack.tif", "-o", work / "out" / "stack.tif"]
        (timing,) = alternate({"": command}, work / "out", rounds=3).values()
        print(f"A stack of 2 GB, `{' '.join(words)}`: {timing.seconds:.1f} s, {timing.megabytes:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", default=[""], help="only jobs whose name holds one of these")
    parser.add_argument("--peers", nargs="+", default=PEERS, help="only these peers")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print("| Job | Speed | convtool | " + " | ".join(options.peers) + " | Peak MB |")
    print("|---|" + "--:|" * (3 + len(options.peers)))
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        for name, (kind, amount, count, size) in JOBS.items():
            if not any(text in name for text in options.jobs):
                continue
            commands = commands_for(kind, amount, inputs.photos(work / str(count), count, size), work / "out")
            commands = {who: commands[who] for who in ("convtool", *options.peers) if who in commands}
            timings = compare(
                commands,
                work / "out",
                options.rounds,
                last_picture,
                lambda apart: apart.mean() < MEAN_LEVELS_APART,
            )
            ours, best = timings["convtool"], min(filter(None, map(timings.get, options.peers)))
            cells = [
                f"{timings[who].seconds:.2f}" if timings.get(who) else "stopped" * (who in timings)
                for who in ("convtool", *options.peers)
            ]
            print(
                "|",
                " | ".join([name, f"{best.seconds / ours.seconds:.2f}x", *cells, f"{ours.megabytes:.0f}"]),
                "|",
                flush=True,
            )
        if any(text in "stack" for text in options.jobs):
            time_a_stack(work)


if __name__ == "__main__":
    main()
