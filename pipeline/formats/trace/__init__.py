"""Thread traces: raw, decoded, and inside .rgp files."""

from pipeline.formats.reader import Reader
from pipeline.formats.trace.folder_reader import FolderReader

READERS: tuple[Reader, ...] = (FolderReader(),)
