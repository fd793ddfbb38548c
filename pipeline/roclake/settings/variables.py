"""Finds the ROCLAKE_* environment variables that name no setting, and may be typos."""

import difflib
import re
from collections.abc import Mapping
from functools import cache
from typing import get_origin

from pydantic import BaseModel

from roclake.settings import Settings
from roclake.support.errors import UsageError

PREFIX, NESTING = "ROCLAKE_", "__"
_NOT_SETTINGS = ("CONFIG", "DEBUG")
# What Kubernetes sets in every pod for a service named roclake, or roclake-anything.
_INJECTED = re.compile(
    r"(\w+_)?(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_(TCP|UDP|SCTP)(_(PROTO|PORT|ADDR))?)?)"
)


def is_for_settings(variable: str) -> bool:
    """Whether it names a setting, or a key of a section or table. Case is ignored."""
    name, known = variable.upper(), _settings()
    if not name.startswith(PREFIX):
        return False
    name = name.removeprefix(PREFIX)
    return name in known or known.get(name.partition(NESTING)[0], False)


def unknown_variables(environment: Mapping[str, str]) -> list[UsageError]:
    """Warnings, not errors, since other programs set variables too. Values are never shown."""
    found = []
    for variable in sorted(environment):
        if not (variable.startswith(PREFIX) and environment[variable]) or is_for_settings(variable):
            continue
        name = variable.removeprefix(PREFIX)
        if name in _NOT_SETTINGS or _INJECTED.fullmatch(name):
            continue
        close = difflib.get_close_matches(name.upper(), [*_settings(), *_NOT_SETTINGS], n=1)
        remedy = f"Write {PREFIX}{close[0]}, if that was meant" if close else "See docs/settings.md"
        found.append(UsageError(variable, "it is not a setting, and is ignored", remedy))
    return found


@cache
def _settings(model: type[BaseModel] = Settings) -> dict[str, bool]:
    """Each name, without the prefix, and whether it has keys of its own."""
    names = {}
    for key, field in model.model_fields.items():
        names[key.upper()] = get_origin(field.annotation) is dict
        if isinstance(field.default, BaseModel):
            names[key.upper()] = True
            inner = _settings(type(field.default))
            names |= {key.upper() + NESTING + name: keyed for name, keyed in inner.items()}
    return names
