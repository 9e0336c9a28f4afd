"""Write and read the record by which a TIFF can be read back as maps. docs/output.md gives the format."""

import json
from typing import NamedTuple

from convtool.channels import Channels
from convtool.errors import ConvtoolError

TAG = 65_123
VERSION = 1


class MapsRecord(NamedTuple):
    """The content of the tag. The names of the fields are stored in the file."""

    kind: str
    """The `kind` of the maps' `Channels`."""
    planes: int
    """The number of planes that each frame was written as. A grey plane stands for three equal maps."""
    names: tuple[str, ...]

    @property
    def map_count(self) -> int:
        """Return the number of maps in a frame."""
        return 3 * self.planes if self.kind == "grey" else self.planes

    @property
    def channels(self) -> Channels:
        """Return what is known of the maps once they are read back."""
        if self.kind == "grey":
            return Channels("grey", names=self.names)
        if self.kind == "colour":
            return Channels("colour", names=self.names)
        return Channels("maps", names=self.names)

    def to_text(self) -> str:
        """Return the JSON that is stored in the tag."""
        return json.dumps({"convtool": VERSION, **self._asdict()})


def read_record(text: object) -> MapsRecord | None:
    """Parse the tag's value. Return None if it is absent, or if some other program has used the tag."""
    if not (isinstance(text, str) and text.startswith('{"convtool": ')):
        return None
    fields = json.loads(text)
    if fields["convtool"] != VERSION:
        raise ConvtoolError(
            f"these maps are in format {fields['convtool']}, from a newer convtool; upgrade to read them"
        )
    record = MapsRecord(str(fields["kind"]), int(fields["planes"]), tuple(map(str, fields["names"])))
    has_partial_colour = record.kind == "colour" and record.planes % 3 != 0
    if record.planes < 1 or len(record.names) not in (0, record.map_count) or has_partial_colour:
        raise ValueError("its record of maps does not add up")
    return record
