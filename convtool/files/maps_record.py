"""What a TIFF of maps says about itself, so that it reads back as those maps. See docs/output.md."""

import json
from typing import NamedTuple

from convtool.channels import Channels
from convtool.errors import ConvtoolError

TAG, VERSION = 65_123, 1


class MapsRecord(NamedTuple):
    kind: str  # of the channels
    planes: int  # that each frame was written as
    names: tuple[str, ...]

    @property
    def map_count(self) -> int:
        return self.planes * (3 if self.kind == "grey" else 1)

    @property
    def channels(self) -> Channels:
        return Channels(
            "grey" if self.kind == "grey" else "colour" if self.kind == "colour" else "maps", names=self.names
        )

    def to_text(self) -> str:
        return json.dumps({"convtool": VERSION, **self._asdict()})


def read_record(text: object) -> MapsRecord | None:
    """None if some other program has used the tag."""
    if not (isinstance(text, str) and text.startswith('{"convtool": ')):
        return None
    fields = json.loads(text)
    if fields["convtool"] != VERSION:
        raise ConvtoolError(
            f"these maps are in format {fields['convtool']}, from a newer convtool; upgrade to read them"
        )
    record = MapsRecord(str(fields["kind"]), int(fields["planes"]), tuple(map(str, fields["names"])))
    in_threes = record.kind != "colour" or record.planes % 3 == 0
    if record.planes < 1 or len(record.names) not in (0, record.map_count) or not in_threes:
        raise ValueError("its record of maps does not add up")
    return record
