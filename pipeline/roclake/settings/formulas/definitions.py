"""Named expressions: from files, from the viewer's libraries of files, and from `--expr`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from roclake.settings.caps import MIB
from roclake.settings.formulas.limits import CounterLimits
from roclake.settings.formulas.syntax import NAME, Definition, Position, parse
from roclake.support.errors import UsageError
from roclake.support.text import decode_text

_KIB = 1024
_MAX_BYTES_PER_BYTE = 16
"""What JSON's escapes and a wide encoding can make of a library's text."""
_NOT_IN_FILE_NAMES = re.compile(r"[/\\\x00-\x1f\x7f-\x9f]")
_LINE_FORM = "Write each definition on one line, as Name := expression"


class _LibraryFile(BaseModel):
    id: str | int
    name: str
    text: str


class _Library(BaseModel):
    version: Literal[1]
    selected: str | int
    files: list[_LibraryFile]


def read_definitions(path: Path, limits: CounterLimits) -> list[Definition]:
    return parse_definitions(*read_text(path, limits), limits)


def read_text(path: Path, limits: CounterLimits) -> tuple[str, str]:
    """The name and text of a definition file, or of the selected file of a library."""
    most = _MAX_BYTES_PER_BYTE * max(limits.max_library_mib * MIB, limits.max_file_kib * _KIB)
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(most + 1)
    except OSError as error:
        cause = f"it cannot be read ({error.strerror})"
        raise UsageError(str(path), cause, "Check the path of the definitions") from None
    if len(data) > most:
        limits.require(path, len(data), "bytes or more", "max_file_kib", _KIB)
    # DOS editors end a file with Ctrl-Z.
    source, text = str(path), decode_text(data).removesuffix("\x1a")
    if text.lstrip().startswith("{"):
        return _selected_file(source, text, limits)
    return source, text


def parse_definitions(source: str, text: str, limits: CounterLimits) -> list[Definition]:
    limits.require(source, len(text.encode(errors="replace")), "bytes", "max_file_kib", _KIB)
    definitions = list(_lines(source, text, limits))
    if not definitions:
        raise UsageError(source, "it has no definition", _LINE_FORM)
    return definitions


def define(
    name: str, formula: str, place: Position, start: int, limits: CounterLimits
) -> Definition:
    """A tensor definition whose name is at `place`, and its formula `start` characters later."""
    if not NAME.fullmatch(name):
        remedy = "Use letters, digits and _, and start with no digit"
        raise place.error(f"{name[:40]!a} is not a name", remedy)
    steps = parse(formula.strip(), place.after(start + _indent(formula)), limits, scalar=False)
    return Definition(name, place, formula.strip(), steps)


def in_order(definitions: Iterable[Definition], limits: CounterLimits) -> list[Definition]:
    """Sort definitions in dependency order."""
    named: dict[str, Definition] = {}
    for one in definitions:
        if (first := named.setdefault(one.name, one)) is not one:
            cause = f"{one.name} is already defined, in {first.place}"
            raise one.place.error(cause, "Rename or remove one")
    uses = {n: [s.text for s in one.references if s.text in named] for n, one in named.items()}
    try:
        order = list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        cause = f"{cycle[0]} depends on itself: {' -> '.join(cycle[:8])}{' …' * (len(cycle) > 8)}"
        raise named[cycle[0]].place.error(cause, "Break the cycle") from None
    chain: dict[str, int] = {}
    for name in order:
        chain[name] = 1 + max((chain[used] for used in uses[name]), default=0)
        limits.require(named[name].place, chain[name], "chained definitions", "max_chain")
    return [named[name] for name in order]


def parse_scalars(texts: Sequence[str], limits: CounterLimits) -> list[Definition]:
    """Each is `formula`, which is then its own name, or `Name := formula`."""
    limits.require("--expr", len(texts), "expressions", "max_scalar_expressions")
    definitions = []
    for number, text in enumerate(texts, 1):
        place = Position("--expr" if len(texts) == 1 else f"--expr {number}")
        name, _, formula = text.rpartition(":=")
        limits.require(place, len(name.strip()), "characters of name", "max_scalar_name_chars")
        start = place.after(len(text) - len(formula) + _indent(formula))
        steps = parse(formula.strip(), start, limits, scalar=True)
        definitions.append(
            Definition((name.strip() or formula).strip(), place, formula.strip(), steps)
        )
    return definitions


def _lines(source: str, text: str, limits: CounterLimits) -> Iterator[Definition]:
    for number, whole in enumerate(text.split("\n"), 1):
        if "\0" in whole:
            place = Position(source, number, whole.index("\0") + 1)
            raise place.error("it holds a NUL character", "Save it as plain text")
        line = whole.partition("#")[0]
        name, sign, formula = line.partition(":=")
        place = Position(source, number, _indent(line) + 1)
        if sign:
            yield define(name.strip(), formula, place, len(name.lstrip() + sign), limits)
        elif line.strip():
            raise place.error("this line has no :=", _LINE_FORM)


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _selected_file(source: str, text: str, limits: CounterLimits) -> tuple[str, str]:
    def fault(cause: str) -> UsageError:
        return UsageError(source, cause, "Correct the library, or give one definition file")

    try:
        library = _Library.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "it is not a definition library"
        raise fault(f"{where}: {problem['msg']}") from None
    files = library.files
    limits.require(source, len(files), "files", "max_library_files")
    size = sum(len(file.text.encode()) for file in files)
    limits.require(source, size, "bytes of text", "max_library_mib", MIB)
    for file in files:
        limits.require(source, len(file.name), "characters of name", "max_library_name_chars")
        if not file.name or _NOT_IN_FILE_NAMES.search(file.name):
            raise fault(f"the name {file.name!a} is empty or has a slash or a control character")
        limits.require(source, len(file.text.encode()), "bytes in one file", "max_file_kib", _KIB)
    by_id = {file.id: file for file in files}
    if not len(files) == len(by_id) == len({file.name for file in files}):
        raise fault("two of its files have the same id or name")
    if library.selected not in by_id:
        raise fault("none of its files is the selected one")
    selected = by_id[library.selected]
    return f"{source} ({selected.name})", selected.text
