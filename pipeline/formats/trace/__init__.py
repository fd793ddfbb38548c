"""Thread traces: raw, decoded, and inside .rgp files."""

from pipeline.formats.reader import Reader

READERS: tuple[Reader, ...] = ()
