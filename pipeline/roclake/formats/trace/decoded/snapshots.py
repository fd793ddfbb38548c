"""The copies of source files that rocprofv3 puts in a decoded folder."""

from collections.abc import Callable, Iterator, Mapping

import pyarrow as pa

from roclake.formats.reader import LocalFile, Rows
from roclake.formats.trace.decoded.json_files import JsonFile, load, malformed
from roclake.settings import Settings
from roclake.settings.caps import MIB
from roclake.support.errors import CaptureRefused
from roclake.support.text import decode_text

_SCHEMA = pa.schema([("path", pa.string()), ("text", pa.string()), ("bytes", pa.int64())])
_BATCH_BYTES = 16 * MIB


def read_snapshots(
    index: LocalFile,
    files: Mapping[str, LocalFile],
    settings: Settings,
    warn: Callable[[str], None],
) -> Iterator[Rows]:
    """`files` is keyed by name in lower case."""
    copies = copies_of(load(index, settings.caps))
    if len(copies) > settings.traces.max_snapshots:
        raise CaptureRefused(
            index.origin,
            f"{len(copies)} source snapshots are over the {settings.traces.max_snapshots} limit",
            "Raise traces.max_snapshots in the settings",
        )
    rows: list[dict[str, object]] = []
    size = left_out = 0
    for path, name in copies.items():
        copy = files.get(name.lower())
        text = _text_of(copy, settings.traces.max_snapshot_mib * MIB)
        rows.append({"path": path, "text": text, "bytes": copy and copy.path.stat().st_size})
        size += len(text or "")
        left_out += text is None
        if size >= _BATCH_BYTES:
            yield "source_files", pa.Table.from_pylist(rows, _SCHEMA)
            rows, size = [], 0
    yield "source_files", pa.Table.from_pylist(rows, _SCHEMA)
    if left_out:
        warn(
            f"{left_out} of {len(copies)} source snapshots are missing, not text, or over "
            f"traces.max_snapshot_mib ({settings.traces.max_snapshot_mib})."
        )


def copies_of(document: JsonFile) -> dict[str, str]:
    """The name of each copy, by the path that the compiler recorded."""
    copies: dict[str, str] = {}
    folders = [("", document.content)]
    while folders:
        folder, entries = folders.pop()
        for part, entry in entries.items():
            path = f"{folder.removesuffix('/')}/{part}" if folder else part
            if not isinstance(entry, str):
                folders.append((path, document.mapping(entry, f"the entry {path!r:.80}")))
            elif path in copies:
                raise malformed(document.origin, f"it records {path!r:.80} twice")
            else:
                copies[path] = entry
    return copies


def _text_of(file: LocalFile | None, limit: int) -> str | None:
    if file is None or file.path.stat().st_size > limit:
        return None
    text = decode_text(file.path.read_bytes())
    return None if "\0" in text else text
