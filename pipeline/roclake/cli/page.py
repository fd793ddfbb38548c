"""Prints paragraphs and tables for a terminal, or as Markdown for a pull request."""

import re
from collections.abc import Iterable, Sequence

from rich.text import Text

from roclake.cli.common import print_line, print_table, stdout
from roclake.support.display import printable

_MARKUP = re.compile(r"[\\`*_\[\]|~#$!]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "&#64;"})


class Page:
    def __init__(self, markdown: bool) -> None:
        self._markdown = markdown

    def heading(self, text: str) -> None:
        if self._markdown:
            print_line(f"### {_escaped(text)}\n")
        else:
            stdout().print(Text(printable(text), "bold"))

    def lines(self, lines: Iterable[str]) -> None:
        for line in lines:
            if self._markdown:
                print_line(f"{_escaped(line)}\n")
            else:
                stdout().print(printable(line))

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[str]], *, texts: int) -> None:
        """The first `texts` columns align left, and the rest are numbers."""
        if not rows:
            return
        if not self._markdown:
            stdout().print()
            print_table(headers, rows, numeric=headers[texts:])
            return
        rule = ["---"] * texts + ["--:"] * (len(headers) - texts)
        for row in (map(_escaped, headers), rule, *(map(_escaped, row) for row in rows)):
            print_line(f"| {' | '.join(row)} |")
        print_line()


def _escaped(text: str) -> str:
    """Names come from captures, and must make no link, image, tag or mention."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split())).translate(_ENTITIES)
