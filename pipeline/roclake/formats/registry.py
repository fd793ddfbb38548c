"""Every reader. Other packages add theirs under the entry-point group `roclake.readers`."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from roclake.formats import kineto, pftrace, rocpd, rocprof, rocprofv3, rpd, trace, viewer, xplane
from roclake.formats.reader import Reader
from roclake.formats.unsupported import UnsupportedReader
from roclake.support.errors import UsageError
from roclake.support.startup import let_arrow_use_pandas

ENTRY_POINT_GROUP = "roclake.readers"

# The first reader to recognize a file gets it, and readers group in this order. The older profilers
# come before rocprofv3, whose readers also match damaged files that resemble its own.
BUILT_IN: tuple[Reader, ...] = (
    *trace.READERS,
    *viewer.READERS,
    *rpd.READERS,
    *rocpd.READERS,
    *rocprof.READERS,
    *rocprofv3.READERS,
    *kineto.READERS,
    *pftrace.READERS,
    *xplane.READERS,
)
LAST: Reader = UnsupportedReader()


@cache
def readers() -> dict[str, Reader]:
    """All readers by format name, in order. Plug-ins come before `unsupported`."""
    found = {reader.format: reader for reader in BUILT_IN}
    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
        plugin = _load(point)
        if plugin.format in found or plugin.format == LAST.format:
            raise _broken(point, f"another reader already has the format {plugin.format!r}")
        found[plugin.format] = plugin
    return {**found, LAST.format: LAST}


def _load(point: EntryPoint) -> Reader:
    """A broken plug-in stops the run, since its captures would otherwise go unnoticed."""
    let_arrow_use_pandas()  # a plug-in may convert frames
    try:
        plugin = point.load()()
    except Exception as error:
        raise _broken(point, f"it could not be loaded ({type(error).__name__}: {error})") from error
    if not isinstance(plugin, Reader):
        raise _broken(point, "it is not a subclass of roclake.plugins.Reader")
    if not isinstance(getattr(plugin, "format", None), str) or not plugin.format:
        raise _broken(point, "it does not name its format")
    return plugin


def _broken(point: EntryPoint, cause: str) -> UsageError:
    package = f"the package {point.dist.name}" if point.dist else "its package"
    return UsageError(
        f"reader plug-in {point.name} ({point.value})", cause, f"Upgrade or uninstall {package}"
    )
