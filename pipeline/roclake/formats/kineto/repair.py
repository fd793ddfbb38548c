"""Rewrites the invalid JSON that Kineto is known to write. It runs only after parsing has failed.

Kineto pastes text into its output unescaped, and pastes nothing where it has no value.
"""

import re
from collections import Counter
from pathlib import Path

import orjson

from roclake.settings.caps import MIB

_BLOCK_BYTES = 8 * MIB
_LONGEST_TOKEN = MIB
_STRING = rb'"[^"\\]*+(?:\\["\\/bfnrt][^"\\]*+|\\u[0-9a-fA-F]{4}[^"\\]*+)*+"'
# Every token needs a lookahead, so a match also stops before a token that spans two blocks.
_VALID = re.compile(
    rb"""(?: [^",:{\[]++
    | :\s*+ (?: %b (?=\s*+(?:\}|,\s*+(?:[,}]|"[^"]*+"\s*+:))) | [\w+.-]++(?=\s*+[,}]) | (?=[{\[]) )
    | %b (?=\s*+[:,\]])
    | [,{\[] \s*+ (?=[^,\]}])
    | [{\[] \s*+ (?=[\]}])
    )*+"""
    % (_STRING, _STRING),
    re.VERBOSE,
)
# A repair never consumes an event's other fields, since that would hide damage.
_NAME = rb'((?:(?!"(?:ph|pid|ts|dur)":)[^\0]){0,65536}?)'
_TEXT = rb'((?:(?!"(?:ph|pid|ts|dur)":|,\s*"[^"\n]+":)[^\0]){0,65536}?)'
_EVENT_NAME = re.compile(rb':\s*"%b"(?=,\s*"pid":)' % _NAME)
_MEMBER = re.compile(rb':\s*"%b"(?=,\s*"[^"\n]+":|\s*\}\s*(?:[,}\]\n]|\Z))' % _TEXT)
_ELEMENT = re.compile(rb'"%b"(?=,\s*"|\]\s*(?:,\s*"[^"\n]+":|\}))' % _TEXT)
_NO_VALUE = re.compile(rb":\s*(?:N/A\s*)?(?=[,}])")
_BARE_TEXT = re.compile(rb':([^"{}\n\0]*?)(?=,\s*"|\s*\})')
_EXTRA_COMMA = re.compile(rb"([{\[])[\s,]+|,\s*(?=[,\]}])")


def repair(path: Path, target: Path) -> Counter[str]:
    """Write a repaired copy, and count the faults by kind. Stops at an unknown fault."""
    faults: Counter[str] = Counter()
    with path.open("rb") as source, target.open("wb") as out:
        data, at, ended = b"", 0, False
        while True:
            valid = _VALID.match(data, at)
            assert valid
            out.write(valid[0])
            at = valid.end()
            if not ended and len(data) - at < _LONGEST_TOKEN:
                block = source.read(_BLOCK_BYTES)
                kept = max(at - 64, 0)  # the key before a value
                data, at, ended = data[kept:] + block, at - kept, not block
            elif fix := _fix(data, at):
                kind, replacement, at = fix
                faults[kind] += 1
                out.write(replacement)
            else:
                break
        out.write(data[at:])
        while block := source.read(_BLOCK_BYTES):
            out.write(block)
    return faults


def _fix(data: bytes, at: int) -> tuple[str, bytes, int] | None:
    """The kind of the fault at `at`, its replacement, and where it ends."""
    unescaped = "text with unescaped quotes or backslashes"
    is_name = data.endswith(b'"name"', 0, at)
    if found := (is_name and _EVENT_NAME.match(data, at)) or _MEMBER.match(data, at):
        return unescaped, b": " + _quoted(found[1]), found.end()
    if found := _ELEMENT.match(data, at):
        return unescaped, _quoted(found[1]), found.end()
    if found := _NO_VALUE.match(data, at):
        return "missing values", b": null", found.end()
    if data.endswith(b'"Process Group Description"', 0, at) and (
        found := _BARE_TEXT.match(data, at)
    ):
        return "text without quotes", b": " + _quoted(found[1].strip()), found.end()
    if (found := _EXTRA_COMMA.match(data, at)) and b"," in found[0]:
        return "extra commas", found[1] or b"", found.end()
    return None


def _quoted(text: bytes) -> bytes:
    return orjson.dumps(text.decode(errors="replace"))
