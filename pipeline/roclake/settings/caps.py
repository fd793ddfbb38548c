"""Size limits of one capture. Each is inclusive, and a capture over any of them is refused."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import PositiveFloat, PositiveInt, model_validator

from roclake.settings.section import Section
from roclake.support.errors import CaptureRefused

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

# These formats have several host events or annotations for each kernel, so they share larger caps.
_LARGE_FILES = ("kineto", "xplane", "pftrace")
_HOST_VIEWS = {
    "kineto": ("operators", "api_calls", "memory_events"),
    "xplane": ("operators", "api_calls", "memory_events", "markers"),
}
# Each of these takes the value of the general cap, if the user sets only that.
_PYTORCH_CAPS = {"max_pytorch_records": "max_records", "max_pytorch_file_mib": "max_file_mib"}

# Stricter than int(), which also takes "1_000" and digits of other scripts.
_VIEWER_INTEGER = re.compile(r"\+?0*([0-9]{1,20})")


class Caps(Section):
    """The `[caps]` section of the settings."""

    max_records: PositiveInt = 2_000_000
    """Rows in one event table, or tokens in one wave. Detail tables allow 16 times as many."""
    max_file_mib: PositiveInt = 256
    """Unpacked size of one CSV, JSON or .rgp file. Not of PyTorch traces, databases, raw traces,
    code objects, snapshots or archives."""
    max_pytorch_records: PositiveInt = 32_000_000
    """Operators, API calls or memory events of one PyTorch or JAX capture, and JAX's markers.
    Follows `max_records` if only that is set."""
    max_pytorch_file_mib: PositiveInt = 4096
    """Unpacked size of a PyTorch, JAX or Perfetto trace. Follows `max_file_mib` if set alone."""
    max_hidden_tokens: PositiveInt = 4_000_000
    """Tokens of all waves that the hidden-latency analysis takes. With more, it is skipped."""
    max_att_traces: PositiveInt = 256
    """Traces in one ATT manifest. Each needs its own shader engine, so more than 256 never fit."""
    max_att_code_objects: PositiveInt = 256
    """Code objects in one ATT manifest."""
    max_source_gib: PositiveFloat = 128
    """Unpacked size of all the files of one source. It is counted while unpacking."""
    max_source_files: PositiveInt = 100_000
    """Files of one source, the members of a zip or tar included."""
    max_nesting: PositiveInt = 3
    """Layers of zip, tar and compression around a file."""

    @model_validator(mode="before")
    @classmethod
    def _apply_general_caps(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return given | {
            own: given[general]
            for own, general in _PYTORCH_CAPS.items()
            if general in given and own not in given
        }

    def require_rows(
        self, source: str, format: str, view: str, count: int, *, detail: bool = False
    ) -> None:
        """Refuse a view if the `count` rows read so far are over its cap in this format."""
        if view not in _HOST_VIEWS.get(format, ()):
            self.require_records(source, f"rows of {view}", count, detail=detail, at_least=True)
        elif count > self.max_pytorch_records:
            raise CaptureRefused(
                source,
                f"at least {count} rows of {view} are over the "
                f"{self.max_pytorch_records} record limit",
                self._remedy("max_pytorch_records"),
            )

    def require_records(
        self, source: str, what: str, count: int, *, detail: bool = False, at_least: bool = False
    ) -> None:
        """Refuse `count` rows of `what` if that is over the record cap."""
        limit = self.max_records * (DETAIL_FACTOR if detail else 1)
        if count > limit:
            basis = f" ({DETAIL_FACTOR} times {self.max_records})" if detail else ""
            raise CaptureRefused(
                source,
                f"{_amount(count, at_least)} {what} are over the {limit} record limit{basis}",
                self._remedy("max_records"),
            )

    def file_mib(self, format: str) -> int:
        return self.max_pytorch_file_mib if format in _LARGE_FILES else self.max_file_mib

    def require_file_size(
        self, source: str, size: int, format: str = "", *, at_least: bool = False
    ) -> None:
        """Refuse a file of `size` bytes if that is over the file cap of its format."""
        if size > (limit := self.file_mib(format)) * MIB:
            cap = "max_pytorch_file_mib" if format in _LARGE_FILES else "max_file_mib"
            raise CaptureRefused(
                source,
                f"{_amount(size, at_least)} bytes are over the {limit} MiB per-file import limit",
                self._remedy(cap),
            )

    def _remedy(self, cap: str) -> str:
        general = _PYTORCH_CAPS.get(cap, cap)
        in_force = general if getattr(self, general) == getattr(self, cap) else cap
        return f"Raise {how_to_raise(in_force)}, or capture a shorter window"


def _amount(count: int, at_least: bool) -> str:
    """Reading stops at a cap, so the full amount may be unknown."""
    return f"at least {count}" if at_least else str(count)


def how_to_raise(cap: str) -> str:
    """Name the variable or setting that changes a cap."""
    setting = f"caps.{cap} in the settings"
    return f"{VARIABLES[cap]} (or {setting})" if cap in VARIABLES else setting


def caps_from_environment(environment: Mapping[str, str]) -> dict[str, int]:
    """Parse ROCPROF_MAX_* as the desktop viewer does: an invalid value is ignored."""
    found = {}
    for cap, variable in VARIABLES.items():
        match = _VIEWER_INTEGER.fullmatch(environment.get(variable, "").strip())
        if match and 1 <= int(match[1]) < 2**64:
            found[cap] = int(match[1])
    return found
