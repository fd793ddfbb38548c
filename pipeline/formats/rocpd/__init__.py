"""rocpd, the SQLite output of rocprofv3 and rocprof-sys."""

from pipeline.formats.reader import Reader

READERS: tuple[Reader, ...] = ()
