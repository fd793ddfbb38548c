"""The default of each limit. Most are the desktop viewer's, as docs/limits.md says."""

import re

import pytest

from roclake.settings import Settings
from roclake.settings.load import load_settings

DEFAULTS = {
    "caps": {
        "max_records": 2_000_000,
        "max_file_mib": 256,
        "max_pytorch_file_mib": 4096,
        "max_pytorch_records": 32_000_000,
        "max_hidden_tokens": 4_000_000,
        "max_source_files": 100_000,
        "max_source_gib": 128,
        "max_nesting": 3,
        "max_att_traces": 256,
        "max_att_code_objects": 256,
    },
    "traces": {
        "max_clock_pairs": 100_000,
        "max_activity_samples": 2_000_000,
        "decoder_seconds": 300,
        "decoder_log_mib": 16,
        "decoder_memory_mib": 8192,
        "max_manifest_mib": 1,
        "max_rgp_chunks": 4096,
        "max_rgp_counters": 4096,
        "max_snapshots": 100_000,
        "max_snapshot_mib": 2,
    },
    "archive": {
        "max_files": 100_000,
        "max_manifest_mib": 128,
        "max_gib": 128,
        "max_viewer_instructions": 2_000_000,
        "max_viewer_observations": 2_000_000,
    },
    "counters": {
        "max_file_kib": 256,
        "max_library_files": 32,
        "max_library_mib": 2,
        "max_library_name_chars": 120,
        "max_expression_chars": 8192,
        "max_nesting": 64,
        "max_chain": 64,
        "max_input_points": 1_000_000,
        "max_input_cells": 4_000_000,
        "max_tensor_cells": 2_000_000,
        "max_created_cells": 8_000_000,
        "max_result_cells": 2_000_000,
        "max_seconds": 30,
        "max_scalar_expressions": 64,
        "max_scalar_name_chars": 256,
        "max_scalar_chars": 4096,
        "max_scalar_points": 500_000,
        "max_scalar_cost": 2_000_000,
    },
    "timeline": {
        "max_time_pages": 64,
        "max_lanes_per_page": 24,
        "max_segment_records": 100_000,
        "max_segment_mib": 16,
        "max_segments": 256,
        "max_pages": 512,
        "max_records": 2_000_000,
        "max_mib": 512,
        "max_inline_records": 100_000,
        "max_inline_mib": 16,
        "max_text_kib": 64,
    },
    "source_code": {
        "max_file_mib": 512,
        "max_lines": 200,
        "max_page_mib": 2,
    },
    "paging": {
        "max_rows": 1000,
        "max_row_mib": 4,
        "max_page_mib": 16,
    },
    "mcp": {
        "max_context_mib": 16,
        "seconds": 120,
        "memory_mib": 4096,
    },
}


@pytest.mark.parametrize("section", DEFAULTS)
def test_every_limit_has_its_default(section):
    limits = {
        name: value
        for name, value in getattr(Settings(), section)
        if re.search("^max_|(seconds|_mib)$", name)
    }
    assert limits == DEFAULTS[section]


@pytest.mark.parametrize(
    "cap", ["records", "file_mib", "hidden_tokens", "att_traces", "att_code_objects"]
)
def test_the_viewers_variable_sets_its_cap(cap, monkeypatch):
    monkeypatch.setenv(f"ROCPROF_MAX_{cap.upper()}", "7")
    assert getattr(load_settings().caps, f"max_{cap}") == 7
