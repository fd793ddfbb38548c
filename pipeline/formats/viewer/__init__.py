"""The desktop viewer's portable archive."""

from pipeline.formats.reader import Reader

READERS: tuple[Reader, ...] = ()
