"""Every reader. Other packages add theirs under the entry-point group `roclake.readers`."""

from functools import cache
from importlib.metadata import entry_points

from pipeline.formats import rocpd, rocprofv3, trace, viewer
from pipeline.formats.reader import Reader

# The first to recognize a file has it, and readers form their groups in this order.
BUILT_IN: tuple[Reader, ...] = (
    *trace.READERS,
    *viewer.READERS,
    *rocpd.READERS,
    *rocprofv3.READERS,
)


@cache
def readers() -> dict[str, Reader]:
    """All readers by format name, in order."""
    plugins = [point.load()() for point in entry_points(group="roclake.readers")]
    return {reader.format: reader for reader in (*BUILT_IN, *plugins)}
