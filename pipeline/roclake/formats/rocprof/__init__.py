"""rocprof (v1), rocprofv2, and rocprof-compute, which runs them. All share one dispatch table."""

from roclake.formats.rocprof.compute import ComputeReader
from roclake.formats.rocprof.v1 import V1Reader
from roclake.formats.rocprof.v2 import V2Reader

# ComputeReader goes first: the other two would treat the files in its folder as captures.
READERS = (ComputeReader(), V1Reader(), V2Reader())
