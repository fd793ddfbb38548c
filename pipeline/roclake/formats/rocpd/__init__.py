"""rocpd, the SQLite output of rocprofv3 and rocprof-sys."""

from roclake.formats.reader import Reader
from roclake.formats.rocpd.reader import RocpdReader

READERS: tuple[Reader, ...] = (RocpdReader(),)
