"""Reads protobuf files of any size into columns, in bounded memory. Import it only to read one.

The `protobuf` library decodes every value, through descriptors that are built at run time:

    with open_message(file, "a list of events") as root:
        for events in root.batches(1):
            columns = decode(events, {"time": integer(1), "name": binary(2)})
"""

from roclake.formats.toolkit.protobuf.columns import Attributes, as_text, decode
from roclake.formats.toolkit.protobuf.fields import (
    Damaged,
    Fields,
    binary,
    integer,
    message,
    number,
    parse,
    repeated,
)
from roclake.formats.toolkit.protobuf.interned import Interned
from roclake.formats.toolkit.protobuf.stream import (
    PIECE_BYTES,
    Message,
    open_message,
    refusing_damage,
)

__all__ = [
    "PIECE_BYTES",
    "Attributes",
    "Damaged",
    "Fields",
    "Interned",
    "Message",
    "as_text",
    "binary",
    "decode",
    "integer",
    "message",
    "number",
    "open_message",
    "parse",
    "refusing_damage",
    "repeated",
]
