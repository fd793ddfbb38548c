"""Groups each trace with the companion files that vLLM and SGLang write beside it."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from roclake.formats.kineto import serving
from roclake.formats.kineto.trace import MERGED
from roclake.formats.listing import Entry, Listing, Match
from roclake.formats.reader import Group

FORMAT = "kineto"
GRAPH_CAPTURE = "graph_capture"
"""The kind of a graph capture trace. As a companion, it has the rank of its main trace."""
GRAPH_INDEX, FRONT_END, KEPT = "graph_index", "front_end", "kept"
ONE_STAGE = "one stage"
"""A note on a merged companion. Its other notes are the labels of ranks with their own file."""

_Companions = Iterator[tuple[Entry, Entry]]
"""A trace, and a file to keep with it."""


def groups(listing: Listing) -> Iterator[Group]:
    """Each trace comes first in its group. A companion with no trace near it is a trace itself."""
    by_job: dict[str, list[Entry]] = defaultdict(list)
    for entry in listing.matching(FORMAT):
        folder = entry.folder
        if _kind(entry) == GRAPH_CAPTURE and posixpath.basename(folder) in serving.GRAPH_FOLDERS:
            folder = posixpath.dirname(folder)
        by_job[folder].append(entry)
    for folder, entries in by_job.items():
        companions: dict[str, list[Entry]] = defaultdict(list)
        for trace, companion in _companions(listing, folder, entries):
            companions[trace.path].append(companion)
        kept = {entry.path for found in companions.values() for entry in found}
        for entry in entries:
            if entry.path not in kept:
                yield Group(entry.path, entry.path, (entry, *companions[entry.path]))


def _companions(listing: Listing, folder: str, entries: list[Entry]) -> _Companions:
    by_kind: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_kind[_kind(entry)].append(entry)
    traces = by_kind["main"] or by_kind[MERGED]
    if not traces:
        return
    by_rank: dict[int | None, list[Entry]] = defaultdict(list)
    for trace in traces:
        by_rank[_rank(trace)].append(trace)
    first_rank = by_rank.get(0, traces)
    for merged in by_kind[MERGED]:
        yield from _with_rank_files(merged, by_kind["main"])
    yield from _graph_captures(listing, by_kind[GRAPH_CAPTURE], by_rank, first_rank[0])
    for entry in by_kind[FRONT_END]:
        yield _nearest(entry, first_rank), _as(entry, FRONT_END)
    for entry in listing.beside(folder):
        named = entry.is_unclaimed and serving.VLLM_SUMMARY.fullmatch(entry.name)
        if named and (own := by_rank.get(int(named["rank"]))):
            yield max(own, key=_written_at), _as(entry, KEPT)


def _with_rank_files(merged: Entry, traces: list[Entry]) -> _Companions:
    job = serving.SGLANG_MERGED.fullmatch(merged.name)
    stages: dict[str, set[str | None]] = defaultdict(set)
    own = []
    for trace in traces:
        named = serving.SGLANG_RANK.fullmatch(trace.name)
        if job and named and named["id"] == job["id"]:
            stages[serving.label_of(named["place"])].add(named["stage"])
            own.append(trace)
    notes = list(stages)
    if any(len(found) == 1 and None not in found for found in stages.values()):
        notes.append(ONE_STAGE)
    if own:
        yield own[0], _as(merged, MERGED, *notes)


def _graph_captures(
    listing: Listing, graphs: list[Entry], by_rank: dict[int | None, list[Entry]], first: Entry
) -> _Companions:
    folders: dict[Entry, set[str]] = defaultdict(set)
    for graph in graphs:
        own = by_rank.get(_rank(graph), [])
        # A server with one GPU may record no rank.
        if not own and not _rank(graph):
            own = by_rank.get(None, [])
        for trace in own:
            folders[trace].add(graph.folder)
            yield trace, _as(graph, GRAPH_CAPTURE)
        if not own:
            yield first, _as(graph, KEPT)
    for trace, found in folders.items():
        for folder in sorted(found):
            for index in listing.versions_of(posixpath.join(folder, serving.GRAPH_INDEX)):
                yield trace, _as(index, GRAPH_INDEX)


def _as(entry: Entry, kind: str, *notes: str) -> Entry:
    name = entry.match.name if entry.match else ""
    return replace(entry, match=Match(FORMAT, kind, True, notes, name, companion=True))


def _kind(entry: Entry) -> str:
    assert entry.match
    return entry.match.kind


def _rank(trace: Entry) -> int | None:
    """The rank from the start of the file, else from its name. Used only to pair files."""
    if trace.match and trace.match.notes:
        return int(trace.match.notes[0])
    named = serving.RANK.search(trace.name)
    return int(named["rank"]) if named else None


def _written_at(entry: Entry) -> int:
    named = serving.WRITTEN_AT.search(entry.name)
    return int(named["time"].ljust(19, "0")) if named else entry.modified_ns


def _nearest(entry: Entry, traces: list[Entry]) -> Entry:
    return min(traces, key=lambda trace: abs(_written_at(trace) - _written_at(entry)))
