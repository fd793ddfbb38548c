"""Markdown tables, and escaping for text that comes from captures."""

import re
from collections.abc import Iterable, Sequence

from roclake.support.display import printable

# An underscore between two letters or digits is never emphasis, so kernel names stay readable.
_MARKUP = re.compile(r"[\\`*\[\]|~#$!]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "&#64;"})


def escaped(text: str) -> str:
    """One line of text that makes no link, image, tag, emphasis or mention."""
    return _MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split()))).translate(_ENTITIES)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The lines of a table, with every cell escaped. A header that ends in a colon aligns right."""
    names = [escaped(header.removesuffix(":")) for header in headers]
    rule = ["---:" if header.endswith(":") else "---" for header in headers]
    body = ([escaped(cell) for cell in row] for row in rows)
    return [f"| {' | '.join(cells)} |" for cells in (names, rule, *body)]


def section(heading: str, headers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """A table under a heading, or nothing if there are no rows."""
    return [heading, "", *table(headers, rows), ""] if rows else []
