"""Ratios and kernel names as people read them."""

import re

from pipeline.model.display import duration

_INNERMOST = {"(": re.compile(r"\([^()]*\)"), "<": re.compile(r"<[^<>]*>")}
# Tensile's GEMMs share a long start and end. Their types and tile tell them apart.
_TENSILE = re.compile(r"(Cijk_[^_]+_[^_]+_[^_]+)_.*?(MT\d+x\d+x\d+)")


def percent(ratio: float | None) -> str:
    """A ratio of new over old, as a signed change."""
    return "–" if ratio is None else f"{ratio - 1:+,.1%}"


def signed(ns: float | None) -> str:
    return f"+{duration(ns)}" if ns and ns > 0 else duration(ns)


def slower_or_faster(ratio: float) -> str:
    return f"{abs(ratio - 1):,.1%} {'slower' if ratio > 1 else 'faster'}"


def short_name(name: str | None, width: int = 60) -> str:
    """A C++ name less its return type and arguments, then its template arguments if need be."""
    if name is None:
        return "(no symbol)"
    short = " ".join(name.split())
    if len(short) > width and (gemm := _TENSILE.match(short)):
        short = f"{gemm[1]}…{gemm[2]}…"
    if len(short) > width:
        bare = short.removeprefix("void ").replace("(anonymous namespace)::", "")
        short = _drop_brackets(bare, "(", "").strip() or short
    if len(short) > width:
        short = _drop_brackets(short, "<", "\0").replace("\0", "<…>")
    return short if len(short) <= width else f"{short[: width - 16]}…{short[-15:]}"


def _drop_brackets(text: str, opening: str, stand_in: str) -> str:
    dropped = 1
    while dropped:
        text, dropped = _INNERMOST[opening].subn(stand_in, text)
    return text
