"""Analyses of thread traces."""

from roclake.analysis.rollups.rollup import Rollup
from roclake.analysis.traces.activity import activity_summary
from roclake.analysis.traces.hidden_latency import hidden_latency
from roclake.analysis.traces.instructions import instruction_stats
from roclake.analysis.traces.summary import trace_summary
from roclake.schema.tables import traces

ROLLUPS: tuple[Rollup, ...] = (
    Rollup(
        traces.INSTRUCTION_STATS,
        ("instruction_listing",),
        instruction_stats,
        reads=("wave_instructions", "waves", "code_objects"),
    ),
    Rollup(
        traces.HIDDEN_LATENCY,
        ("wave_instructions",),
        hidden_latency,
        varies_with=lambda settings: settings.caps.max_hidden_tokens,
        reads=("waves", "other_simd_instructions", "instruction_listing", "instruction_stats"),
    ),
    Rollup(
        traces.ACTIVITY_SUMMARY,
        ("trace_counters",),
        activity_summary,
        varies_with=lambda settings: settings.traces.max_activity_samples,
        reads=("trace_clocks",),
    ),
    Rollup(
        traces.TRACE_SUMMARY,
        ("waves", "occupancy", "instruction_listing"),
        trace_summary,
        reads=("wave_instructions", "trace_clocks", "instruction_stats"),
    ),
)
