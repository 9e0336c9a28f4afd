"""`--help` with its options under headings."""

import click

FIRST = "Options"
HEADINGS = {
    FIRST: "kernel filters size net model output overwrite",  # and whatever is a command's own
    "Kernels": "seed key weights bias unit-sum correlate",
    "Layers": "per-channel mode stride dilation padding border activation combine threshold binary pool",
    "Input": "gray resize fit resample invert bgr normalize divide-by alpha nodata frame max-megapixels",
    "Output": "format quality maps overlay figure scale cmap columns gap tile-size split",
    "Batches": "recursive files-from null skip-existing jobs cluster dry-run fail-fast json quiet",
}


class GroupedHelp(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {
            each.opts[-1].removeprefix("--"): record
            for each in self.get_params(ctx)
            if isinstance(each, click.Option) and (record := each.get_help_record(ctx))
        }
        sections = {
            heading: [name for name in names.split() if name in records]
            for heading, names in HEADINGS.items()
        }
        if "kernel" not in records and "net" not in records:  # there, a stride or the like is a main option
            sections[FIRST] += sections.pop("Layers")
        placed = {name for names in sections.values() for name in names}
        sections[FIRST] += [name for name in records if name not in placed]
        for heading, names in sections.items():
            if names:
                with formatter.section(heading):
                    formatter.write_dl([records[name] for name in names])
