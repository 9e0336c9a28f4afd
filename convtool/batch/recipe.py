"""Everything that the jobs of one run share, and the names of what each job writes."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from convtool.batch.destination import FRAME, Destination
from convtool.channels import Form
from convtool.drawing.choosing import file_numbers
from convtool.drawing.style import Style
from convtool.engine.maps import STRIP_BYTES, Maps
from convtool.engine.result import Result
from convtool.files.encoders.table import Ranking
from convtool.files.formats import InputFile
from convtool.files.preparing import Loading
from convtool.files.stamp import Stamp, checksum
from convtool.network.model import Model

if TYPE_CHECKING:
    from convtool.network.heatmap import HeatmapRequest

TINY_FILE_BYTES = 16_000
# The first changes no output, and the others follow from the model, which the recipe names.
UNRECORDED = ("max_megapixels", "zero_to_one", "arrays")


class Origin(NamedTuple):
    path: str
    frame: int | None = None  # where a file gives several

    def __str__(self) -> str:
        return self.path if self.frame is None else f"{self.path}#{self.frame}"


class Job(NamedTuple):
    """Some frames of one input."""

    file: InputFile
    size: int = 0
    frames: range = range(1)
    numbered: bool = False
    root: str = ""
    extension: str = ""
    error: str | None = None  # found while planning
    uncounted: bool = False  # if the file proves to be a stack, the job is all its frames
    format: str = ""  # of its outputs
    is_whole: bool = False  # every frame of the input goes into one file
    existing: frozenset[str] = frozenset()  # the outputs that --skip-existing found, to be checked and kept

    def origin(self, frame: int) -> Origin:
        return Origin(self.file.path, frame if self.numbered else None)


class Wanted(NamedTuple):
    """One stage to write."""

    name: str
    suffix: str
    format: str


class Recipe(NamedTuple):
    model: Model
    loading: Loading
    style: Style
    destination: Destination
    wanted: Sequence[Wanted]
    split: bool = False
    figure: bool = False
    only: tuple[str, ...] = ()  # the stages that a figure is to show, in place of all
    ranking: Ranking | None = None
    keep_metadata: bool = False
    statistics: bool = False
    overwrite: bool = False
    skip_existing: bool = False
    folder: str = ""  # that relative paths start from, on a worker with another one
    heatmap: "HeatmapRequest | None" = None

    @property
    def gives_picture(self) -> bool:
        return self.destination.command == "apply"

    @property
    def shows_stages(self) -> bool:
        return self.figure or self.destination.format == "html"

    def check(self, form: Form) -> int:
        """That such an input fits. Returns about how many bytes the work needs beside the decoded input."""
        if self.gives_picture:
            from convtool.pictures.filtering import (
                network_for,  # Only `apply` needs these.
                one_channel,  # Only `apply` needs these.
            )

            network_for(self.model, form)
            return self.model.largest_stage_bytes(one_channel(form))
        if self.heatmap:
            from convtool.network.heatmap import check_heatmap

            check_heatmap(self.model, form, self.heatmap)
            return max(self.model.largest_stage_bytes(form), STRIP_BYTES)
        for wanted in self.wanted if self.style.maps and not self.shows_stages else ():
            file_numbers(self.model.stages(form, wanted.name)[-1].shape, self.style.maps)
        return self.model.largest_stage_bytes(form)

    def results(self, source: Maps, names: Sequence[str]) -> Iterator[Result]:
        if self.heatmap:
            from convtool.network.heatmap import heatmaps

            return iter([heatmaps(self.model, source, self.heatmap)])
        return self.model.results(source, names)

    def remark_on(self, result: Result) -> str | None:
        if self.heatmap:
            from convtool.network.heatmap import note_if_empty

            return note_if_empty(result)
        return None

    def text(self, stage: str) -> str:
        """What a grid records. An option that changes an output must show here, or in `stamp`."""
        options = [
            f"{key}={value}".replace(" ", "")
            for values in (self.loading, self.style)
            for key, value in values._asdict().items()
            if value != values._field_defaults[key] and key not in UNRECORDED
        ]
        layer = [f"layer={stage}"] * (stage != self.model.network.output)
        layer += [self.heatmap.recipe] if self.heatmap else []
        return " ".join(filter(None, [self.model.recipe, *layer, *options, "split" * self.split]))

    def stamp(self, wanted: Wanted, source: int, index: int = 0) -> Stamp:
        """For the `index`th file of a stage, from an input with the fingerprint `source`."""
        made_by = ascii(
            (
                self.text(wanted.name),
                wanted.format,
                self.figure,
                self.only,
                self.ranking,
                self.gives_picture,
                self.keep_metadata,
                *self.model.labels,  # Figures and pages show them.
            )
        )
        return Stamp(checksum([made_by.encode()]) % 2**32, checksum([b"%d %d" % (source, index)]))

    def outputs(self, job: Job, frame: int, form: Form | None) -> Iterator[tuple[Wanted, list[str]]]:
        """The paths of each stage. Only --split needs the input's form."""
        root = job.root if FRAME in job.root or not job.numbered else f"{job.root}_f{FRAME}"
        root = root.replace(FRAME, f"{frame:03}")
        for wanted in self.wanted:
            extension = job.extension if wanted.format == self.destination.format else f".{wanted.format}"
            if wanted.format == self.destination.format:
                wanted = wanted._replace(format=job.format)
            suffixes = [""]
            if self.split and form is not None and wanted.format != "csv":
                stage = self.model.stages(form, wanted.name)[-1]
                suffixes = [f"_m{index:03}" for index in file_numbers(stage.shape, self.style.maps)]
            yield wanted, [f"{root}{wanted.suffix}{suffix}{extension}" for suffix in suffixes]


def choose_stages(
    model: Model, layers: Sequence[str], destination: Destination, as_one: bool
) -> list[Wanted]:
    """`layers` are in the model's order. With `as_one`, a single file shows everything up to the last."""
    if not layers or (as_one and len(layers) > 1):
        return [Wanted(layers[-1] if layers else model.network.output, "", destination.format)]
    if len(layers) == 1:
        return [Wanted(layers[0], f"_{_file_safe(layers[0])}" * destination.is_folder, destination.format)]
    wanted: dict[str, Wanted] = {}
    for name in layers:
        suffix = f"_{_file_safe(name)}"
        while suffix.lower() in wanted:
            suffix += "_"
        as_row = model.network.is_flat(name) and not destination.chosen
        wanted[suffix.lower()] = Wanted(name, suffix, "csv" if as_row else destination.format)
    return list(wanted.values())


def _file_safe(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name).strip("_")[-80:]
