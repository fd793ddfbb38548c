"""Settings for derived counters."""

from pathlib import Path
from typing import Any

from pydantic import Field, PrivateAttr

from roclake.settings.formulas.definitions import define, in_order, parse_definitions, read_text
from roclake.settings.formulas.limits import CounterLimits
from roclake.settings.formulas.syntax import Definition, Position


class CounterSettings(CounterLimits):
    """The `[counters]` section."""

    files: tuple[str, ...] = ()
    """Definition files to evaluate for every dispatch, into the view `derived_counters`. The
    lake stores their text. `[]` without `definitions` empties the view."""
    definitions: dict[str, str] = Field(default_factory=dict)
    """Further definitions for that view, as `Name = "expression"`."""

    _parsed: tuple[Definition, ...] = PrivateAttr()
    _texts: tuple[tuple[str, str], ...] = PrivateAttr()
    _is_configured: bool = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        """The files are read now, since a worker on another machine may not see them.

        Settings that come from a lake pass the stored texts in `context` instead.
        """
        self._is_configured = not self.model_fields_set.isdisjoint(("files", "definitions"))
        if context:
            self._texts = tuple(context["texts"])
            self._is_configured |= context["is_configured"]
        else:
            self._texts = tuple(read_text(Path(path), self) for path in self.files)
        found = [one for text in self._texts for one in parse_definitions(*text, self)]
        for name, formula in self.definitions.items():
            found.append(define(name, formula, Position(f"counters.definitions.{name}"), 0, self))
        self._parsed = tuple(in_order(found, self))

    @property
    def parsed(self) -> tuple[Definition, ...]:
        """The definitions in dependency order."""
        return self._parsed

    @property
    def texts(self) -> tuple[tuple[str, str], ...]:
        """The name and text of each of `files`."""
        return self._texts

    @property
    def is_configured(self) -> bool:
        """False until definitions, even none, are named. Derived counters then stay as they are."""
        return self._is_configured
