"""The desktop viewer's portable archive, `*.rocprof-capture`: its model of one capture."""

from pipeline.formats.reader import Reader
from pipeline.formats.viewer.reader import ViewerReader

READERS: tuple[Reader, ...] = (ViewerReader(),)
