"""Write docs/commands.md from `--help`, and the pictures in docs/images with convtool itself.

Name some pictures to make only those. The one of the page needs Chromium.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import click
from PIL import Image

from convtool.cli.commands import convtool
from convtool.network.table import LAYERS

DOCS = Path(__file__).parent
WIDEST = 1600
BLURS = "identity box gaussian:0.5 sharpen unsharp:0.5 emboss motion:5,30"
HOOK = "sample_images/six.txt -k '1 1 -1; -1 -1 1; -1 -1 1' --correlate"
DIGITS = "run sample_images/seven.png --model tests/data/digits.keras"
EDGES = "-k sobel -k log -k gabor:angles=1,phase=90"
PICTURES = {
    "filter": "filter sample_images/chelsea.png --threshold mean --figure",
    "six": f"filter {HOOK} -k '1 -1 -1; -1 1 -1; -1 -1 1' --pool 2 --figure",
    "seven": f"{DIGITS} --figure",
    "step": "explain sample_images/six.txt -k sobel-x --padding 1 --dilation 2 --at 0,2",
    "dense": f"explain {HOOK} --as-dense --at 2,2",
    "edges": f"filter sample_images/coffee.jpg {EDGES} --tile-size 300 --columns 4",
    "classic": f"bank show {BLURS} laplacian sobel scharr prewitt roberts kirsch",
    "gabor": "bank show log dog:2 gabor:angles=5,frequencies=0.125/0.25",
    **{name: f"bank show {name}" for name in ("laws", "leung-malik", "rfs", "schmid")},
}


def sections(command, parent=None):
    context = click.Context(command, parent, command.name, terminal_width=100, **command.context_settings)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from sections(command.get_command(context, name), context)


def layers():
    rows = (
        f"| `{row.example}` | {row.about} | {', '.join(f'`{key}`' for key in row.keys)} |"
        for row in LAYERS.values()
    )
    return "\n".join(["## Layers of --net\n\n| Layer | Does | Keys |\n|---|---|---|", *rows]) + "\n"


def reference():
    return "\n".join(
        [
            "# Commands\n\nGenerated from `--help` and the table of layers by `python docs/generate.py`.\n",
            layers(),
            *sections(convtool),
        ]
    )


def run(arguments, output):
    command = [sys.executable, "-m", "convtool", *shlex.split(arguments), "-f", "-o", output]
    subprocess.run(command, cwd=DOCS.parent, check=True)


def screenshot(arguments, output):
    with tempfile.TemporaryDirectory() as folder:
        run(arguments, page := Path(folder, "page.html"))
        flags = [
            "--headless",
            "--disable-background-networking",
            "--hide-scrollbars",
            "--window-size=1300,960",
        ]
        flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        command = ["chromium", *flags, f"--user-data-dir={folder}", f"--screenshot={output}", page.as_uri()]
        subprocess.run(command, check=True, capture_output=True)


def learn(output):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "sample_images/shapes.py", folder], cwd=DOCS.parent, check=True)
        net = "conv:4,11 relu pool:global flatten dense:3"
        run(
            shlex.join(["train", f"{folder}/train", "--net", net, "--figure", str(output)]),
            f"{folder}/m.safetensors",
        )


def shrink(path):
    with Image.open(path) as picture:
        small = picture.convert("RGB")
    small.thumbnail((WIDEST, WIDEST), Image.Resampling.LANCZOS)
    small = small if path.stem == "filter" else small.quantize(256, kmeans=1)
    small.save(path, optimize=True)


if __name__ == "__main__":
    (DOCS / "commands.md").write_text(reference())
    for name in sys.argv[1:] or [*PICTURES, "steps", "page", "learning"]:
        path = DOCS.resolve() / "images" / f"{name}.png"
        if name == "steps":
            run(f"explain {HOOK} --pool 2", path.with_suffix(".gif"))
        elif name == "page":
            screenshot(DIGITS, path)
        elif name == "learning":
            learn(path)
            shrink(path)
        else:
            run(PICTURES[name], path)
            if name != "edges":  # a grid, which is small already
                shrink(path)
