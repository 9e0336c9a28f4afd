"""Print `--help` with its options under headings."""

import click

MAIN_HEADING = "Options"  # It also takes any option that is not listed here.
HEADINGS = {
    MAIN_HEADING: "kernel filters size net model output overwrite",
    "Kernels": "seed key weights bias unit-sum correlate",
    "Layers": "per-channel mode stride dilation padding border activation combine threshold binary pool",
    "Input": "gray resize fit resample invert bgr normalize divide-by alpha nodata frame max-megapixels",
    "Output": "format quality maps overlay figure scale cmap columns gap tile-size split",
    "Batches": "recursive files-from null skip-existing jobs cluster dry-run fail-fast json quiet",
}


class GroupedHelp(click.Command):
    """A command whose help sorts its options by `HEADINGS`."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {
            option.opts[-1].removeprefix("--"): row
            for option in self.get_params(ctx)
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx))
        }
        sections = {
            heading: [name for name in names.split() if name in rows] for heading, names in HEADINGS.items()
        }
        # In a command that is one layer, such as `pool`, a stride or the like is a main option.
        if "kernel" not in rows and "net" not in rows:
            sections[MAIN_HEADING] += sections.pop("Layers")
        placed = {name for names in sections.values() for name in names}
        sections[MAIN_HEADING] += [name for name in rows if name not in placed]
        for heading, names in sections.items():
            if names:
                with formatter.section(heading):
                    formatter.write_dl([rows[name] for name in names])
