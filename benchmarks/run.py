"""Time convtool beside its peers as whole processes, and check that they all draw the same picture.

python benchmarks/run.py [--jobs TEXT...] [--peers NAME...] [--rounds 7] [--chart docs/images/speed.png]
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import inputs
import numpy as np
import peer_commands
from PIL import Image
from timing import CONVTOOL, compare

from convtool.banks.choice import BankChoice
from convtool.banks.random import UniformInitialiser
from convtool.terms import DEFAULT_SEED

Image.MAX_IMAGE_PIXELS = None
MOST_LEVELS_APART = 3  # vips approximates whole-number kernels by this much
# Not separable, so that no one can take a short cut.
DISC = "0 1 2 1 0; 1 3 4 3 1; 2 4 5 4 2; 1 3 4 3 1; 0 1 2 1 0"


class Job(NamedTuple):
    name: str
    kind: str
    size: tuple[int, int] = (28, 28)
    filters: int = 2
    side: int = 9
    kernel: str = ""
    count: int = 1


JOBS = [
    Job("0.3 MP, 2 filters 9x9", "sigmoid", (480, 640)),
    Job("12 MP, 2 filters 9x9", "sigmoid", (3000, 4000)),
    Job("2 MP, 16 filters 5x5", "sigmoid", (1200, 1600), 16, 5),
    Job("0.3 MP, 64 filters 7x7", "sigmoid", (480, 640), 64, 7),
    Job("2 MP, 8 filters 31x31", "sigmoid", (1200, 1600), 8, 31),
    Job("2 MP, leung-malik", "plain", (1200, 1600), kernel="leung-malik"),
    Job("24 MP, 6 filters 3x3", "sigmoid", (4000, 6000), 6, 3),
    Job("8 MP, 5 filters 13x13", "sigmoid", (3264, 2448), 5, 13),
    Job("12 MP, sobel", "plain", (3024, 4032), kernel="sobel"),
    Job("12 MP, one 5x5 kernel, in colour", "colour", (3000, 4000), kernel=DISC),
    Job("12 MP, pool", "pool", (3000, 4000)),
    Job("108 MP, 2 filters 9x9", "sigmoid", (9000, 12000)),
    Job("300 images of 640x480", "sigmoid", (480, 640), count=300),
    Job("10,000 digits, to CSV", "digits", count=10_000),
]


def commands_for(job, work, out):
    if job.kind == "digits":
        folder, table = inputs.digits(work / "digits", job.count), out / "table.csv"
        ours = [CONVTOOL, "run", folder, "--model", f"{peer_commands.DIGITS}.keras", "-o", table]
        return {"convtool": ours} | peer_commands.for_digits(folder, work, table)
    folder = inputs.photos(work / f"{job.count} of {job.size[0]}x{job.size[1]}", job.count, job.size)
    options = ["filter", "--filters", str(job.filters), "--size", str(job.side)]
    choice = BankChoice(filters=job.filters, size=(job.side, job.side))
    if job.kernel:
        options = ["filter", "-k", job.kernel, *["--per-channel", "--unit-sum"] * (job.kind == "colour")]
        choice = BankChoice([job.kernel], unit_sum=job.kind == "colour")
    bank = choice.bank(3, UniformInitialiser(DEFAULT_SEED))
    weights = bank.weights.reshape(len(bank.weights), -1, *bank.weights.shape[-2:])[..., ::-1, ::-1].copy()
    bias = np.zeros(len(weights), np.float32) if bank.bias is None else bank.bias
    ours = [
        CONVTOOL,
        *(["pool"] if job.kind == "pool" else options),
        folder,
        "--tile-size",
        "full",
        "-o",
        out / "{stem}.png",
    ]
    return {"convtool": ours} | peer_commands.for_grids(
        job.kind, weights, bias, sorted(folder.iterdir()), job.size, work, out
    )


def result_in(out):
    """The last output as numbers on a scale of 0 to 255."""
    if (path := max(out.iterdir())).suffix == ".csv":
        return np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(1, 11)) * 1e4
    with Image.open(path) as image:
        return np.asarray(image, np.int16)


def measure(job, work, peers, rounds):
    commands = commands_for(job, work, work / "out")
    commands = {
        name: each for name, each in commands.items() if name == "convtool" or not peers or name in peers
    }
    return compare(commands, work / "out", rounds, result_in, lambda apart: apart.max() <= MOST_LEVELS_APART)


def draw_chart(path, ratios):
    from matplotlib.figure import Figure

    figure = Figure((8, 0.36 * len(ratios) + 0.8), 110, layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(ratios), [ratio for ratio, _ in ratios.values()], color="#2166ac", height=0.65)
    axes.bar_label(bars, [f"{ratio:.1f}x {peer}" for ratio, peer in ratios.values()], padding=4, fontsize=9)
    axes.axvline(1, color="#999999", linewidth=1, zorder=0)
    axes.set_xlabel("convtool's speed over the fastest peer")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(x=0.25, y=0.01)
    axes.invert_yaxis()
    figure.savefig(path, metadata={"Software": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", default=[""], help="only jobs whose name holds one of these")
    parser.add_argument("--peers", nargs="+", help="only these peers")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--work", type=Path, help="keep the inputs in this folder")
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    names, ratios = [*peer_commands.SCRIPTS, "vips", "ImageMagick"], {}
    print("| Job | Speed | convtool | " + " | ".join(names) + " | Peak MB | Output MB |\n|---|" + "--:|" * 10)
    with tempfile.TemporaryDirectory() as scratch:
        for job in (job for job in JOBS if any(text in job.name for text in options.jobs)):
            timings = measure(job, (options.work or Path(scratch)).resolve(), options.peers, options.rounds)
            ours = timings["convtool"]
            best = min(filter(timings.get, names), key=timings.get)
            ratios[job.name] = timings[best].seconds / ours.seconds, best
            cells = [
                f"{timings[name].seconds:.3f}" if timings.get(name) else "stopped" * (name in timings)
                for name in ["convtool", *names]
            ]
            memory, output = (
                f"{ours.megabytes:.0f} ({timings[best].megabytes:.0f})",
                f"{ours.output_megabytes:.2f} ({timings[best].output_megabytes:.2f})",
            )
            print(
                "|",
                " | ".join([job.name, f"{ratios[job.name][0]:.2f}x", *cells, memory, output]),
                "|",
                flush=True,
            )
    if options.chart:
        draw_chart(options.chart, ratios)


if __name__ == "__main__":
    main()
