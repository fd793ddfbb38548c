"""The source files that a capture names: its snapshots, and files that the user maps in."""

import hashlib
import io
import os
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import duckdb

from roclake.analysis.diagnostics import Row, rows_of
from roclake.analysis.source_pages import read_lines
from roclake.api.session import QuerySession
from roclake.formats.reader import LocalFile
from roclake.formats.trace.decoded.json_files import load
from roclake.formats.trace.decoded.snapshots import copies_of
from roclake.lake.file_pruning import prune_to_capture
from roclake.lake.layout import open_lake
from roclake.lake.manifests import Manifests
from roclake.publish.rederive.originals import unpack_raw_copy
from roclake.settings import Settings
from roclake.storage.locations import is_within
from roclake.storage.scratch import scratch_folder
from roclake.support.errors import AnalysisRefused, UsageError

Catalog = duckdb.DuckDBPyConnection

_INDEX = "snapshots.json"
_NAMED = """
WITH frames AS (
    SELECT unnest(string_split(source, ' -> ')) AS frame
    FROM (SELECT source FROM instruction_listing UNION SELECT source FROM pc_samples)
), named AS (
    SELECT DISTINCT regexp_extract(frame, '^(.+?)(:[0-9]+){1,2}$', 1) AS path FROM frames
)
SELECT path, text NOTNULL AS in_view, text NOTNULL OR bytes NOTNULL AS kept
FROM named FULL JOIN source_files USING (path) WHERE path <> '' ORDER BY path
"""


def source_files(session: QuerySession, capture: str) -> list[Row]:
    """Each recorded path, whether the lake has a snapshot, and the file that it maps to."""
    return [
        {"path": row["path"], "snapshot": row["kept"]}
        | {"mapped_to": _mapped(row["path"], session.settings.source_code.map)}
        for row in _named(session.catalog, session.find(capture))
    ]


def source_page(
    session: QuerySession,
    capture: str,
    path: str,
    start_line: int = 1,
    lines: int | None = None,
    sha256: str | None = None,
) -> Row:
    """`path` is a recorded path or its suffix. With `sha256`, a changed file is refused."""
    catalog, settings, capture_id = session.catalog, session.settings, session.find(capture)
    limits = settings.source_code
    file = _choose(_named(catalog, capture_id), path)
    mapped = _mapped(file["path"], limits.map)
    name = mapped or file["path"]
    with open(mapped, "rb") if mapped else _snapshot(catalog, settings, capture_id, file) as stream:
        count = limits.max_lines if lines is None else lines
        page = read_lines(name, stream, start_line, count, limits)
        stream.seek(0)
        digest = hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
    if sha256 and sha256.lower() != digest:
        raise AnalysisRefused(
            name, "it has changed since that page", "Read it from its start again"
        )
    return {
        "path": file["path"],
        "mapped_to": mapped,
        "sha256": digest,
        "startLine": start_line,
        "totalLines": page.total,
        "lines": page.lines,
    }


def _named(catalog: Catalog, capture_id: str) -> list[Row]:
    prune_to_capture(catalog, capture_id, ("instruction_listing", "pc_samples", "source_files"))
    return rows_of(catalog, _NAMED)


def _choose(files: list[Row], wanted: str) -> Row:
    found = [file for file in files if file["path"] == wanted]
    found = found or [file for file in files if file["path"].endswith(f"/{wanted}")]
    if not found:
        raise UsageError(wanted, "the capture names no such source file", "List its source files")
    if len(found) > 1:
        cause = (
            f"{len(found)} files end with that, such as {found[0]['path']} and {found[1]['path']}"
        )
        raise UsageError(wanted, cause, "Give more of the path")
    return found[0]


def _mapped(recorded: str, mappings: Mapping[str, str]) -> str | None:
    """Map by the longest prefix that gives a file. The untrusted rest cannot leave the folder."""
    recorded = posixpath.normpath(recorded)
    for given in sorted(mappings, key=len, reverse=True):
        if is_within(recorded, prefix := posixpath.normpath(given)):
            home = os.path.realpath(os.path.expanduser(mappings[given]))
            rest = recorded.removeprefix(prefix).lstrip("/")
            if "\0" not in rest:
                file = os.path.realpath(Path(home, rest))
                if is_within(file, home) and os.path.isfile(file):
                    return file
    return None


@contextmanager
def _snapshot(
    catalog: Catalog, settings: Settings, capture_id: str, file: Row
) -> Iterator[BinaryIO]:
    if file["in_view"]:
        query = "SELECT encode(text) FROM source_files WHERE path = ?"
        yield io.BytesIO(catalog.execute(query, [file["path"]]).fetchall()[0][0])
        return
    with scratch_folder(settings) as scratch:
        copy = file["kept"] and _from_raw_copy(settings, capture_id, file["path"], Path(scratch))
        if not copy:
            raise AnalysisRefused(
                file["path"],
                "the lake holds no snapshot of it, and no mapping leads to a file",
                "Map it in with --map RECORDED=LOCAL, or source_code.map in the settings",
            )
        with copy.open("rb") as stream:
            yield stream


def _from_raw_copy(settings: Settings, capture_id: str, path: str, folder: Path) -> Path | None:
    """Extract a snapshot that was too large for `source_files`."""
    store = open_lake(settings)
    manifest = Manifests(store).latest(capture_id)
    for source in reversed(manifest.sources if manifest else ()):
        files = {folder / file.name for file in source.files}
        indexes = [file for file in files if file.name == _INDEX]
        if len(indexes) == 1 and unpack_raw_copy(store, source, folder):
            index = LocalFile(f"{source.folder}/{_INDEX}", _INDEX, indexes[0], None)
            name = copies_of(load(index, settings.caps)).get(path)
            if name and index.path.parent / name in files:
                return index.path.parent / name
    return None
