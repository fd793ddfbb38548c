"""Parses a step's phase, and a server's batch, from the name of its marker."""

import math
import re
from typing import NamedTuple

TRAINING = "step"
"""The kind of every step that is not a server's."""

_VLLM = re.compile(
    r"execute_(?:\d+_)?context_(\d{1,9})\(([^()]*)\)_generation_(\d{1,9})\(([^()]*)\)", re.ASCII
)
_VLLM_SIZES = re.compile(r"sq(\d{1,12})sk(\d{1,15})sqsq(\d{1,18})sqsk(\d{1,18})", re.ASCII)
_SGLANG = re.compile(r"step\[([A-Z_]+) bs=(\d{1,9})\b([^\]]*)\]", re.ASCII)
_SGLANG_TOKENS = re.compile(r"\btoks=(\d{1,12})\b", re.ASCII)
_SGLANG_PHASES = {"EXTEND": "prefill", "SPLIT_PREFILL": "prefill"}
_BUCKET_WIDTH = 1.03
"""Attention work within this ratio is compared. It is under the smallest change reported."""


class Requests(NamedTuple):
    """The prefill or the decode requests of a vLLM step. Sizes are sums over the requests."""

    requests: int
    tokens: int | None
    keys: int | None = None
    tokens_squared: int | None = None
    tokens_times_keys: int | None = None


class Batch(NamedTuple):
    """What a server did in one step."""

    phase: str
    requests: int
    tokens: int | None
    prefill: Requests | None = None
    decode: Requests | None = None

    @property
    def kind(self) -> str | None:
        """Steps of one kind do the same work, attention aside. None if that is unknown."""
        if self.tokens is None:
            return None
        kind = f"{self.phase}, {self.requests} request{'' if self.requests == 1 else 's'}"
        return kind if self.tokens == self.requests else f"{kind}, {self.tokens} tokens"

    @property
    def attention_kind(self) -> str | None:
        """Steps of one such kind also do about the same attention work."""
        prefill, decode = self.prefill, self.decode
        if not (self.kind and prefill and decode) or None in (*prefill, *decode):
            return None
        causal = (prefill.tokens_times_keys or 0) - (prefill.tokens_squared or 0) / 2
        pairs = [_bucket(count) for count in (causal, decode.tokens_times_keys or 0) if count > 0]
        return f"{self.kind}, about {' + '.join(map(str, pairs)) or 0} query-key pairs"


def parse_batch(name: str | None) -> Batch | None:
    """The batch of a vLLM or SGLang step annotation; None for any other name."""
    if match := _VLLM.fullmatch(name or ""):
        prefill, decode = _requests(match[1], match[2]), _requests(match[3], match[4])
        phase = "decode" if not prefill.requests else "mixed" if decode.requests else "prefill"
        known = prefill.tokens is not None and decode.tokens is not None
        tokens = (prefill.tokens or 0) + (decode.tokens or 0) if known else None
        return Batch(phase, prefill.requests + decode.requests, tokens, prefill, decode)
    if match := _SGLANG.fullmatch(name or ""):
        mode, requests, written = match[1], int(match[2]), _SGLANG_TOKENS.search(match[3])
        tokens = int(written[1]) if written else requests if mode == "DECODE" else None
        return Batch(_SGLANG_PHASES.get(mode, mode.lower()), requests, tokens)
    return None


def phase_of(name: str | None, stage: str | None) -> str:
    """The phase of a step that is not a server's. `stage` is that of the whole capture."""
    word = (name or "").lower()
    if stage:
        return stage
    if word.startswith(("profiler", "train")):
        return "train"
    return "decode" if word.startswith("decode") else "step"


def _requests(count: str, sizes: str) -> Requests:
    if match := _VLLM_SIZES.fullmatch(sizes):
        return Requests(int(count), *map(int, match.groups()))
    return Requests(int(count), int(sizes) if re.fullmatch("[0-9]{1,12}", sizes) else None)


def _bucket(count: float) -> int:
    return round(_BUCKET_WIDTH ** round(math.log(count, _BUCKET_WIDTH)))
