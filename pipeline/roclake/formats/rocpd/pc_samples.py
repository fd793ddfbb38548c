"""Sampled program counters (schema 3.1.0)."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.reader import Capture, Rows
from roclake.formats.rocpd.tableset import UNSIGNED, Fields, TableSet
from roclake.formats.toolkit.arrow.columns import map_text, per_distinct, unless_zero
from roclake.formats.toolkit.sqlite.values import as_integer, integers, texts

# The members of rocprofiler-sdk's two enumerations, in order, without their prefixes.
INSTRUCTION_TYPES = (
    *("NONE", "VALU", "MATRIX", "SCALAR", "TEX", "LDS", "LDS_DIRECT", "FLAT", "EXPORT", "MESSAGE"),
    *("BARRIER", "BRANCH_NOT_TAKEN", "BRANCH_TAKEN", "JUMP", "OTHER", "NO_INST", "DUAL_VALU"),
)
STALL_REASONS = (
    *("NONE", "NO_INSTRUCTION_AVAILABLE", "ALU_DEPENDENCY", "WAITCNT", "INTERNAL_INSTRUCTION"),
    *("BARRIER_WAIT", "ARBITER_NOT_WIN", "ARBITER_WIN_EX_STALL", "OTHER_WAIT", "SLEEP_WAIT"),
)
_ADDRESS = integers("code_object_id") | {"code_object_offset": UNSIGNED}
_SAMPLE = integers("timestamp", "agent_id", "event_id", "dispatch_id", "correlation_id")
_STOCHASTIC = integers("wave_issued", "inst_type", "stall_reason", "wave_count")


def samples(tables: TableSet, capture: Capture) -> Iterator[Rows]:
    if tables.is_empty("gpu_pc_sample"):
        return
    if not tables.is_empty("blob_event"):
        capture.notes["pc_samples"] = "the packed hardware fields are in the raw copy only"
    listing = list(tables.scan("disassembly_data", _ADDRESS | texts("instruction", "comment")))
    code = pa.concat_batches(listing) if listing else None
    addresses = None if code is None else _addresses(code)
    columns = _SAMPLE | _ADDRESS | _STOCHASTIC | texts("exec_mask")
    for batch in tables.scan("gpu_pc_sample", columns):
        fields = _sample_fields(tables, batch)
        if code is not None:
            lines = code.take(pc.index_in(_addresses(batch), value_set=addresses, skip_nulls=True))
            fields["instruction"] = map_text(lines["instruction"], lambda text: text or None)
            fields["source"] = map_text(lines["comment"], lambda text: text or None)
        yield "pc_samples", pa.record_batch(fields)


def _sample_fields(tables: TableSet, batch: pa.RecordBatch) -> Fields:
    issued = pc.not_equal(batch["wave_issued"], 0)
    stalls = pc.if_else(issued, pa.scalar(None, pa.int64()), batch["stall_reason"])
    masks = per_distinct(batch["exec_mask"], lambda text: as_integer(text.encode()), pa.int64())
    correlations = unless_zero(batch["correlation_id"]), tables.correlations(batch["event_id"])
    return {
        "timestamp_ns": batch["timestamp"],
        "method": pc.if_else(issued.is_valid(), "stochastic", "host_trap"),
        "dispatch_id": batch["dispatch_id"],
        "correlation_id": pc.coalesce(*correlations),
        "agent": tables.agents(batch["agent_id"]),
        "code_object_id": unless_zero(batch["code_object_id"]),
        "code_object_offset": batch["code_object_offset"],
        "exec_mask": masks.view(pa.uint64()),
        "wave_issued": issued,
        "instruction_type": _named(batch["inst_type"], INSTRUCTION_TYPES),
        "stall_reason": _named(stalls, STALL_REASONS),
        "wave_count": batch["wave_count"],
    }


def _named(numbers: pa.Array, names: Sequence[str]) -> pa.Array:
    return map_text(numbers, lambda n: names[n] if 0 <= n < len(names) else str(n))


def _addresses(batch: pa.RecordBatch) -> pa.Array:
    return pc.binary_join_element_wise(*(batch[name].cast(pa.string()) for name in _ADDRESS), "+")
