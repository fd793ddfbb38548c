"""What every command prints with: consoles, tables, JSON, errors and exit statuses."""

import functools
import io
import json
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, time
from decimal import Decimal
from typing import IO, Any, ParamSpec

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from roclake.support import full_disk
from roclake.support.display import printable
from roclake.support.errors import RoclakeError, UsageError, is_interrupt
from roclake.support.markdown import escaped, table
from roclake.support.running_queries import queries_stopped_by_ctrl_c

P = ParamSpec("P")

FAILED, WRONG_USAGE, NEEDS_ATTENTION = 1, 2, 3
INTERRUPTED = 130
PAGE_WIDTH = 100
_UNWRAPPED_WIDTH = 10_000


def explains_errors(command: Callable[P, None]) -> Callable[P, None]:
    """Show a failure as one message on stderr, with the right exit status."""

    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
            sys.stdout.reconfigure(errors="backslashreplace")  # not every locale has µ and …
        try:
            with queries_stopped_by_ctrl_c():
                command(*args, **kwargs)
            sys.stdout.flush()
        except BrokenPipeError:
            _discard(sys.stdout)
        except (typer.Exit, typer.Abort):
            raise
        except (KeyboardInterrupt, Exception) as caught:
            if os.environ.get("ROCLAKE_DEBUG"):
                raise
            if is_interrupt(caught):
                warn("Interrupted. What was finished is kept; run it again to do the rest.")
                raise typer.Exit(INTERRUPTED) from None
            error = full_disk.full_disk_error(caught) or caught
            if not isinstance(error, RoclakeError | OSError):
                raise
            stderr().print(Text.assemble(("Error: ", "bold red"), printable(_message(error))))
            raise typer.Exit(WRONG_USAGE if isinstance(error, UsageError) else FAILED) from None

    return run


def _message(error: RoclakeError | OSError) -> str:
    if isinstance(error, RoclakeError):
        return str(error)
    if error.errno in full_disk.CODES:
        return f"{error.filename or 'the output'}: {error.strerror}. {full_disk.REMEDY}."
    what = "permissions" if isinstance(error, PermissionError) else "storage"
    cause = f"{error.filename}: {error.strerror}" if error.filename and error.strerror else error
    return f"{cause}. Check the path and its {what}."


def _discard(stream: IO[str]) -> None:
    """Discard further output after a broken pipe, as when piping to `head`."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with 1 here, and hide the command's own exit status."""
        self.quiet = True
        _discard(self.file)


def print_line(text: str = "") -> None:
    """Like `print`, but ignores a broken pipe so that the command's exit status is kept."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        _discard(sys.stdout)


def stdout() -> Console:
    """For results. Markup is off, since names come from captures; style a `Text` instead."""
    return _console(sys.stdout)


def stderr() -> Console:
    """For progress and logs."""
    return _console(sys.stderr)


def _console(stream: Any) -> Console:
    width = None if stream.isatty() else _UNWRAPPED_WIDTH
    return _Console(file=stream, markup=False, emoji=False, highlight=False, width=width)


def say(text: str) -> None:
    stdout().print(printable(text), soft_wrap=True)


def warn(text: str) -> None:
    stderr().print(printable(text), soft_wrap=True)


def print_json(value: Any) -> None:
    print_line(json.dumps(value, indent=2, default=as_json))


def as_json(value: Any) -> Any:
    """For `json.dumps(default=...)`."""
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return value.isoformat() if isinstance(value, datetime | date | time) else str(value)


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[str | Text]],
    *,
    numeric: Iterable[str] = (),
    title: str | None = None,
) -> None:
    """Cells are shown as text, whatever they hold. Columns named in `numeric` align right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    right = set(numeric)
    for header in headers:
        justify = "right" if header in right else "left"
        grid.add_column(Text(printable(header)), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        grid.add_row(*(Text(printable(cell)) if isinstance(cell, str) else cell for cell in row))
    if title:
        stdout().print(Text(printable(title), "bold"))
    stdout().print(grid)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yields a callback that takes the count done and the total. Shown only on a terminal."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (description, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    console = stderr()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


class Printer:
    """Prints paragraphs and tables for a terminal, or as Markdown for a pull request."""

    def __init__(self, markdown: bool) -> None:
        self._markdown = markdown

    def heading(self, text: str) -> None:
        if self._markdown:
            print_line(f"### {escaped(text)}\n")
        else:
            stdout().print(Text(printable(text), "bold"))

    def lines(self, lines: Iterable[str]) -> None:
        for line in lines:
            if self._markdown:
                print_line(f"{escaped(line)}\n")
            else:
                stdout().print(printable(line))

    def paragraphs(self, texts: Iterable[str], indent: str = "", hang: str = "") -> None:
        """Like `lines`, but wrapped to the page even when the output is no terminal."""
        if not self._markdown:
            width = min(PAGE_WIDTH, stdout().width)
            wrap = textwrap.TextWrapper(width, indent, indent + hang, break_on_hyphens=False).wrap
            texts = [line for text in texts for line in wrap(printable(text))]
        self.lines(texts)

    def item(self, title: str, details: Sequence[str]) -> None:
        """An entry of a list, with its details below it."""
        if self._markdown:
            print_line("\n".join([f"- {escaped(title)}", *(f"  - {escaped(d)}" for d in details)]))
        else:
            self.paragraphs([title], hang="  ")
            self.paragraphs(details, indent="    ")

    def gap(self) -> None:
        print_line()

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[str]], *, texts: int) -> None:
        """The first `texts` columns align left, and the rest are numbers."""
        if not rows:
            return
        if not self._markdown:
            stdout().print()
            print_table(headers, rows, numeric=headers[texts:])
            return
        aligned = [*headers[:texts], *(f"{header}:" for header in headers[texts:])]
        print_line("\n".join([*table(aligned, rows), ""]))
