"""Gathers raw trace files into dispatches, by a manifest or else by their names."""

import json
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from roclake.formats.listing import Entry, Listing, Match
from roclake.formats.reader import Group
from roclake.formats.trace import names
from roclake.formats.trace.decoded.reader import FORMAT as DECODED_FORMAT
from roclake.formats.trace.decoded.reader import RAW_FORMAT as FORMAT
from roclake.formats.trace.decoded.reader import belongs_to_folder
from roclake.support.errors import CaptureRefused


def raw_groups(listing: Listing) -> list[Group]:
    """All at once, since the dispatches of a process share its code objects and listings."""
    by_kind = defaultdict(list)
    for entry in listing.matching(FORMAT):
        by_kind[entry.match and entry.match.kind].append(entry)
    groups = [_of_manifest(listing, entry) for entry in by_kind["manifest"]]
    listed = {entry.path for group in groups for entry in group.files}
    loose = [entry for entry in by_kind["trace"] if entry.path not in listed]
    groups += by_name(loose, by_kind["code-object"])
    decoded = _decoded_folders(listing)
    twins = [next(filter(decoded.__contains__, _twin_folders(g)), None) for g in groups]
    claims = Counter(twins)
    # Two processes can overwrite one folder, and then only content can tell whose it is.
    return [
        replace(group, key=twin) if twin and claims[twin] == 1 else _with_listings(listing, group)
        for group, twin in zip(groups, twins, strict=True)
    ]


def by_name(traces: Iterable[Entry], code_objects: Iterable[Entry]) -> Iterator[Group]:
    dispatches: dict[tuple[str, str, object], list[Entry]] = defaultdict(list)
    for entry in traces:
        name = names.raw_name(entry.name)
        dispatch = (name.agent, name.dispatch) if name else entry.name
        dispatches[entry.folder, name.prefix if name else "", dispatch].append(entry)
    loaded: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in code_objects:
        if code_object := names.code_object_name(entry.name):
            loaded[entry.folder][code_object.prefix].append(entry)
    processes = {(folder, prefix) for folder, prefix, _ in dispatches}
    for (folder, prefix, _), files in dispatches.items():
        unclaimed = [found for p, found in loaded[folder].items() if (folder, p) not in processes]
        own = loaded[folder].get(prefix) or (unclaimed[0] if len(unclaimed) == 1 else [])
        yield Group(files[0].path, files[0].path, (*files, *own))


def _of_manifest(listing: Listing, manifest: Entry) -> Group:
    """Where each path leads travels with the manifest, so that `read` reports faults in order."""
    outcomes: dict[str, object] = {}
    files: dict[str, Entry] = {}
    for reference in manifest.match.notes if manifest.match else ():
        try:
            entry = listing.resolve(manifest, reference)
        except CaptureRefused as error:
            outcomes[reference] = [error.cause, error.remedy]
        else:
            outcomes[reference] = entry.path
            files[entry.path] = replace(entry, match=Match(FORMAT, "listed"))
    files.pop(manifest.path, None)
    resolved = replace(manifest, match=Match(FORMAT, "manifest", notes=(json.dumps(outcomes),)))
    return Group(manifest.path, manifest.path, (resolved, *files.values()))


def _twin_folders(group: Group) -> list[str]:
    for entry in group.files:
        if name := names.raw_name(entry.name):
            return names.twin_folders(entry.folder, name)
    return []


def _decoded_folders(listing: Listing) -> set[str]:
    """Those that the folder reader took."""
    free = {entry.path for entry in listing.matching(DECODED_FORMAT)}
    return {
        entry.folder
        for entry in listing.all_of(DECODED_FORMAT)
        if entry.match and entry.match.kind == "index" and entry.path not in free
    }


def _with_listings(listing: Listing, group: Group) -> Group:
    """Add what is left of a decoded folder, whose code.json can stand in for code objects."""
    twins = _twin_folders(group)
    own = [entry.folder for entry in group.files if not names.code_object_name(entry.name)]
    near = dict.fromkeys([*own, *map(posixpath.dirname, own)])
    stats = {f"stats_{posixpath.basename(twin)}.csv" for twin in twins}
    found = [entry for twin in twins for entry in listing.beside(twin) if belongs_to_folder(entry)]
    found += [
        entry
        for folder in near
        for entry in listing.beside(folder)
        if entry.match and entry.match.format == DECODED_FORMAT
        if entry.match.kind == "code" or entry.name.lower() in stats
    ]
    present = {entry.path for entry in group.files}
    added = {entry.path: entry for entry in found if entry.path not in present}
    return replace(group, files=(*group.files, *added.values()))
