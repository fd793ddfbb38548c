"""Thread traces: raw, decoded, and inside .rgp files."""

from pipeline.formats.reader import Reader
from pipeline.formats.trace.folder_reader import FolderReader
from pipeline.formats.trace.raw_reader import RawReader
from pipeline.formats.trace.rgp.reader import RgpReader

# Folders are grouped first, so that raw files can see which of them were decoded.
READERS: tuple[Reader, ...] = (FolderReader(), RawReader(), RgpReader())
