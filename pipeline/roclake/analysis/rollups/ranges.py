"""A capture's marker ranges, and its GPU work with the thread and time of each launch."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.groups import Flags, Ints
from roclake.analysis.rollups.calls import correlation_ids, find_ids, read_calls
from roclake.analysis.rollups.columns import (
    MISSING,
    Names,
    names,
    read_ints,
    read_names,
    read_valid,
)
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.work import read_copies, read_kernels
from roclake.formats.step_names import Batch, parse_batch


@dataclass(frozen=True)
class Ranges:
    """In order of start, outer first."""

    name: Names
    folded: Names
    """The name with its numbers replaced by `#`."""
    tid: Ints
    start: Ints
    end: Ints
    correlation_id: Ints
    batches: dict[int, Batch]
    """The batch of each name that annotates a server's step, by the name's code."""
    is_step: Flags


class Launches(NamedTuple):
    """Every kernel in order of start, and then every copy."""

    tid: Ints
    launched: Ints
    """When its launch call began, or MISSING."""
    start: Ints
    end: Ints


def read_ranges(events: CaptureTables) -> Ranges:
    columns = ("tid", "start_ns", "end_ns", "correlation_id")
    tid, start, end, correlation_id = (read_ints(events, "markers", name) for name in columns)
    rows = np.flatnonzero(read_valid(events, "markers") & (end > start))
    rows = rows[np.lexsort((-end[rows], start[rows]))]
    name = read_names(events, "markers", "name").take(rows)
    texts = pa.array(name.texts, pa.string())
    codes = np.flatnonzero(_like_a_server(texts)).tolist()
    parsed = {code: parse_batch(name.texts[code]) for code in codes}
    batches = {code: batch for code, batch in parsed.items() if batch}
    folded = fold_numbers(texts)
    pattern = events.settings.analysis.step_markers
    is_step = np.array([bool(text and re.search(pattern, text)) for text in folded.texts])
    is_step = is_step[folded.codes]
    is_step[list(batches)] = True
    return Ranges(
        name,
        folded.take(name.codes),
        tid[rows],
        start[rows],
        end[rows],
        correlation_id[rows],
        batches,
        is_step[name.codes],
    )


def read_launches(events: CaptureTables) -> Launches:
    kernels, copies = events.shared(read_kernels), events.shared(read_copies)
    start = np.concatenate([kernels.start, copies.start])
    end = np.concatenate([kernels.end, copies.end])
    if events.has("api_calls"):
        calls = events.shared(read_calls)
        owner = np.concatenate([calls.of_dispatch[kernels.rows], calls.of_copy[copies.rows]])
        tid, launched = calls.tid, np.where(calls.valid, calls.start, MISSING)
    else:
        # Without a traced launch call, work may have the correlation id of the open range.
        ranges = events.shared(read_ranges)
        ids = [
            correlation_ids(events, "dispatches")[kernels.rows],
            correlation_ids(events, "memory_copies")[copies.rows],
        ]
        owner = find_ids(np.concatenate(ids), ranges.correlation_id)
        tid, launched = ranges.tid, ranges.start
    return Launches(np.append(tid, MISSING)[owner], np.append(launched, MISSING)[owner], start, end)


def _like_a_server(texts: pa.Array) -> pa.Array:
    return pc.match_substring_regex(texts, r"^(execute_|step\[)").fill_null(False)


def fold_numbers(texts: pa.Array) -> Names:
    like_a_server = _like_a_server(texts)
    folded = pc.replace_substring_regex(texts, r"#?\b\d+\b", "#")
    folded = pc.replace_substring_regex(folded, r"(?i)(step|iter|iteration)(_?)\d+$", r"\1\2#")
    if like_a_server.true_count:
        folded = pc.if_else(like_a_server, pc.replace_substring_regex(texts, r"\d+", "#"), folded)
    return names([folded.dictionary_encode()])
