"""rocprof (v1), rocprofv2, and rocprof-compute, which runs them. All share one dispatch table."""

from roclake.formats.rocprof.analysis_db import AnalysisDbReader
from roclake.formats.rocprof.compute import ComputeReader
from roclake.formats.rocprof.v1 import V1Reader
from roclake.formats.rocprof.v2 import V2Reader

# ComputeReader precedes the last two, which would treat the files in its folder as captures.
READERS = (AnalysisDbReader(), ComputeReader(), V1Reader(), V2Reader())
