"""All that a reader plug-in imports. See docs/formats.md."""

from roclake.formats.listing import Entry, Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, LocalFile, Reader, Source
from roclake.formats.toolkit import json, sqlite
from roclake.formats.toolkit.arrow import spool
from roclake.formats.toolkit.csv import CLOCK, CsvFile, find_header
from roclake.schema.facts import Facts
from roclake.schema.tables.table import BOOL, FLOAT, INT, NAME, TEXT, UINT
from roclake.support.errors import CaptureDeferred, CaptureRefused

__all__ = [
    "BOOL",
    "CLOCK",
    "FLOAT",
    "INT",
    "NAME",
    "TEXT",
    "UINT",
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
    "Source",
    "find_header",
    "json",
    "spool",
    "sqlite",
]
