"""rocprofv3's CSV and JSON output."""

from pipeline.formats.reader import Reader

READERS: tuple[Reader, ...] = ()
