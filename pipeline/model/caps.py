"""Limits on what one capture may hold. Each is inclusive, and passing one refuses the whole."""

import re
from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

from pipeline.model.errors import CaptureRefused

MIB = 2**20
GIB = 2**30
DETAIL_FACTOR = 16

VARIABLES = {
    "max_records": "ROCPROF_MAX_RECORDS",
    "max_file_mib": "ROCPROF_MAX_FILE_MIB",
    "max_hidden_tokens": "ROCPROF_MAX_HIDDEN_TOKENS",
    "max_att_traces": "ROCPROF_MAX_ATT_TRACES",
    "max_att_code_objects": "ROCPROF_MAX_ATT_CODE_OBJECTS",
}

# Stricter than int(), which also takes "1_000" and digits of other scripts.
_VIEWER_INTEGER = re.compile(r"\+?0*([0-9]{1,20})")


class Caps(BaseModel):
    """The `[caps]` section of the settings."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    max_records: PositiveInt = 2_000_000
    """Rows in one event table of a capture, or tokens in one wave. Detail rows get 16 times."""
    max_file_mib: PositiveInt = 256
    """Unpacked size of one CSV, JSON or .rgp file."""
    max_hidden_tokens: PositiveInt = 4_000_000
    """Tokens of all waves that the hidden-latency analysis takes."""
    max_att_traces: PositiveInt = 256
    """Traces in one ATT manifest."""
    max_att_code_objects: PositiveInt = 256
    """Code objects in one ATT manifest."""
    max_source_gib: PositiveFloat = 128
    """Unpacked size of all the files of one source."""
    max_source_files: PositiveInt = 100_000
    """Files of one source, the members of a zip or tar included."""
    max_nesting: PositiveInt = 3
    """Layers of zip, tar and compression around a file."""

    def require_records(self, source: str, what: str, count: int, *, detail: bool = False) -> None:
        """Refuse `count` rows of `what` if that is over the record cap."""
        limit = self.max_records * (DETAIL_FACTOR if detail else 1)
        if count > limit:
            basis = f" ({DETAIL_FACTOR} times {self.max_records})" if detail else ""
            raise CaptureRefused(
                source,
                f"{count} {what} are over the {limit} record limit{basis}",
                f"Raise {how_to_raise('max_records')}, or capture a shorter window",
            )

    def require_file_size(self, source: str, size: int) -> None:
        """Refuse a file of `size` bytes if that is over the file cap."""
        if size > self.max_file_mib * MIB:
            raise CaptureRefused(
                source,
                f"{size} bytes are over the {self.max_file_mib} MiB per-file import limit",
                f"Raise {how_to_raise('max_file_mib')}, or capture a shorter window",
            )


def how_to_raise(cap: str) -> str:
    """Name the variable or setting that moves a cap."""
    setting = f"caps.{cap} in the settings"
    return f"{VARIABLES[cap]} (or {setting})" if cap in VARIABLES else setting


def caps_from_environment(environment: Mapping[str, str]) -> dict[str, int]:
    """Parse ROCPROF_MAX_* as the desktop viewer does: a value that is no count is passed over."""
    found = {}
    for cap, variable in VARIABLES.items():
        match = _VIEWER_INTEGER.fullmatch(environment.get(variable, "").strip())
        if match and 1 <= int(match[1]) < 2**64:
            found[cap] = int(match[1])
    return found
