"""`operator_coverage`: how much GPU time operators explain, and how to raise that."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from roclake.analysis.rollups.calls import CallKind, read_calls
from roclake.analysis.rollups.columns import MISSING, build, read_ints
from roclake.analysis.rollups.rollup import CaptureTables
from roclake.analysis.rollups.work import read_kernels
from roclake.schema.tables.operators import OPERATOR_COVERAGE

_ENOUGH = 0.95
_RECORD_OPERATORS = (
    "Record with PyTorch's profiler (CPU and GPU activities, record_shapes=True), "
    "or add ROCTx ranges and trace markers and HIP calls."
)
_RECORD_CALLS = "Trace HIP calls too: they link kernels to operators."
_RECORD_GRAPHS = (
    "Graph replays hide their operators: record once without graphs, or put vLLM's or SGLang's "
    "capture_traces folder beside its PyTorch trace."
)
_WRAP_LAUNCHES = (
    "Some kernels are launched outside any operator: register them with torch.library, "
    "or wrap them in ROCTx ranges."
)
_RECORD_SHAPES = "Record with PyTorch's profiler and record_shapes=True, for shapes and rooflines."
_OUTSIDE_XLA = "The rest names no HLO operation, as transfers between devices do not."
_KEEP_HLO = "For shapes and rooflines, profile with ProfileOptions.enable_hlo_proto on."
_SET_PEAKS = "This GPU's peaks are unknown: for rooflines, set analysis.datasheet_peaks."


def operator_coverage(events: CaptureTables) -> pa.Table:
    if not events.has("operator_time"):
        return build(OPERATOR_COVERAGE, {})
    rows = events.columns(
        "operator_time", ["name", "input_dims", "direct_ns", "modelled_ns", "roofline_ns"]
    )
    gpu_ns = pc.sum(rows["direct_ns"]).as_py()

    def share(time: str, present: str) -> float:
        if rows[present].null_count == len(rows):
            return 0.0
        return float(pc.sum(rows[time].filter(rows[present].is_valid())).as_py() / max(gpu_ns, 1))

    found, shaped = share("direct_ns", "name"), share("direct_ns", "input_dims")
    modelled = share("modelled_ns", "roofline_ns")
    if shaped < _ENOUGH and events.facts.details.get("framework") == "XLA":
        advice: str | None = _OUTSIDE_XLA if found < _ENOUGH else _KEEP_HLO
    elif found < _ENOUGH:
        advice = _how_to_find_operators(events, gpu_ns * (1 - found))
    elif shaped < _ENOUGH:
        advice = _RECORD_SHAPES
    else:
        advice = _SET_PEAKS if modelled < share("modelled_ns", "modelled_ns") / 2 else None
    return build(
        OPERATOR_COVERAGE,
        {
            "gpu_ns": [gpu_ns],
            "operator_share": [found],
            "shape_share": [shaped],
            "modelled_share": [modelled],
            "advice": [advice],
        },
    )


def _how_to_find_operators(events: CaptureTables, missing_ns: float) -> str:
    if not events.has("operators"):
        return _RECORD_OPERATORS
    if not events.has("api_calls"):
        return _RECORD_CALLS
    kernels, calls = events.shared(read_kernels), events.shared(read_calls)
    kind = np.append(calls.kind, CallKind.OTHER)[calls.of_dispatch[kernels.rows]]
    orphan = read_ints(events, "dispatches", "operator_id")[kernels.rows] == MISSING
    replayed_ns = (kernels.end - kernels.start)[orphan & (kind == CallKind.GRAPH_LAUNCH)].sum()
    return _RECORD_GRAPHS if replayed_ns > missing_ns / 2 else _WRAP_LAUNCHES
