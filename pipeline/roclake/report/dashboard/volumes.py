"""The data of the captures' pages, packed into files in order of arrival.

A pack is one file of several captures. It is never changed: if one of them changes or leaves, the
others are packed again. A volume is a group of packs, with indexes of their ids and runs for the
browser, and a ledger for the next refresh. New captures go into the last volume, so a night
rewrites the indexes of one volume, however many there are.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import orjson
import pyarrow as pa

from roclake.analysis.traces.hotspots import hotspots
from roclake.report.dashboard import names, panels, sql
from roclake.report.dashboard.folder import ShardFolder, SiteFolder, data_script
from roclake.report.rows import Catalog
from roclake.support.errors import AnalysisRefused

VOLUME_CAPTURES = 16_384
PACK_CAPTURES, PACK_BYTES = 64, 2**19
_PAGES_AT_ONCE = 2048
_LEDGER = "ledger"

# The volume of each capture of a changed workload that is new, changed or gone.
_MOVED = """
WITH listed AS (SELECT capture_id, stamp, volume FROM _ledgers SEMI JOIN changed USING (workload)),
last AS (
    SELECT coalesce(max(volume), 0) * $size + count(*) AS place
    FROM _ledgers WHERE volume = (SELECT max(volume) FROM _ledgers)
)
SELECT capture_id, volume FROM listed ANTI JOIN _current USING (capture_id, stamp)
UNION ALL
SELECT capture_id, (place + row_number() OVER (ORDER BY captured_at, capture_id) - 1) // $size
FROM _current ANTI JOIN listed USING (capture_id), last
"""
# A volume's next ledger. `pack` is NULL where a capture is to be packed. That includes those of
# packs under a quarter full, so that frequent refreshes leave no trail of small files.
_NEXT_LEDGER = """
WITH moved AS (SELECT capture_id FROM _moved WHERE volume = $volume),
old AS (FROM _ledgers WHERE volume = $volume),
kept AS (
    SELECT pack FROM old GROUP BY pack HAVING NOT bool_or(capture_id IN (FROM moved))
        AND (count(*) >= $captures / 4 OR sum(bytes) >= $bytes / 4)
)
SELECT * REPLACE (if(pack IN (FROM kept), pack, NULL) AS pack)
FROM old ANTI JOIN moved USING (capture_id)
UNION ALL BY NAME
SELECT *, $volume AS volume FROM _current SEMI JOIN moved USING (capture_id)
"""
_INDEXES = """
SELECT 'ids/' || capture_id[1], to_json(list_sort(list([capture_id, workload, pack::VARCHAR])))
FROM _ledger GROUP BY 1
UNION ALL
SELECT 'runs/', to_json(list([run, workload, capture_id, night] ORDER BY night, workload, run))
FROM (
    SELECT run, workload, arg_min(capture_id, (rank, capture_id)) AS capture_id,
        make_timestamp(epoch_us(min(captured_at)))::DATE::VARCHAR AS night
    FROM _ledger GROUP BY ALL
)
"""
_NO_LEDGER = "SELECT *, 0::BIGINT AS volume, 0 AS pack, 0 AS bytes FROM _current LIMIT 0"


def sound_ledgers(folder: SiteFolder) -> dict[int, Path]:
    """By volume. A volume that lost a file is left out, so its captures count as new."""
    whole = (int(name) for name in folder.last_groups("volume") if folder.is_whole(_key(name)))
    return {n: path for n in whole if (path := folder.open_group(_key(n)).last_file(_LEDGER))}


def write_captures(
    catalog: Catalog, folder: SiteFolder, ledgers: Mapping[int, Path], code_version: str
) -> None:
    """Update the captures of the workloads in the table `changed`."""
    sql.keep(catalog, "_current", sql.query("capture_stamps"), [code_version])
    source = f"FROM {sql.parquet(ledgers.values())}" if ledgers else _NO_LEDGER
    catalog.execute(f"CREATE OR REPLACE TEMP VIEW _ledgers AS {source}")
    sql.keep(catalog, "_moved", _MOVED, {"size": VOLUME_CAPTURES})
    touched = [n for (n,) in catalog.execute("SELECT DISTINCT volume FROM _moved").fetchall()]
    for number in ledgers.keys() - touched:
        folder.keep_group(_key(number))
    for number in touched:
        limits = {"volume": number, "captures": PACK_CAPTURES, "bytes": PACK_BYTES}
        sql.keep(catalog, "_ledger", _NEXT_LEDGER, limits)
        if catalog.execute("FROM _ledger LIMIT 1").fetchall():
            volume = folder.open_group(_key(number))
            _write_volume(catalog, volume)
            folder.close_group(_key(number), volume)


def _key(volume: int | str) -> str:
    return f"volume/{int(volume):06}"


def _write_volume(catalog: Catalog, volume: ShardFolder) -> None:
    """Pack the unpacked captures of the table `_ledger`, and write it with its indexes."""
    [(kept, unpacked)] = catalog.execute("""
        SELECT list(DISTINCT pack) FILTER (pack NOTNULL),
            list(capture_id ORDER BY captured_at, capture_id) FILTER (pack IS NULL)
        FROM _ledger""").fetchall()
    for number in kept or ():
        volume.keep_shard(f"packs/{number}")
    placed: list[dict[str, object]] = []
    for number, pack in enumerate(_packs(catalog, unpacked or []), max(kept or [0]) + 1):
        pages = ",".join(f'"{capture_id}":{page}' for capture_id, page in pack.items())
        volume.add_shard(f"packs/{number}", data_script(f"{{{pages}}}"))
        placed += ({"id": id, "number": number, "size": len(page)} for id, page in pack.items())
    if placed:
        catalog.register("placed", pa.Table.from_pylist(placed))
        catalog.execute(
            "UPDATE _ledger SET pack = number, bytes = size FROM placed WHERE capture_id = id"
        )
    for key, index in catalog.execute(_INDEXES).fetchall():
        volume.add_shard(key, data_script(index))
    ledger = sql.as_parquet(catalog, "FROM _ledger ORDER BY pack, capture_id")
    volume.add_shard(_LEDGER, ledger, ending=".parquet")


def _packs(catalog: Catalog, capture_ids: Sequence[str]) -> Iterator[dict[str, str]]:
    pack: dict[str, str] = {}
    size = 0
    for start in range(0, len(capture_ids), _PAGES_AT_ONCE):
        for capture_id, page in _pages(catalog, capture_ids[start : start + _PAGES_AT_ONCE]):
            if pack and (len(pack) == PACK_CAPTURES or size + len(page) > PACK_BYTES):
                yield pack
                pack, size = {}, 0
            pack[capture_id], size = page, size + len(page)
    if pack:
        yield pack


def _pages(catalog: Catalog, capture_ids: Sequence[str]) -> Iterator[tuple[str, str]]:
    sql.give(catalog, "wanted", "shard", capture_ids)
    pages = dict(catalog.execute(sql.query("captures")).fetchall())
    query = "SELECT capture_id FROM trace_summary WHERE capture_id IN (FROM wanted)"
    traced = {capture_id for (capture_id,) in catalog.execute(query).fetchall()}
    sampled = panels.sampled_captures(catalog)
    for capture_id in capture_ids:
        data = pages.pop(capture_id)
        if capture_id in sampled:
            extra = panels.pc_samples(catalog, capture_id, sql.query("pc_samples"))
            data = f'{data[:-1]},"pc_samples":{extra}}}'
        if capture_id in traced:
            extra = orjson.dumps(_hotspots(catalog, capture_id)).decode()
            data = f'{data[:-1]},"hotspots":{extra}}}'
        yield capture_id, names.with_short_names("captures", data)


def _hotspots(catalog: Catalog, capture_id: str) -> Mapping[str, object]:
    try:
        found = asdict(hotspots(catalog, capture_id))
    except AnalysisRefused as refusal:
        return {"refused": f"{refusal.cause}. {refusal.remedy}"}
    if name := found["trace"]["kernel_name"]:
        found["kernel"] = {"name": name}
    for row in found["instructions"]:
        # JavaScript's numbers hold 53 bits.
        row["address"] = None if row["address"] is None else f"{row['address']:#x}"
    return found
