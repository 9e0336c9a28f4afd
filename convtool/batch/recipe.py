"""Everything that the jobs of one run share, and the names of what each job writes."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from convtool.batch.destination import FRAME, Destination
from convtool.batch.product import Product
from convtool.channels import Form
from convtool.drawing.choosing import file_numbers
from convtool.drawing.style import Style
from convtool.files.formats import InputFile, open_decoder
from convtool.files.loading import loaded_form
from convtool.files.picture import Decoder
from convtool.files.preparing import Loading
from convtool.files.stamp import Stamp, checksum
from convtool.network.network import Network

if TYPE_CHECKING:
    from convtool.files.encoders.table import Ranking

TINY_FILE_BYTES = 16_000  # Below this size, a file costs more to handle than to compute.
MAX_SUFFIX_LENGTH = 80
# A grid does not record these fields of `Loading`. The first changes no output, and the others follow from
# the model, which the recipe names.
UNRECORDED = ("max_megapixels", "zero_to_one", "arrays")


class Origin(NamedTuple):
    """The file or frame that a result was made from, as reports name it."""

    path: str
    frame: int | None = None
    """It is given only where the file yields several results."""

    def __str__(self) -> str:
        return self.path if self.frame is None else f"{self.path}#{self.frame}"


class Job(NamedTuple):
    """Some frames of one input."""

    file: InputFile
    size: int = 0
    """About how many bytes of the file they take."""
    frames: range = range(1)
    root: str = ""
    """The path of its outputs, up to the suffixes for the frame, the stage and the map."""
    extension: str = ""
    format: str = ""
    """The format of its outputs."""
    error: str | None = None
    """Why it cannot run, if planning has already shown that."""
    is_numbered: bool = False
    """Whether names and reports give the frame's number."""
    is_uncounted: bool = False
    """Whether planning left the file unopened. If it proves to be a stack, the job is all its frames."""
    is_whole_file: bool = False
    """Whether every frame of the input goes into one file."""
    existing: frozenset[str] = frozenset()
    """The outputs that `--skip-existing` found, which are to be checked and kept."""

    def origin(self, frame: int) -> Origin:
        """Return what reports call one of its frames."""
        return Origin(self.file.path, frame if self.is_numbered else None)


class OutputStage(NamedTuple):
    """One stage of the model that is written, with what it adds to a file's name."""

    name: str
    suffix: str
    format: str


class Recipe(NamedTuple):
    """What a run makes of each input, and where that goes. Workers on a cluster get it by pickle."""

    product: Product
    loading: Loading
    style: Style
    destination: Destination
    stages: Sequence[OutputStage]
    frame: int | str | None = None
    """The number of one frame, or "all". None takes all of a stack, and the first of an animation."""
    split: bool = False
    """Whether each map gets a file of its own."""
    figure: bool = False
    figure_stages: tuple[str, ...] = ()
    """The stages that a figure shows. By default it shows all."""
    ranking: "Ranking | None" = None
    reports_statistics: bool = False
    overwrite: bool = False
    skip_existing: bool = False
    folder: str = ""
    """The folder that relative paths start from, on a worker whose own is another."""

    @property
    def shows_stages(self) -> bool:
        """Whether one figure or page shows all the stages that lead to the last."""
        return self.figure or self.destination.format == "html"

    def splits(self, stage: OutputStage) -> bool:
        """Tell whether each map of this stage gets a file of its own."""
        return self.split and stage.format != "csv"

    def open(self, file: InputFile) -> Decoder:
        """Open an input as the product reads it."""
        return open_decoder(file, self.product.reads_as_picture, self.loading.arrays)

    def input_form(self, file: InputFile, frame: int) -> Form:
        """Return the form that a frame will have once it is prepared, from the file's header."""
        with self.open(file) as decoder:
            return loaded_form(decoder, frame, self.loading)

    def check(self, form: Form) -> None:
        """Raise an error unless such an input fits the product, and gives the maps that `--maps` names."""
        self.product.check(form)
        if self.style.maps and not self.shows_stages:
            for stage in self.stages:
                self._map_numbers(stage, form)

    def _map_numbers(self, stage: OutputStage, form: Form) -> Sequence[int]:
        shape = self.product.model.stages(form, stage.name)[-1].shape
        return file_numbers(shape, self.style.maps)

    def text(self, stage: str) -> str:
        """Return what a grid records. An option that changes an output must show here, or in `stamp`."""
        words = [self.product.recipe]
        if stage != self.product.model.network.output:
            words.append(f"layer={stage}")
        for settings in (self.loading, self.style):
            words += [
                f"{key}={value}".replace(" ", "")
                for key, value in settings._asdict().items()
                if value != settings._field_defaults[key] and key not in UNRECORDED
            ]
        if self.split:
            words.append("split")
        return " ".join(filter(None, words))

    def stamp(self, stage: OutputStage, fingerprint: int, index: int = 0) -> Stamp:
        """Return the stamp of a stage's file of this index, for an input with this fingerprint."""
        # Any change to this tuple or to its repr would stop `--skip-existing` from resuming an earlier run.
        settings = (
            self.text(stage.name),
            stage.format,
            self.figure,
            self.figure_stages,
            self.ranking,
            *self.product.stamp_fields,
            *self.product.model.labels,  # Figures and pages show them.
        )
        return Stamp(
            recipe=checksum([ascii(settings).encode()]) % 2**32,
            source=checksum([b"%d %d" % (fingerprint, index)]),
        )

    def outputs(self, job: Job, frame: int, form: Form | None) -> Iterator[tuple[OutputStage, list[str]]]:
        """Give each stage, in the job's format, with its paths. Only `--split` needs the input's form."""
        root = job.root
        if job.is_numbered and FRAME not in root:
            root += f"_f{FRAME}"
        root = root.replace(FRAME, f"{frame:03}")
        for stage in self.stages:
            if stage.format == self.destination.format:
                stage = stage._replace(format=job.format)
                extension = job.extension
            else:
                extension = f".{stage.format}"
            map_suffixes = [""]
            if form is not None and self.splits(stage):
                map_suffixes = [f"_m{number:03}" for number in self._map_numbers(stage, form)]
            yield stage, [f"{root}{stage.suffix}{suffix}{extension}" for suffix in map_suffixes]


def choose_stages(
    network: Network, names: Sequence[str], destination: Destination, in_one_file: bool
) -> list[OutputStage]:
    """Give each stage that `--layer` names its suffix and format. `names` are in the network's order.

    With `in_one_file`, a single figure or page shows everything up to the last of them.
    """
    if not names:
        return [OutputStage(network.output, "", destination.format)]
    if len(names) == 1:
        suffix = _suffix_for(names[0]) if destination.is_folder else ""
        return [OutputStage(names[0], suffix, destination.format)]
    if in_one_file:
        return [OutputStage(names[-1], "", destination.format)]
    stages: dict[str, OutputStage] = {}  # The keys are in lower case, since a file system may ignore case.
    for name in names:
        suffix = _suffix_for(name)
        while suffix.lower() in stages:
            suffix += "_"
        is_row = network.is_flat(name) and not destination.is_format_chosen
        stages[suffix.lower()] = OutputStage(name, suffix, "csv" if is_row else destination.format)
    return list(stages.values())


def _suffix_for(stage_name: str) -> str:
    safe_name = re.sub(r"[^\w.-]+", "_", stage_name).strip("_")
    return "_" + safe_name[-MAX_SUFFIX_LENGTH:]
