"""Thread traces that rocprofv3 has decoded: its `ui_output_*` folders of JSON files."""
