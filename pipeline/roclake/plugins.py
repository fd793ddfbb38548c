"""Everything that a reader plug-in needs to import. See "Adding a reader" in docs/formats.md."""

from roclake.formats.listing import UNREADABLE, Entry, Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, LocalFile, Reader, Rows, Source
from roclake.formats.toolkit import json, sqlite
from roclake.formats.toolkit.arrow import spool
from roclake.formats.toolkit.csv import CLOCK, CsvFile, find_header
from roclake.schema.facts import Facts
from roclake.schema.tables.table import BOOL, FLOAT, INT, NAME, TEXT, UINT
from roclake.settings import Settings
from roclake.support.errors import CaptureDeferred, CaptureRefused
from roclake.support.text import decode_text

__all__ = [
    "BOOL",
    "CLOCK",
    "FLOAT",
    "INT",
    "NAME",
    "TEXT",
    "UINT",
    "UNREADABLE",
    "Capture",
    "CaptureDeferred",
    "CaptureRefused",
    "CsvFile",
    "Entry",
    "Facts",
    "Group",
    "Listing",
    "LocalFile",
    "Match",
    "Probe",
    "Reader",
    "Rows",
    "Settings",
    "Source",
    "decode_text",
    "find_header",
    "json",
    "spool",
    "sqlite",
]
