"""Finds decoded folders. They are told by their files, since people rename them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from roclake.formats.capture_names import without_copy_mark
from roclake.formats.listing import Entry, Listing, Match
from roclake.formats.probe import Probe
from roclake.formats.reader import Capture, Group, Reader, Source
from roclake.formats.trace import names
from roclake.support.errors import CaptureRefused

_REMEDY = "Copy the whole ui_output_* folder, or the dispatch's .att files"
_RENAMED = "*"

FORMAT = "att-decoded"
RAW_FORMAT = "att"

_SIDECAR = re.compile(
    r"(occupancy|realtime|snapshots|wstates\d+|se\d+_perfcounter|other_simd_se\d+_\d+"
    r"|shaderdata_\d+_\d+)\.json"
)
_LISTS_WAVES = re.compile(r'"wave_filenames"\s*:\s*\{\s*"')


class FolderReader(Reader):
    format = FORMAT
    richness = 20

    def recognize(self, probe: Probe) -> Match | None:
        # Names come first: a folder has thousands of wave files, and none need be opened.
        name = probe.name.lower()
        if names.WAVE_FILE.fullmatch(name):
            return Match(FORMAT, "wave", capped=True)
        if _SIDECAR.fullmatch(name):
            return Match(FORMAT, "sidecar", capped=True)
        if names.STATS_FILE.fullmatch(name):
            return Match(FORMAT, "stats")
        if name == names.CODE:
            return Match(FORMAT, "code", capped=True)
        if name == names.INDEX:
            notes = ["genuine"] * any(key in probe.text for key in ('"gfxip"', '"wave_filenames"'))
            notes += ["lists waves"] * bool(_LISTS_WAVES.search(probe.text))
            return Match(FORMAT, "index", capped=True, notes=tuple(notes))
        return None

    def group(self, listing: Listing) -> Iterator[Group]:
        twins: dict[str, list[Entry]] = {}
        for raw in listing.matching(RAW_FORMAT):
            if name := names.raw_name(raw.name):
                for folder in names.twin_folders(raw.folder, name):
                    twins.setdefault(folder, []).append(raw)
        raw_folders = {entry.folder for entry in listing.matching(RAW_FORMAT)}
        for folder in dict.fromkeys(entry.folder for entry in listing.matching(FORMAT)):
            files = [entry for entry in listing.beside(folder) if belongs_to_folder(entry)]
            has_raw = folder in twins or folder in raw_folders
            if _is_decoded(files, has_raw):
                files = [_with_process(entry, twins.get(folder, [])) for entry in files]
                yield Group(folder, folder, (*files, *_stats_beside(listing, folder)))

    def read(self, source: Source) -> Iterator[Capture]:
        from roclake.formats.trace.decoded.capture import read_folder

        capture = read_folder(with_usual_case(source))
        for index in source.of_kind("index"):
            for note in index.match.notes if index.match else ():
                if note.startswith("pid "):
                    capture.facts.pid = int(note.removeprefix("pid "))
                elif note.startswith("host "):
                    capture.facts.host = note.removeprefix("host ")
        yield capture


def with_usual_case(source: Source) -> Source:
    """A decoded folder's own names are in lower case, which a copy may not have kept."""
    files = (
        replace(file, name=file.name.lower())
        if file.match and file.match.format == FORMAT
        else file
        for file in source.files
    )
    return replace(source, files=tuple(files))


def belongs_to_folder(entry: Entry) -> bool:
    if entry.match and entry.match.format == FORMAT:
        return entry.match.kind != "stats"
    return bool(names.SNAPSHOT_FILE.fullmatch(entry.name)) and entry.is_unclaimed


def _is_decoded(files: list[Entry], has_raw: bool) -> bool:
    """False for namesakes, and for a folder stripped of its waves that raw files can refill."""
    by_kind = {entry.match.kind: entry.match for entry in files if entry.match}
    if "wave" in by_kind:
        return True
    index = by_kind.get("index")
    if index is None or (has_raw and "lists waves" in index.notes):
        return False
    return "genuine" in index.notes or "code" in by_kind


def _with_process(entry: Entry, raw_files: list[Entry]) -> Entry:
    """Only the raw files' paths tell which process and host a folder came from."""
    pids = {name.pid for raw in raw_files if (name := names.raw_name(raw.name))}
    if not entry.match or entry.match.kind != "index" or len(pids) != 1 or None in pids:
        return entry
    notes = (*entry.match.notes, f"pid {pids.pop()}")
    below = (raw for raw in raw_files if raw.folder != posixpath.dirname(entry.folder))
    hosts = {name.host_in(raw.folder) for raw in below if (name := names.raw_name(raw.name))}
    if len(hosts) == 1 and (host := hosts.pop()):
        notes += (f"host {host}",)
    return replace(entry, match=replace(entry.match, notes=notes))


def _stats_beside(listing: Listing, folder: str) -> list[Entry]:
    parent, name = posixpath.split(folder)
    stats = f"stats_{name}.csv".lower()
    return [entry for entry in listing.beside(parent) if entry.name.lower() == stats]


def orphans(listing: Listing) -> Iterator[Group]:
    """To be asked once the readers have formed their groups."""
    left = listing.matching(FORMAT)
    traces = _traces_by_folder(listing) if left else {}
    remains: dict[str, list[Entry]] = defaultdict(list)
    for entry in left:
        if entry.match and entry.match.kind == "stats":
            own = without_copy_mark(entry.name).lower().removeprefix("stats_").removesuffix(".csv")
            if traces.get(entry.folder, set()).isdisjoint((own, _RENAMED)):
                cause = "it holds a thread trace's statistics, and the trace is missing"
                problem = CaptureRefused(entry.path, cause, _REMEDY)
                yield Group(entry.path, entry.path, (entry,), problem)
        elif names.DECODED_FOLDER.fullmatch(posixpath.basename(entry.folder)):
            remains[entry.folder].append(entry)
    for folder, files in remains.items():
        cause = f"this decoded thread trace has no waves and no usable {names.INDEX}"
        yield Group(folder, folder, tuple(files), CaptureRefused(folder, cause, _REMEDY))


def _traces_by_folder(listing: Listing) -> dict[str, set[str]]:
    """The decoded folder's name of each trace in a folder, or up to two below it."""
    found: dict[str, set[str]] = defaultdict(set)
    for entry in (*listing.all_of(FORMAT), *listing.all_of(RAW_FORMAT)):
        kind, folder = entry.match and entry.match.kind, entry.folder
        if kind == "index":
            name = posixpath.basename(folder).lower()
        elif kind in ("trace", "manifest"):
            raw = names.raw_name(entry.name)
            name = raw.decoded_folder if raw else _RENAMED
        else:
            continue
        for _ in range(3):
            found[folder].add(name if names.DECODED_FOLDER.fullmatch(name) else _RENAMED)
            folder = posixpath.dirname(folder)
    return found
