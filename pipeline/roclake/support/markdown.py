"""Pieces of Markdown."""

import re
from collections.abc import Iterable, Sequence

from roclake.support.display import printable

_MARKUP = re.compile(r"[\\`*_\[\]|~&<>#$@]")


def table(heading: str, headers: Sequence[str], body: Iterable[Sequence[str]]) -> list[str]:
    """A header that ends in a colon aligns right."""
    if not (body := list(body)):
        return []
    rule = ["---:" if header.endswith(":") else "---" for header in headers]
    lines = ([header.rstrip(":") for header in headers], rule, *body)
    return [heading, "", *(f"| {' | '.join(cells)} |" for cells in lines), ""]


def escaped(text: str) -> str:
    """Text from a capture, with nothing that Markdown or HTML would act on."""
    entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}

    def escape(match: re.Match[str]) -> str:
        around = match.string[max(match.start() - 1, 0) : match.end() + 1]
        inside_a_word = re.fullmatch(r"[^\W_]_[^\W_]", around)
        return match[0] if inside_a_word else entities.get(match[0], f"\\{match[0]}")

    return _MARKUP.sub(escape, printable(" ".join(text.split())))
