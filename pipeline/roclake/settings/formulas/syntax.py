"""Parses an expression into steps for a stack machine, so that no long one needs recursion."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from roclake.settings.formulas.limits import CounterLimits
from roclake.support.display import plural
from roclake.support.errors import UsageError

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
AXES = ("XCC", "SE", "CU", "Time")
TIME = 3
REDUCTIONS = ("sum", "mean", "min", "max")

_TOKEN = re.compile(
    rf"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)|(?P<name>{NAME.pattern})"
    r"|(?P<mark>[=<>!]=|\*\*|\S)"
)
_SCALAR_BINDING = {"+": 4, "-": 4, "*": 5, "/": 5}
_TENSOR_BINDING = {"|": 1, "&": 2, **dict.fromkeys(("==", "<", ">", "<=", ">="), 3)}
_TENSOR_BINDING |= _SCALAR_BINDING
_EVERY_AXIS = (0, 1, 2, 3)
_AXIS_NAMES = {
    name: axes
    for names, axes in (
        ("XCC xcc 0", (0,)),
        ("SE se 1", (1,)),
        ("CU cu WGP wgp INSTANCE instance 2", (2,)),
        ("Time time TIME SAMPLES samples 3", (3,)),
        ("All all -1", _EVERY_AXIS),
    )
    for name in names.split()
}
_NOT_IN_THE_LANGUAGE = {
    "!=": "Write (a == b) == 0",
    "%": "There is no modulo",
    **dict.fromkeys(("^", "**"), "There is no power; multiply instead"),
}


class Position(NamedTuple):
    source: str
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.source}, line {self.line}, column {self.column}"

    def after(self, characters: int) -> "Position":
        return self._replace(column=self.column + characters)

    def error(self, cause: str, remedy: str) -> UsageError:
        return UsageError(str(self), cause, remedy)


class Step(NamedTuple):
    """Takes `operands` values off the stack, and puts one on."""

    kind: str
    """`number`, `name`, `negate`, `cells` (cell by cell), `reduce`, or an operation on one axis."""
    text: str
    place: Position
    operands: int = 0
    axes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Definition:
    name: str
    place: Position
    formula: str
    steps: tuple[Step, ...]

    @property
    def references(self) -> list[Step]:
        return [step for step in self.steps if step.kind == "name"]


class _Token(NamedTuple):
    kind: str
    text: str
    place: Position


def parse(
    formula: str, place: Position, limits: CounterLimits, *, scalar: bool
) -> tuple[Step, ...]:
    """`place` is where the formula starts."""
    setting = "max_scalar_chars" if scalar else "max_expression_chars"
    limits.require(place, len(formula), "characters", setting)
    return _Parser(formula, place, limits, scalar).whole()


class _Parser:
    def __init__(self, formula: str, place: Position, limits: CounterLimits, scalar: bool) -> None:
        found = _TOKEN.finditer(formula)
        tokens = [_Token(str(m.lastgroup), m[0], place.after(m.start())) for m in found]
        self._ahead = [_Token("end", "", place.after(len(formula))), *reversed(tokens)]
        self._binding = _SCALAR_BINDING if scalar else _TENSOR_BINDING
        self._limits, self._scalar = limits, scalar
        self._steps: list[Step] = []
        self._depth = 0

    def whole(self) -> tuple[Step, ...]:
        self._expression()
        if self._ahead[-1].kind != "end":
            raise self._unexpected("an operator")
        return tuple(self._steps)

    def _expression(self) -> None:
        waiting: list[_Token] = []
        while True:
            self._operand()
            binding = self._binding.get(self._ahead[-1].text, 0)
            while waiting and self._binding[waiting[-1].text] >= binding:
                self._emit("cells", waiting.pop(), 2)
            if not binding:
                return
            waiting.append(self._ahead.pop())

    def _operand(self) -> None:
        token = self._ahead[-1]
        if token.kind not in ("number", "name") and token.text not in ("+", "-", "("):
            raise self._unexpected("a number, a name or (")
        self._ahead.pop()
        if token.kind == "number" or (token.kind == "name" and not self._sees("(", "[")):
            return self._emit(token.kind, token)
        with self._nested(token):
            if token.text == "(":
                self._expression()
                self._expect(")")
            elif token.kind == "name":
                self._function(token)
            else:
                self._operand()
                if token.text == "-":
                    self._emit("negate", token, 1)
        return None

    def _function(self, name: _Token) -> None:
        form = name.text + self._ahead.pop().text
        if form in ("abs(", "min(", "max("):
            return self._cell_function(name)
        is_reduction = name.text in REDUCTIONS and form.endswith("[")
        is_known = is_reduction or form in ("select[", "remove[", "delta[", "linear(")
        if self._scalar or not is_known:
            remedy = "Use abs(), min() or max(), or write a definition file for --define"
            if not self._scalar:
                remedy = (
                    "Use abs(), min(), max() or linear(), "
                    "or sum[], mean[], min[], max[], select[], remove[] or delta[]"
                )
            raise name.place.error(f"there is no function {form}…", remedy)
        self._expression()
        operands = 1
        if name.text in ("select", "remove"):
            self._expect(",")
            self._expression()
            operands = 2
        while name.text == "select" and operands < 4 and self._takes(":"):
            self._expression()
            operands += 1
        axes: tuple[int, ...] = _EVERY_AXIS if is_reduction else (TIME,)
        if self._takes(","):
            axes = self._axes(several=is_reduction)
        self._expect(")" if form.endswith("(") else "]")
        return self._emit("reduce" if is_reduction else name.text, name, operands, axes)

    def _cell_function(self, name: _Token) -> None:
        count = 0
        while not count or self._takes(","):
            self._expression()
            count += 1
        self._expect(")")
        if name.text == "abs":
            fits, wanted = count == 1, "one"
        else:
            fits, wanted = (count == 2, "two") if self._scalar else (count >= 2, "two or more")
        if not fits:
            reducing = f", or write {name.text}[x] to reduce" if wanted == "two or more" else ""
            cause = f"{name.text}() cannot take {plural(count, 'argument')}"
            raise name.place.error(cause, f"Give it {wanted}{reducing}")
        self._emit("cells", name, count)

    def _axes(self, *, several: bool) -> tuple[int, ...]:
        self._expect("axis")
        self._expect("=")
        if not (several and self._takes("[")):
            return self._axis(several)
        axes = set(self._axis(several))
        while self._takes(","):
            axes.update(self._axis(several))
        self._expect("]")
        return tuple(sorted(axes))

    def _axis(self, several: bool) -> tuple[int, ...]:
        place = self._ahead[-1].place
        axes = _AXIS_NAMES.get("-" * self._takes("-") + self._ahead[-1].text, ())
        if len(axes) != 1 and not (axes and several):
            cause = "this is not an axis" if several else "this is not one single axis"
            raise place.error(cause, f"Write one of {', '.join(AXES)}{', All' * several}")
        self._ahead.pop()
        return axes

    @contextmanager
    def _nested(self, token: _Token) -> Iterator[None]:
        self._depth += 1
        self._limits.require(token.place, self._depth, "levels of nesting", "max_nesting")
        yield
        self._depth -= 1

    def _emit(
        self, kind: str, token: _Token, operands: int = 0, axes: tuple[int, ...] = ()
    ) -> None:
        self._steps.append(Step(kind, token.text, token.place, operands, axes))

    def _sees(self, *texts: str) -> bool:
        return self._ahead[-1].text in texts

    def _takes(self, text: str) -> bool:
        return self._sees(text) and bool(self._ahead.pop())

    def _expect(self, text: str) -> None:
        if not self._takes(text):
            raise self._unexpected(text)

    def _unexpected(self, wanted: str) -> UsageError:
        token = self._ahead[-1]
        found = "the end" if token.kind == "end" else ascii(token.text[:40])
        remedy = _NOT_IN_THE_LANGUAGE.get(token.text, "See the grammar in docs/counters.md")
        if self._scalar and token.text in _TENSOR_BINDING.keys() - self._binding:
            remedy = "Comparisons and logic need a definition file, for --define"
        return token.place.error(f"expected {wanted} but found {found}", remedy)
