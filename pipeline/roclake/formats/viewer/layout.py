"""The archive's layout, shared by the reader and the writer.

A file is a header, a JSON manifest, and then its members back to back in the manifest's order.
"""

import struct
from collections.abc import Callable

from roclake.settings import Settings
from roclake.settings.caps import GIB, MIB
from roclake.support.errors import RoclakeError

EXTENSION = ".rocprof-capture"
MAGIC = b"RPCAP00"
HEADER = struct.Struct("<8sQ32s")
"""The magic with the version's digit, and the manifest's length and SHA-256."""

CHUNK_ROWS = 2048
CHUNK_BYTES = 16 * MIB
LATEST_TIME = 2**53 - 1
"""Times are doubles, counted from the capture's origin."""

# The viewer preserves `metadata`, so the facts survive a round trip through it.
FACTS_KEY = "roclake.facts"
UNKNOWN_KERNEL = "Unknown kernel"
UNKNOWN_ARCHITECTURE = "Unknown"

# The viewer keeps PC samples as the text of rocprofv3's CSV.
SAMPLE_COLUMNS = {
    "Sample_Timestamp": "timestamp_ns",
    "Exec_Mask": "exec_mask",
    "Dispatch_Id": "dispatch_id",
    "Instruction": "instruction",
    "Instruction_Comment": "source",
    "Correlation_Id": "correlation_id",
}
STOCHASTIC_COLUMNS = {
    "Wave_Issued_Instruction": "wave_issued",
    "Instruction_Type": "instruction_type",
    "Stall_Reason": "stall_reason",
    "Wave_Count": "wave_count",
}


class ViewerLimits:
    """The caps on one archive, for both reading and writing."""

    def __init__(self, settings: Settings, refusal: Callable[[str, str], RoclakeError]) -> None:
        self._refusal = refusal
        caps = settings.archive
        self._limits = {
            "manifest bytes": (int(caps.max_manifest_mib * MIB), "max_manifest_mib"),
            "bytes": (int(caps.max_gib * GIB), "max_gib"),
            "members": (caps.max_files, "max_files"),
            "instructions": (caps.max_viewer_instructions, "max_viewer_instructions"),
            "observations": (caps.max_viewer_observations, "max_viewer_observations"),
        }
        chunks = -(-caps.max_viewer_instructions // CHUNK_ROWS)
        self._limits["instruction chunks"] = (chunks, "max_viewer_instructions")

    def require(self, what: str, count: int) -> None:
        limit, cap = self._limits[what]
        if count > limit:
            cause = f"{count} {what} are over the limit of {limit} for the viewer's archive"
            raise self._refusal(cause, f"archive.{cap}")
