"""Write docs/commands.md from `--help`, and the pictures in docs/images with convtool itself."""

import shlex
import subprocess
import sys
from pathlib import Path

import click

from convtool.cli.commands import convtool
from convtool.models.table import LAYERS

DOCS = Path(__file__).parent
BLURS = "identity box gaussian:0.5 sharpen unsharp:0.5 emboss motion:5,30"
LECTURE = "-k '1 -1 -1; -1 1 -1; -1 -1 1' -k '-1 1 -1; -1 1 -1; -1 1 -1'"
EDGES = "-k sobel -k log -k gabor:angles=1,phase=90"
PICTURES = {
    "filter": "filter sample_images/chelsea.png --threshold mean --figure",
    "six": f"filter sample_images/six.txt {LECTURE} --pool 2 --figure",
    "seven": "run sample_images/seven.png --model tests/data/digits.keras --figure",
    "edges": f"filter sample_images/coffee.jpg {EDGES} --tile-size 300 --columns 4",
    "classic": f"bank show {BLURS} laplacian sobel scharr prewitt roberts kirsch",
    "gabor": "bank show log dog:2 gabor:angles=5,frequencies=0.125/0.25",
    **{name: f"bank show {name}" for name in ("laws", "leung-malik", "rfs", "schmid")},
}


def sections(command, parent=None):
    context = click.Context(command, parent, command.name, terminal_width=100, **command.context_settings)
    yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for member in getattr(command, "commands", {}).values():
        yield from sections(member, context)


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


if __name__ == "__main__":
    (DOCS / "commands.md").write_text(reference())
    for name, arguments in PICTURES.items():
        command = [
            sys.executable,
            "-m",
            "convtool",
            *shlex.split(arguments),
            "-f",
            "-o",
            f"docs/images/{name}.png",
        ]
        subprocess.run(command, cwd=DOCS.parent, check=True)
