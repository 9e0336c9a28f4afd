"""convtool alone, away from the main table: odd shapes and options, and how the cost grows.

python benchmarks/sweep.py [TEXT...]    only the commands that hold one of these
"""

import shlex
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import imagecodecs
import inputs
import numpy as np
import tifffile
from PIL import Image
from timing import CONVTOOL, alternate

DEEP = "conv:16,3,mode=same relu " * 8
REFLECTING, WRAPPING = (f"conv:box,mode=same,border={border} " * 16 for border in ("reflect", "wrap"))
THRESHOLDS = "conv:4,3 threshold "


def residual_blocks(count):
    blocks = (f"conv:8,3,mode=same merge:add,with=relu{number} relu " for number in range(1, count + 1))
    return "conv:8,3,mode=same relu " + "".join(blocks)


SHORT_NAMES = {
    residual_blocks(16): "RESIDUAL16",
    residual_blocks(8): "RESIDUAL8",
    DEEP: "DEEP",
    REFLECTING: "REFLECT",
    WRAPPING: "WRAP",
    THRESHOLDS * 8: "CUT8",
    THRESHOLDS * 4: "CUT4",
}
COMMANDS = [
    "filter 1.2mp.jpg",
    "filter 12mp.jpg",
    "filter turned.jpg",
    "filter wide.png",
    "filter tall.png",
    "filter 12mp.png",
    "filter 16bit.tif",
    "filter nan.npy --size 31",
    "filter 12mp.jpg --format npy",
    "filter 12mp.jpg --format tif",
    "filter 12mp.jpg --stride 2",
    "filter 12mp.jpg --dilation 8",
    "filter 12mp.jpg --mode same --border reflect",
    "filter 12mp.jpg --threshold mean --pool 2",
    "filter 12mp.jpg --size 1 --filters 4",
    "filter 12mp.jpg --size 101",
    "filter 12mp.jpg --size 1x101",
    "filter 12mp.jpg -k gaussian:sigma=2 --per-channel",
    "filter 12mp.jpg -k gaussian:sigma=50",
    "filter 12mp.jpg -k gabor",
    "filter 12mp.jpg -k leung-malik",
    "filter 12mp.jpg --filters 64 --size 7",
    "filter 12mp.jpg --filters 16 --size 3 --format npy",
    "filter 12mp.jpg --filters 4 --split",
    "filter 12mp.jpg --cmap viridis",
    "filter 12mp.jpg --resize 224",
    "pool 12mp.jpg --size 3 --stride 1",
    "pool 12mp.jpg --size 8 --method mean",
    "pool 12mp.jpg --size 100",
    "pool 12mp.jpg --size 101 --stride 1",
    "pool 12mp.jpg --size 1001 --stride 1",
    "pool 12mp.jpg --size global",
    "threshold 12mp.jpg",
    f"run 1.2mp.jpg --net '{DEEP}'",
    f"run 12mp.jpg --net '{DEEP} pool:global flatten'",
    "run 1.2mp.jpg --net 'conv:256,3 relu pool:global,method=mean flatten'",
    "filter 1.2mp.jpg --filters 64 --size 7 --figure",
    "filter 24mp.jpg --threshold mean --figure",
    "filter 24mp.jpg --filters 64 --size 7 --figure",
    "filter 16bit.png",
    "filter 4mp.npy -k gaussian:25",
    "filter gaps.npy -k gaussian:25",
    f"run 20mp.npy --net '{REFLECTING}'",
    f"run 20mp.npy --net '{WRAPPING}'",
    f"run 20mp.npy --net '{THRESHOLDS * 4}'",
    f"run 20mp.npy --net '{THRESHOLDS * 8}'",
    f"run 12mp.jpg --net '{residual_blocks(8)} pool:global flatten'",
    f"run 12mp.jpg --net '{residual_blocks(16)} pool:global flatten'",
    "filter small-maps.npy -k sobel --format npy",
    "filter 12mp.jpg -k sobel --combine magnitude --threshold otsu",
    "filter 12mp.jpg --scale 1%",
    "filter 12mp.jpg --format jpg",
    "filter 12mp.jpg -k sobel --overlay",
    "filter 1.2mp.jpg -k sobel --format csv",
    "pool 12mp.jpg --size 64 --method std --format csv",
    "pool 12mp.jpg --size 8 --method median",
    "apply 12mp.png -k unsharp:2",
    "apply alpha.png -k gaussian:3",
    "apply 16bit.tif -k gaussian:3",
    "apply 1.2mp.jpg --net median:15",
    "filter 1.2mp.jpg --filters 64 --size 7 --format html",
    "convert 64mb.txt",
    "filter 2000/",
    "filter 20000/",
]


def grey(size):
    return inputs.mosaic(size)[..., 1] / np.float32(255)


MAKERS = {
    "1.2mp.jpg": lambda path: inputs.photo(path, (950, 1265)),
    "12mp.jpg": lambda path: inputs.photo(path, (3000, 4000)),
    "24mp.jpg": lambda path: inputs.photo(path, (4000, 6000)),
    "turned.jpg": lambda path: inputs.photo(path, (3000, 4000), orientation=6),
    "12mp.png": lambda path: Image.fromarray(inputs.mosaic((3000, 4000))).save(path, compress_level=1),
    "wide.png": lambda path: Image.fromarray(inputs.mosaic((40, 300_000))).save(path, compress_level=1),
    "tall.png": lambda path: Image.fromarray(inputs.mosaic((300_000, 40))).save(path, compress_level=1),
    "16bit.tif": lambda path: tifffile.imwrite(path, inputs.mosaic((3000, 4000)).astype(np.uint16) * 257),
    "nan.npy": lambda path: np.save(
        path, np.where((x := inputs.mosaic((3000, 4000))[..., 1]) == 99, np.nan, x / np.float32(255))
    ),
    "16bit.png": lambda path: path.write_bytes(
        imagecodecs.png_encode(inputs.mosaic((3000, 4000)).astype(np.uint16) * 257, level=1)
    ),
    "alpha.png": lambda path: Image.fromarray(np.dstack([x := inputs.mosaic((3000, 4000)), x[..., 0]])).save(
        path, compress_level=1
    ),
    "4mp.npy": lambda path: np.save(path, grey((2000, 2000))),
    "gaps.npy": lambda path: np.save(
        path, np.where(np.arange(2000) % 700 == 300, np.nan, grey((2000, 2000)))
    ),
    "20mp.npy": lambda path: np.save(path, grey((4000, 5000))),
    "small-maps.npy": lambda path: np.save(path, grey((512 * 56, 56)).reshape(512, 56, 56)),
    "64mb.txt": lambda path: np.savetxt(path, grey((3000, 3000)), "%.4f"),
    "2000/": lambda path: inputs.digits(path, 2000),
    "20000/": lambda path: inputs.digits(path, 20_000),
}


def main():
    print("| Command | Seconds | Peak MB |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as work, chdir(work):
        for command in (each for each in COMMANDS if any(text in each for text in sys.argv[1:] or [""])):
            words = shlex.split(command)
            if not Path(words[1]).exists():
                MAKERS[words[1]](Path(words[1]))
            (timing,) = alternate(
                {"": [CONVTOOL, *words, "-o", "out/"]}, Path("out").absolute(), rounds=3
            ).values()
            for net, name in SHORT_NAMES.items():
                command = command.replace(net, name)
            print(
                f"| `{command}` | {timing.seconds:.2f} | {timing.megabytes:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
