"""The conventions of vLLM and SGLang: file names (without `.gz`) and merged traces.

In a trace that SGLang merged, each pid has a rank label, as in `[TP01-PP00] 4242`.
"""

import re

import pyarrow as pa
import pyarrow.compute as pc

from roclake.formats.toolkit.arrow.columns import encoded

SGLANG_RANK = re.compile(
    r"(?P<id>.+?)-(?P<place>TP-[0-9]{1,6}(?:-[DPE]P-[0-9]{1,6})*)"
    r"(?:-(?P<stage>(?ai:EXTEND|PREFILL|DECODE)))?\.trace\.json"
)
SGLANG_MERGED = re.compile(r"merged-(?P<id>.+)\.trace\.json")
GRAPH_FOLDERS = ("capture_traces", "graph_capture_profile")
GRAPH_CAPTURE = re.compile(r"graph_capture_rank_?[0-9]+\..*|cuda_graph_capture-.*TP-[0-9]+.*")
GRAPH_BY_BATCH = re.compile(r"(\w+_)?bs_(?P<size>[0-9]{1,9})_rank[0-9]+\.json")
"""Marks a graph capture trace only inside `GRAPH_FOLDERS`, since the name is generic."""
GRAPH_INDEX = "execution_details.json"
VLLM_FRONT_END = re.compile(r"(.*[._-])?async_llm(\.[0-9]+)?\.pt\.trace\.json")
VLLM_SUMMARY = re.compile(r"profiler_out_(?P<rank>[0-9]{1,6})\.txt")
RANK = re.compile(r"(?:rank[-_]?|TP-)(?P<rank>[0-9]{1,6})(?![0-9])")
WRITTEN_AT = re.compile(r"\.(?P<time>[0-9]{13,19})\.pt\.trace\.json")

LABELLED_PID = re.compile(r'"pid"\s*:\s*"\[TP[0-9]{2}')
_PID = re.compile(r"\[(TP[0-9]{2,6}(?:-[DPE]P[0-9]{2,6})*)\] (?:([0-9]{1,10})$)?")
_COORDINATE = re.compile(r"([TDPE]P)-?([0-9]{1,6})")


def label_of(coordinates: str) -> str:
    """`TP-1-PP-0`, from a file's name, as the merged trace spells it."""
    return "-".join(f"{axis}{int(at):02}" for axis, at in _COORDINATE.findall(coordinates))


class RankLabels:
    """Numbers the rank labels in order of first appearance."""

    def __init__(self) -> None:
        self._owners: dict[str, int] = {}

    def split(self, pids: pa.ChunkedArray) -> tuple[pa.Array, pa.Array]:
        """The number of each event's label, and its original pid."""
        coded = encoded(pids)
        found = [_PID.match(pid) for pid in coded.dictionary.to_pylist()]
        owners = [self._owners.setdefault(m[1], len(self._owners)) if m else None for m in found]
        own_pids = [int(m[2]) if m and m[2] else None for m in found]
        return (
            pc.take(pa.array(owners, pa.int64()), coded.indices),
            pc.take(pa.array(own_pids, pa.int64()), coded.indices),
        )

    def label(self, owner: int) -> str:
        return list(self._owners)[owner]

    def rank(self, owner: int) -> int:
        """SGLang numbers its ranks by pipeline stage, then by tensor-parallel rank."""
        places = [{a: int(at) for a, at in _COORDINATE.findall(label)} for label in self._owners]
        stage_size = max(place["TP"] for place in places) + 1
        return places[owner].get("PP", 0) * stage_size + places[owner]["TP"]
