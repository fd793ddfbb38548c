"""Values out of a database's JSON, where every key is optional and any type may turn up."""

from typing import Any


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def signed(value: Any) -> int | None:
    return value if type(value) is int and -(2**63) <= value < 2**63 else None


def unsigned(value: Any) -> int | None:
    return value % 2**64 if type(value) is int else None


def joined_lines(value: Any) -> str | None:
    lines = [line for line in as_list(value) if isinstance(line, str)]
    return "\n".join(lines) if lines else None


def split_lines(text: str | None) -> list[str]:
    return [] if text is None else text.split("\n")
