"""Reads JSON documents of any size in bounded memory, with no Python loop per record.

Opening a document indexes it in one pass, which also detects truncation. Its parts can then be
read in any order and any number of times:

    with open_json(file.path, file.origin, source.scratch) as document:
        version = document.root["schemaVersion"].load()
        for table in document.root["traceEvents"].tables({"grid_x": integer("args", "grid", 0)}):
            ...
"""

from roclake.formats.toolkit.json.document import CutShort, Document, InvalidJson, Node, open_json
from roclake.formats.toolkit.json.fields import (
    Field,
    boolean,
    integer,
    number,
    records,
    text,
    unsigned,
)

__all__ = [
    "CutShort",
    "Document",
    "Field",
    "InvalidJson",
    "Node",
    "boolean",
    "integer",
    "number",
    "open_json",
    "records",
    "text",
    "unsigned",
]
