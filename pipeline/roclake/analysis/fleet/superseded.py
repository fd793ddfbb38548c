"""Finds the captures whose stored results an upgrade has since corrected for new captures.

They keep series of their own, so that a correction never shows as a regression or an improvement.
`publish` brings rollups up to date, unless the events are archived, and `reingest` reads again.
"""

# Rollups that predate leftovers, graph branches, steps on any thread and today's kernel classes.
_OLD_ROLLUPS = """
SELECT capture_id FROM gpu_time JOIN captures USING (capture_id)
WHERE leftover_calls IS NULL AND (
    format IN ('kineto', 'rpd') OR overrun_calls > 0
    OR capture_id IN (
        SELECT capture_id FROM marker_time
        WHERE step_ns IS NOT NULL OR regexp_matches(name, '^(execute_.*generation|step\\[)'))
    OR capture_id IN (
        SELECT capture_id FROM kernel_summary WHERE kernel_class = 'compute' AND regexp_matches(
            kernel_name,
            '(?i)(all_?|quick)reduce|all_?gather|reduce_?scatter|all_?to_?all|deep_ep'))
)"""

# Version 1 of the reader took all the ranks in a file that SGLang merged for one.
_OLD_READINGS = """
SELECT capture_id FROM captures
WHERE format = 'kineto' AND reader_version = 1 AND regexp_matches(source, '/merged-[^/]*$')"""

SUPERSEDED = f"{_OLD_ROLLUPS} UNION ALL {_OLD_READINGS}"
"""A query for their ids."""
