"""The desktop viewer's portable archive, `*.rocprof-capture`: its model of one capture."""

from roclake.formats.reader import Reader
from roclake.formats.viewer.reader import ViewerReader

READERS: tuple[Reader, ...] = (ViewerReader(),)
