"""Limits of timelines."""

from pydantic import PositiveInt

from roclake.settings.section import Section


class TimelineSettings(Section):
    """The `[timeline]` section."""

    max_time_pages: PositiveInt = 64
    """Highest value of `--pages`."""
    max_lanes_per_page: PositiveInt = 24
    """Highest value of `--lanes`."""
    max_segment_records: PositiveInt = 100_000
    """Records in one time segment. A segment with more is split in half."""
    max_segment_mib: PositiveInt = 16
    """Size of the names and times in one time segment. A larger one is split in half."""
    max_segments: PositiveInt = 256
    """Time segments, after splitting."""
    max_pages: PositiveInt = 512
    """Pages in one timeline."""
    max_records: PositiveInt = 2_000_000
    """Records drawn in a file. One that spans several pages counts on each."""
    max_mib: PositiveInt = 512
    """Size of a timeline file."""
    max_inline_records: PositiveInt = 100_000
    """Records drawn in a timeline that the MCP server returns inline."""
    max_inline_mib: PositiveInt = 16
    """Size of a timeline that the MCP server returns inline."""
    max_text_kib: PositiveInt = 64
    """Size of one name to draw."""
