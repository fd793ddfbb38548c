"""rocprof (v1), rocprofv2, and rocprof-compute, which runs them. All share one dispatch table."""

from roclake.formats.rocprof.compute import ComputeReader
from roclake.formats.rocprof.v1 import V1Reader
from roclake.formats.rocprof.v2 import V2Reader

# A rocprof-compute folder is full of files that the other two would take for captures.
READERS = (ComputeReader(), V1Reader(), V2Reader())
