"""Every export format. Each writer makes a file or a folder, and returns what it left out."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa

from roclake.export.capture import Exported
from roclake.lake import raw
from roclake.lake.catalog_schema import capture_row
from roclake.lake.engine import identifier, literal, sql_type
from roclake.schema.tables import TABLES
from roclake.schema.tables.table import Column
from roclake.support.display import spreadsheet_safe
from roclake.support.errors import LakeError

_FORMULA_STARTS = [start for start in map(chr, range(128)) if spreadsheet_safe(start) != start]


@dataclass(frozen=True)
class Writer:
    write: Callable[[Exported, Path], list[str]]
    makes_folder: bool = False


def _raw(capture: Exported, folder: Path) -> list[str]:
    copies = capture.manifest.sources
    names = [file.name for copy in copies for file in copy.files]
    for number, copy in enumerate(copies, 1):
        if copy.raw is None:
            raise LakeError(
                capture.manifest.capture_id,
                f"the lake has no raw copy of {copy.location}",
                "Restore it from an archive that was made without --no-raw",
            )
        with capture.store.open(copy.raw.path) as stream:
            # Two sources of one capture may have files with the same name.
            target = folder if len(set(names)) == len(names) else folder / str(number)
            raw.unpack(copy, stream, target)
    return _label_file(capture.manifest.labels.values(), folder / "roclake.toml")


def _label_file(labels: dict[str, str], path: Path) -> list[str]:
    """Without its labels, such a capture would enter another lake's baselines as a measurement."""
    if labels.get("synthetic") != "true" and labels.get("baseline") != "false":
        return []
    kept = (key for key in ("workload", "synthetic", "baseline") if key in labels)
    # A JSON string is a TOML string, except that TOML also escapes DEL.
    lines = (f"{key} = {json.dumps(labels[key], ensure_ascii=False)}\n" for key in kept)
    path.write_text("[labels]\n" + "".join(lines).replace("\x7f", "\\u007f"), "utf-8")
    return [f"{path.name} is added, since the original files do not carry these labels."]


def _viewer(capture: Exported, path: Path) -> list[str]:
    from roclake.export.viewer import CARRIED, write_viewer

    facts, warnings = capture.facts, capture.manifest.warnings
    with capture.connect() as views:
        rows = write_viewer(path, views, capture.name, facts, warnings, capture.settings)
    return _not_carried(capture.views_outside(CARRIED) + rows)


def _perfetto(capture: Exported, path: Path) -> list[str]:
    from roclake.export.perfetto import CARRIED, write_perfetto

    manifest = capture.manifest
    with capture.connect() as views:
        rows = write_perfetto(path, views, capture.name, manifest.facts, manifest.labels.values())
    return _not_carried(capture.views_outside(CARRIED) + rows)


def _not_carried(things: list[str]) -> list[str]:
    return [f"The format cannot carry: {', '.join(things)}."] if things else []


def _rocpd(version: int, capture: Exported, path: Path) -> list[str]:
    from roclake.export.rocpd import write_rocpd

    facts = capture.facts.model_copy(update={"wall_clock": capture.manifest.labels.captured_at})
    return write_rocpd(path, version, facts, capture.batches)


def _tables(format: str, capture: Exported, folder: Path) -> list[str]:
    """A file for each view that has rows, and one for the capture's row of `captures`."""
    folder.mkdir()
    options = "FORMAT csv, HEADER" if format == "csv" else "FORMAT parquet, COMPRESSION zstd"
    row = pa.Table.from_pylist([capture_row(capture.manifest)], TABLES["captures"].schema)
    with capture.connect() as views:
        views.register("captures", row)
        for view in ("captures", *capture.views):
            columns = [column for column in TABLES[view].columns if column.name != "capture_id"]
            cells = [_csv_cell(c) if format == "csv" else identifier(c.name) for c in columns]
            views.execute(
                f"COPY (SELECT {literal(capture.manifest.capture_id)} AS capture_id, "
                f"{', '.join(cells)} FROM {view}) "
                f"TO {literal(str(folder / f'{view}.{format}'))} ({options})"
            )
    return []


def _csv_cell(column: Column) -> str:
    name = identifier(column.name)
    if pa.types.is_nested(column.type):
        return f"to_json({name}) AS {name}"
    if sql_type(column.type) != "VARCHAR":
        return name
    starts = ", ".join(map(literal, _FORMULA_STARTS))
    return f"if({name}[1] IN ({starts}), '''' || {name}, {name}) AS {name}"


WRITERS = {
    "raw": Writer(_raw, makes_folder=True),
    "viewer": Writer(_viewer),
    "rocpd3": Writer(partial(_rocpd, 3)),
    "rocpd4": Writer(partial(_rocpd, 4)),
    "perfetto": Writer(_perfetto),
    "csv": Writer(partial(_tables, "csv"), makes_folder=True),
    "parquet": Writer(partial(_tables, "parquet"), makes_folder=True),
}
