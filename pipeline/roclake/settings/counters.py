"""Settings for derived counters."""

from pathlib import Path
from typing import Any

from pydantic import Field, PrivateAttr

from roclake.settings.formulas.definitions import define, in_order, read_definitions
from roclake.settings.formulas.limits import CounterLimits
from roclake.settings.formulas.syntax import Definition, Position


class CounterSettings(CounterLimits):
    """The `[counters]` section."""

    files: tuple[str, ...] = ()
    """Definition files to evaluate for every dispatch, into the view `derived_counters`. `[]`
    without `definitions` empties the view; with neither key, it stays as it is."""
    definitions: dict[str, str] = Field(default_factory=dict)
    """Further definitions for that view, as `Name = "expression"`."""

    _parsed: tuple[Definition, ...] = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        """The files are read now, since a worker on another machine may not see them."""
        found = [one for path in self.files for one in read_definitions(Path(path), self)]
        for name, formula in self.definitions.items():
            found.append(define(name, formula, Position(f"counters.definitions.{name}"), 0, self))
        self._parsed = tuple(in_order(found, self))

    @property
    def parsed(self) -> tuple[Definition, ...]:
        """The definitions in dependency order."""
        return self._parsed

    @property
    def is_configured(self) -> bool:
        """An empty list or table asks for no definitions. Leaving both out asks for no change."""
        return not self.model_fields_set.isdisjoint(("files", "definitions"))
