"""The names that vLLM and SGLang give their files, without any `.gz`."""

import re

SGLANG_RANK = re.compile(
    r"(?P<id>.+?)-(?P<place>TP-[0-9]{1,6}(?:-[DPE]P-[0-9]{1,6})*)"
    r"(?:-(?P<stage>(?ai:EXTEND|PREFILL|DECODE)))?\.trace\.json"
)
SGLANG_MERGED = re.compile(r"merged-(?P<id>.+)\.trace\.json")
GRAPH_FOLDERS = ("capture_traces", "graph_capture_profile")
GRAPH_CAPTURE = re.compile(r"graph_capture_rank_?[0-9]+\..*|cuda_graph_capture-.*TP-[0-9]+.*")
GRAPH_BY_BATCH = re.compile(r"(\w+_)?bs_[0-9]+_rank[0-9]+\.json")
"""A graph capture trace only in one of `GRAPH_FOLDERS`: anyone might name a trace so."""
GRAPH_INDEX = "execution_details.json"
VLLM_FRONT_END = re.compile(r"(.*[._-])?async_llm(\.[0-9]+)?\.pt\.trace\.json")
VLLM_SUMMARY = re.compile(r"profiler_out_(?P<rank>[0-9]{1,6})\.txt")
RANK = re.compile(r"(?:rank[-_]?|TP-)(?P<rank>[0-9]{1,6})(?![0-9])")
WRITTEN_AT = re.compile(r"\.(?P<time>[0-9]{13,19})\.pt\.trace\.json")
