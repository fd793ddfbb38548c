"""Writes a capture of any format as a rocpd database of schema 3 or 4."""

import sqlite3
import uuid
from contextlib import closing
from pathlib import Path

from roclake.export.rocpd import counters, events
from roclake.export.rocpd.lake_rows import Batches, LakeRows
from roclake.export.rocpd.output import Output
from roclake.export.rocpd.references import References
from roclake.export.rocpd.schema import Schema
from roclake.export.rocpd.v3 import V3Output
from roclake.export.rocpd.v4 import V4Output
from roclake.schema.facts import Facts
from roclake.support.atomic_files import atomic_file
from roclake.support.errors import RoclakeError, UsageError

VERSIONS: dict[int, type[Output]] = {3: V3Output, 4: V4Output}


def write_rocpd(path: Path, version: int, facts: Facts, batches: Batches) -> list[str]:
    """Write `path` whole or not at all, and return what the format could not carry.

    `batches(view)` gives the capture's rows, and is called twice for most views.
    """
    if version not in VERSIONS:
        known = " or ".join(map(str, VERSIONS))
        raise UsageError(str(path), f"there is no rocpd schema {version}", f"Choose {known}")
    rows = LakeRows(batches)
    if not rows.has_events:
        # Readers would mistake such a file for one whose profiler was killed.
        cause = "the capture has no event of a kind that rocpd has a table for"
        raise RoclakeError(f"rocpd{version}", cause, "Use --format raw, viewer, perfetto or csv")
    guid = facts.guid or str(uuid.uuid5(uuid.NAMESPACE_OID, facts.model_dump_json() + rows.sample))
    schema = Schema(version, guid, rows.additions)
    try:
        with atomic_file(path) as temporary, closing(sqlite3.connect(temporary)) as connection:
            output = VERSIONS[version](connection, schema, rows.last_event_id)
            references = References(output, facts, rows)
            events.write(references, rows)
            counters.write(references, rows)
            output.finish()
    except sqlite3.OperationalError as error:
        remedy = "Check that its folder exists, is writable and has room"
        raise RoclakeError(str(path), f"it could not be written ({error})", remedy) from None
    return [*rows.left_out, *output.notes]
