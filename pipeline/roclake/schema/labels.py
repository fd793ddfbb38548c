"""A capture's labels, kept by origin so that one can be corrected or withdrawn later."""

import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime

from pydantic import BaseModel, Field

from roclake.support.dates import format_instant, parse_instant
from roclake.support.errors import UsageError

_KEY = re.compile(r"[A-Za-z_][\w.-]*")
_AMOUNT = re.compile(r"[0-9]{0,15}\.?[0-9]{1,20}([eE][+-]?[0-9]{1,2})?")
_BUILT_IN = ("workload", "run", "commit", "captured_at", "host", "owner", "date", "gpu_model")
_WHOLE_NUMBERS = ("rank", "world_size")
_SWITCHES = ("synthetic", "baseline")
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Default(BaseModel, frozen=True):
    value: str
    origin: str


class Labels(BaseModel, frozen=True):
    """Labels by origin, in order of precedence."""

    relabel: dict[str, str] = Field(default_factory=dict)
    flag: dict[str, str] = Field(default_factory=dict)
    file: dict[str, str] = Field(default_factory=dict)
    path: dict[str, str] = Field(default_factory=dict)
    defaults: dict[str, Default] = Field(default_factory=dict)
    file_paths: dict[str, str] = Field(default_factory=dict)
    """The label file that gave each key of `file`."""
    path_template: str | None = None
    path_root: str | None = None
    """The template that gave `path`, and the source folder that it was applied below."""

    def values(self) -> dict[str, str]:
        return {key: label.value for key, label in self._resolved().items()}

    def origins(self) -> dict[str, str]:
        return {key: label.origin for key, label in self._resolved().items()}

    @property
    def captured_at(self) -> datetime:
        return datetime.fromisoformat(self.values()["captured_at"])

    def _resolved(self) -> dict[str, Default]:
        resolved = dict(self.defaults)
        layers = (
            ("path template", self.path),
            ("roclake.toml", self.file),
            ("--label", self.flag),
            ("relabel", self.relabel),
        )
        for origin, layer in layers:
            resolved |= {key: Default(value=value, origin=origin) for key, value in layer.items()}
        # An empty value removes a label. `clean_labels` rejects that for required labels.
        return {key: label for key, label in sorted(resolved.items()) if label.value}


def clean_labels(labels: Mapping[str, object]) -> dict[str, str]:
    """Labels as stored, all text. Raises ValueError with the cause."""
    cleaned = dict(_clean_label(key.strip(), value) for key, value in labels.items())
    if cleaned.get("date") and "captured_at" not in cleaned:
        cleaned["captured_at"] = format_instant(parse_instant(cleaned["date"]))
    return cleaned


def parse_label_flags(flag: str, pairs: Iterable[str]) -> dict[str, str]:
    """Read the `KEY=VALUE` arguments of a command-line flag."""
    labels = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(flag, f"{pair!r} has no value", "Write it as KEY=VALUE")
        labels[key] = value
    try:
        return clean_labels(labels)
    except ValueError as error:
        raise UsageError(flag, str(error), "Correct the label") from None


def _clean_label(key: str, value: object) -> tuple[str, str]:
    if not _KEY.fullmatch(key):
        raise ValueError(f"{key!r} is no label name: use letters, digits, '_', '-' and '.'")
    if key.lower() in (*_BUILT_IN, *_WHOLE_NUMBERS, *_SWITCHES, "gpu_hours"):
        key = key.lower()
    if not isinstance(value, str | int | float | date):
        raise ValueError(f"label {key} must be one text, number or date")
    text = str(value).lower() if isinstance(value, bool) else str(value).strip()
    if not text and key in ("workload", "run", "captured_at"):
        raise ValueError(f"label {key} cannot be empty")
    if text and key == "captured_at":
        return key, format_instant(parse_instant(text))
    if text and key in _SWITCHES:
        if text.lower() not in _TRUTH:
            raise ValueError(f"label {key} must be true or false, not {text!r}")
        return key, str(_TRUTH[text.lower()]).lower()
    if text and key in _WHOLE_NUMBERS and not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError(f"label {key} must be a whole number, not {text!r}")
    if text and key == "gpu_hours" and not _AMOUNT.fullmatch(text):
        raise ValueError(f"label {key} must be a number of hours, such as 1200, not {text!r}")
    return key, text.encode(errors="replace").decode()
