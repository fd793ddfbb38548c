"""Groups raw trace files into dispatches, by a manifest or else by their names."""

import json
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from roclake.formats.listing import Entry, Listing, Match
from roclake.formats.reader import Group
from roclake.formats.trace import names
from roclake.formats.trace.decoded.reader import belongs_to_folder
from roclake.formats.trace.names import DECODED_FORMAT, RAW_FORMAT
from roclake.support.errors import CaptureRefused


def raw_groups(listing: Listing) -> list[Group]:
    """Computed together, since the dispatches of a process share its code objects and listings."""
    by_kind = defaultdict(list)
    for entry in listing.matching(RAW_FORMAT):
        by_kind[entry.match and entry.match.kind].append(entry)
    groups = [_of_manifest(listing, entry) for entry in by_kind["manifest"]]
    listed = {entry.path for group in groups for entry in group.files}
    loose = [entry for entry in by_kind["trace"] if entry.path not in listed]
    groups += by_name(loose, by_kind["code-object"])
    decoded = _decoded_folders(listing)
    outputs = [next((f for f in _possible_folders(g) if f in decoded), None) for g in groups]
    claims = Counter(outputs)
    # A group shares the key of its decoded folder, unless several processes wrote to that folder.
    return [
        replace(group, key=output)
        if output and claims[output] == 1
        else _with_listings(listing, group)
        for group, output in zip(groups, outputs, strict=True)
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
    """Each path's resolution goes in the match's notes, so that `read` reports errors in order."""
    outcomes: dict[str, object] = {}
    files: dict[str, Entry] = {}
    for reference in manifest.match.notes if manifest.match else ():
        try:
            entry = listing.resolve(manifest, reference)
        except CaptureRefused as error:
            outcomes[reference] = [error.cause, error.remedy]
        else:
            outcomes[reference] = entry.path
            files[entry.path] = replace(entry, match=Match(RAW_FORMAT, "listed"))
    files.pop(manifest.path, None)
    resolved = replace(manifest, match=Match(RAW_FORMAT, "manifest", notes=(json.dumps(outcomes),)))
    return Group(manifest.path, manifest.path, (resolved, *files.values()))


def _possible_folders(group: Group) -> list[str]:
    """Where rocprofv3 may have decoded this dispatch."""
    for entry in group.files:
        if name := names.raw_name(entry.name):
            return names.decoded_folders(entry.folder, name)
    return []


def _decoded_folders(listing: Listing) -> set[str]:
    """The folders that FolderReader claimed."""
    free = {entry.path for entry in listing.matching(DECODED_FORMAT)}
    return {
        entry.folder
        for entry in listing.all_of(DECODED_FORMAT)
        if entry.match and entry.match.kind == "index" and entry.path not in free
    }


def _with_listings(listing: Listing, group: Group) -> Group:
    """Add what is left of a decoded folder, whose code.json can replace the code objects."""
    outputs = _possible_folders(group)
    own = [entry.folder for entry in group.files if not names.code_object_name(entry.name)]
    near = dict.fromkeys([*own, *map(posixpath.dirname, own)])
    stats = {f"stats_{posixpath.basename(output)}.csv" for output in outputs}
    found = [
        entry for output in outputs for entry in listing.beside(output) if belongs_to_folder(entry)
    ]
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
