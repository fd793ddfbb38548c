"""Thread traces: raw, decoded, and inside .rgp files."""

from roclake.formats.reader import Reader
from roclake.formats.trace.decoded.reader import FolderReader
from roclake.formats.trace.raw.reader import RawReader
from roclake.formats.trace.rgp.reader import RgpReader

# Folders are grouped first, so that raw files can see which of them were decoded.
READERS: tuple[Reader, ...] = (FolderReader(), RawReader(), RgpReader())
