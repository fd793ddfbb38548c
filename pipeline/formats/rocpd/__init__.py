"""rocpd, the SQLite output of rocprofv3 and rocprof-sys."""

from pipeline.formats.reader import Reader
from pipeline.formats.rocpd.reader import RocpdReader

READERS: tuple[Reader, ...] = (RocpdReader(),)
