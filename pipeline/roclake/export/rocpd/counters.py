"""Counters of dispatches, sampled counters and PC samples."""

import re
from collections.abc import Sequence

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from roclake.export.rocpd.lake_rows import LakeRows
from roclake.export.rocpd.output import Row
from roclake.export.rocpd.references import References
from roclake.formats.rocpd.counters import DESCRIPTION
from roclake.formats.rocpd.pc_samples import INSTRUCTION_TYPES, STALL_REASONS
from roclake.formats.toolkit.arrow.columns import map_text, per_distinct, per_distinct_row, where
from roclake.formats.toolkit.sqlite.values import as_integer
from roclake.schema.tables.table import INT

_SAMPLED_BY = ("counter_name", "agent", "counter_id", "xcc", "shader_engine", "instance", "scope")
_SCOPE = re.compile(r"(?:shader_array=(?P<shader_array>\d{1,9}),?)?(?:wgp=(?P<wgp>\d{1,9}))?")
_CODE = ("code_object_id", "code_object_offset", "instruction", "source")


def write(references: References, rows: LakeRows) -> None:
    counters = _Counters(references)
    for batch in rows.of("counter_info"):
        for described in batch.to_pylist():
            counters.describe(described)
    for batch in rows.of("counters"):
        counters.write_values(batch)
    for batch in rows.of("counter_samples"):
        counters.write_samples(batch)
    code = _Disassembly(references)
    for batch in rows.of("pc_samples"):
        _write_pc_samples(references, code, batch)


class _Counters:
    def __init__(self, references: References) -> None:
        self._references, self._output = references, references.output
        self._described: dict[str, Row] = {}

    def describe(self, row: Row) -> None:
        meaning = {stored: row[ours] for stored, ours in DESCRIPTION.items()}
        self._described[row["counter_name"] or ""] = meaning | {"is_derived": row["is_derived"]}
        self._counter(row["counter_name"])

    def write_values(self, rows: pa.RecordBatch) -> None:
        events = _dispatch_events(self._references, rows["dispatch_id"])
        names = {"name": rows["counter_name"]}
        counters = per_distinct_row(names, lambda row: self._counter(row["name"]), INT)
        values = pa.record_batch({"event_id": events, "pmc_id": counters, "value": rows["value"]})
        if events.null_count:
            self._output.note("Counter values that belong to no dispatch are left out.")
        if len(values := values.filter(events.is_valid())):
            self._output.insert("pmc_event", {name: values[name] for name in values.schema.names})

    def write_samples(self, rows: pa.RecordBatch) -> None:
        output = self._output
        ids = output.new_ids("sample", len(rows))
        events = self._references.events(rows, "COUNTER_SAMPLE")
        own = {"id": ids, "timestamp": rows["timestamp_ns"], "event_id": events}
        own["name_id"] = output.strings(rows["counter_name"])
        output.timed("sample", self._references.place("sample", rows) | own)
        streamed = where(rows["kind"], lambda kind: kind == "streamed")
        if streamed.true_count:
            launches = _dispatch_events(self._references, rows["dispatch_id"])
            events = pc.if_else(streamed, pc.coalesce(launches, events), events)
        values = {
            "event_id": events,
            "sample_id": pc.if_else(streamed, ids, pa.scalar(None, INT)),
            "pmc_id": per_distinct_row({n: rows[n] for n in _SAMPLED_BY}, self._sampled, INT),
            "value": rows["value"],
        }
        output.insert("pmc_event", values)

    def _sampled(self, row: Row) -> int:
        place = {name: row[name] for name in ("xcc", "shader_engine", "instance")}
        if finer := _SCOPE.fullmatch(row["scope"] or ""):
            place |= {name: int(number) for name, number in finer.groupdict().items() if number}
        else:
            self._output.note("rocpd has no column for the scope of a sampled counter.")
        agent = self._references.agent(row["agent"])
        return self._counter(
            row["counter_name"], agent_id=agent, event_code=row["counter_id"], **place
        )

    def _counter(self, name: str | None, **place: int | None) -> int:
        name = name or ""
        row = self._described.get(name, {}) | {"name": name, "symbol": name, "target_arch": "GPU"}
        if "agent_id" not in place:
            gpu = self._references.first_gpu
            place["agent_id"] = self._references.agent(None) if gpu is None else gpu
        return self._output.shared("info_pmc", row | place)


class _Disassembly:
    """rocpd keys instruction text by address, so text without one gets a synthetic address."""

    def __init__(self, references: References) -> None:
        self._output = references.output
        self._synthetic: dict[tuple[str | None, str | None], int] = {}

    def offset(self, row: Row) -> int | None:
        offset, text = row["code_object_offset"], (row["instruction"], row["source"])
        if any(text):
            if offset is None:
                self._output.note("PC samples without an address are numbered in code object 0.")
                offset = self._synthetic.setdefault(text, len(self._synthetic))
            line = {"code_object_id": row["code_object_id"] or 0, "code_object_offset": offset}
            self._output.shared(
                "disassembly_data", line | {"instruction": text[0], "comment": text[1]}
            )
        return offset


def _write_pc_samples(references: References, code: _Disassembly, rows: pa.RecordBatch) -> None:
    launches = _dispatch_events(references, rows["dispatch_id"])
    offsets = per_distinct_row({name: rows[name] for name in _CODE}, code.offset, pa.uint64())
    own = {
        "timestamp": rows["timestamp_ns"],
        "event_id": references.events(rows, "PC_SAMPLING", parent_id=launches),
        "exec_mask": map_text(rows["exec_mask"], str),
        "code_object_id": rows["code_object_id"].fill_null(0),
        "code_object_offset": offsets,
        "wave_issued": rows["wave_issued"].cast(INT),
        "inst_type": _numbered(rows["instruction_type"], INSTRUCTION_TYPES),
        "stall_reason": _numbered(rows["stall_reason"], STALL_REASONS),
        **{name: rows[name] for name in ("dispatch_id", "correlation_id", "wave_count")},
    }
    references.output.timed("gpu_pc_sample", references.place("gpu_pc_sample", rows) | own)


def _numbered(names: pa.Array, known: Sequence[str]) -> pa.Array:
    numbers = {name: number for number, name in enumerate(known)}
    return per_distinct(names, lambda n: numbers.get(n, as_integer(n.encode())), INT)


def _dispatch_events(references: References, dispatch_ids: pa.Array) -> pa.Array:
    output, wanted = references.output, dispatch_ids.dictionary_encode()
    output.index("kernel_dispatch", "dispatch_id")
    found = output.connection.execute(
        f"SELECT (SELECT event_id FROM {output.schema.stored('kernel_dispatch')} "
        "WHERE dispatch_id = value) FROM json_each(?) ORDER BY key",
        (orjson.dumps(wanted.dictionary.to_pylist()).decode(),),
    )
    return pa.array([event for (event,) in found], INT).take(wanted.indices)
