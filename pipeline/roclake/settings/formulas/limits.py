"""Limits on derived counters. Each is inclusive."""

from pydantic import Field, PositiveFloat, PositiveInt

from roclake.settings.section import Section
from roclake.support.errors import AnalysisRefused

# The parser takes a few Python frames for each level.
HIGHEST_NESTING = 100


class CounterLimits(Section):
    max_nesting: PositiveInt = Field(default=64, le=HIGHEST_NESTING)
    """Nesting depth of brackets and signs in an expression; at most 100."""
    max_file_kib: PositiveInt = 256
    """Text of one definition file."""
    max_library_files: PositiveInt = 32
    """Files in a definition library."""
    max_library_mib: PositiveInt = 2
    """Text of all the files in a library."""
    max_library_name_chars: PositiveInt = 120
    """Name of a file in a library."""
    max_expression_chars: PositiveInt = 8192
    """Expression of one definition."""
    max_chain: PositiveInt = 64
    """Length of a chain of definitions that each use the next."""
    max_input_points: PositiveInt = 1_000_000
    """Recorded values in a domain. Per dispatch, only the counters in use count."""
    max_input_cells: PositiveInt = 4_000_000
    """Cells of the tensors that hold those values, and of the two clocks."""
    max_tensor_cells: PositiveInt = 2_000_000
    """Cells in any one tensor."""
    max_created_cells: PositiveInt = 8_000_000
    """Cells of all intermediate and final tensors, and one for each number."""
    max_result_cells: PositiveInt = 2_000_000
    """Cells of all definitions' results."""
    max_seconds: PositiveFloat = 30
    """CPU time to evaluate the definitions on one capture."""
    max_scalar_expressions: PositiveInt = 64
    """Uses of `--expr` in one command."""
    max_scalar_name_chars: PositiveInt = 256
    """Name given to an `--expr`."""
    max_scalar_chars: PositiveInt = 4096
    """Formula of an `--expr`."""
    max_scalar_points: PositiveInt = 500_000
    """Points of the distinct series that an `--expr` uses."""
    max_scalar_cost: PositiveInt = 2_000_000
    """Those points times the formula's length, summed over each `--expr`."""

    def require(self, place: object, count: float, what: str, setting: str, scale: int = 1) -> None:
        if count > (most := getattr(self, setting) * scale):
            raise AnalysisRefused(
                str(place),
                f"{count:,} {what} are over the limit of {most:,}",
                f"Raise counters.{setting} in the settings, or ask for less",
            )
