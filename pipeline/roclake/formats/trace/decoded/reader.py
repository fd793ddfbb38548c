"""Finds decoded folders by the files in them, since people rename the folders."""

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
from roclake.formats.trace.names import DECODED_FORMAT, RAW_FORMAT
from roclake.support.errors import CaptureRefused

_REMEDY = "Copy the whole ui_output_* folder, or the dispatch's .att files"
_RENAMED = "*"
_SIDECAR = re.compile(
    r"(occupancy|realtime|snapshots|wstates\d+|se\d+_perfcounter|other_simd_se\d+_\d+"
    r"|shaderdata_\d+_\d+)\.json"
)
_LISTS_WAVES = re.compile(r'"wave_filenames"\s*:\s*\{\s*"')


class FolderReader(Reader):
    format = DECODED_FORMAT
    richness = 20

    def recognize(self, probe: Probe) -> Match | None:
        # Match by name, to avoid opening a folder's thousands of wave files.
        name = probe.name.lower()
        if names.WAVE_FILE.fullmatch(name):
            return Match(DECODED_FORMAT, "wave", capped=True)
        if _SIDECAR.fullmatch(name):
            return Match(DECODED_FORMAT, "sidecar", capped=True)
        if names.STATS_FILE.fullmatch(name):
            return Match(DECODED_FORMAT, "stats")
        if name == names.CODE:
            return Match(DECODED_FORMAT, "code", capped=True)
        if name == names.INDEX:
            notes = []
            if '"gfxip"' in probe.text or '"wave_filenames"' in probe.text:
                notes.append("genuine")
            if _LISTS_WAVES.search(probe.text):
                notes.append("lists waves")
            return Match(DECODED_FORMAT, "index", capped=True, notes=tuple(notes))
        return None

    def group(self, listing: Listing) -> Iterator[Group]:
        raw_by_folder: dict[str, list[Entry]] = {}
        for raw in listing.matching(RAW_FORMAT):
            if name := names.raw_name(raw.name):
                for folder in names.decoded_folders(raw.folder, name):
                    raw_by_folder.setdefault(folder, []).append(raw)
        raw_folders = {entry.folder for entry in listing.matching(RAW_FORMAT)}
        for folder in dict.fromkeys(entry.folder for entry in listing.matching(DECODED_FORMAT)):
            files = [entry for entry in listing.beside(folder) if belongs_to_folder(entry)]
            has_raw = folder in raw_by_folder or folder in raw_folders
            if _is_decoded(files, has_raw):
                files = [_with_process(entry, raw_by_folder.get(folder, [])) for entry in files]
                yield Group(folder, folder, (*files, *_stats_beside(listing, folder)))

    def read(self, source: Source) -> Iterator[Capture]:
        from roclake.formats.trace.decoded.capture import read_folder

        capture = read_folder(with_lower_case_names(source))
        for index in source.of_kind("index"):
            for note in index.match.notes if index.match else ():
                if note.startswith("pid "):
                    capture.facts.pid = int(note.removeprefix("pid "))
                elif note.startswith("host "):
                    capture.facts.host = note.removeprefix("host ")
        yield capture


def with_lower_case_names(source: Source) -> Source:
    """Lower-case the names of a decoded folder's files, since a copy may have changed them."""
    files = (
        replace(file, name=file.name.lower())
        if file.match and file.match.format == DECODED_FORMAT
        else file
        for file in source.files
    )
    return replace(source, files=tuple(files))


def belongs_to_folder(entry: Entry) -> bool:
    if entry.match and entry.match.format == DECODED_FORMAT:
        return entry.match.kind != "stats"
    return bool(names.SNAPSHOT_FILE.fullmatch(entry.name)) and entry.is_unclaimed


def _is_decoded(files: list[Entry], has_raw: bool) -> bool:
    """False for unrelated files of these names, or if the waves are gone but raw files remain."""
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
    """Refuse the parts of decoded traces that no reader claimed. Call this after grouping."""
    left = listing.matching(DECODED_FORMAT)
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
    """For each folder, the decoded-folder names of the traces up to two levels below it."""
    found: dict[str, set[str]] = defaultdict(set)
    for entry in (*listing.all_of(DECODED_FORMAT), *listing.all_of(RAW_FORMAT)):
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
