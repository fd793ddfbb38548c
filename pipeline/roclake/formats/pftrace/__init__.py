"""rocprofv3's Perfetto output: `<pid>_results.pftrace`."""

from roclake.formats.pftrace.reader import PftraceReader

READERS = (PftraceReader(),)
