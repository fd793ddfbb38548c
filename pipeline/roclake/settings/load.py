"""Reads settings from flags, the environment and a TOML file."""

import difflib
import logging
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, get_origin

from pydantic import BaseModel, ValidationError

from roclake.schema.labels import clean_labels
from roclake.settings import Settings
from roclake.settings.caps import caps_from_environment
from roclake.support.display import printable
from roclake.support.errors import UsageError
from roclake.support.text import decode_text

log = logging.getLogger(__name__)


PREFIX, NESTING = "ROCLAKE_", "__"
_MAX_NESTING = 32
_TOO_DEEP = f"its tables or lists are nested more than {_MAX_NESTING} deep"
_NOT_SETTINGS = ("CONFIG", "DEBUG")
# What Kubernetes sets in every pod for a service named roclake, or roclake-anything.
_INJECTED = re.compile(
    r"(\w+_)?(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_(TCP|UDP|SCTP)(_(PROTO|PORT|ADDR))?)?)"
)


def load_settings(config: str | os.PathLike[str] | None = None, **flags: Any) -> Settings:
    """A flag that is None was not given. Without `config`, ROCLAKE_CONFIG may name the file."""
    config = config or os.environ.get("ROCLAKE_CONFIG")
    layers = {
        str(config): _from_file(Path(config)) if config else {},
        "ROCLAKE_* in the environment": _from_environment(),
        "the command line": {name: value for name, value in flags.items() if value is not None},
    }
    merged: dict[str, Any] = {}
    for layer in layers.values():
        merged = _merge(merged, layer)
    try:
        return Settings.model_validate(merged)
    except ValidationError as error:
        raise _explain(error, layers) from None


def parse_toml(data: bytes, parse_float: Callable[[str], Any] = float) -> dict[str, Any]:
    """Parse TOML however it was saved, or raise ValueError with the line at fault.

    Labels need `parse_float=str`: the version 6.10 is not 6.1, nor is the commit 1234e56 a number.
    """
    try:
        document = _parse_text(decode_text(data), parse_float)
        _require_shallow(document, _MAX_NESTING)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    return document


def _require_shallow(value: Any, levels: int) -> None:
    """Dotted keys nest without any recursion in the parser, but not in the code that follows."""
    if isinstance(value, dict | list):
        if levels < 0:
            raise RecursionError
        for inner in value.values() if isinstance(value, dict) else value:
            _require_shallow(inner, levels - 1)


def _parse_text(text: str, parse_float: Callable[[str], Any]) -> dict[str, Any]:
    try:
        return tomllib.loads(text, parse_float=parse_float)
    except tomllib.TOMLDecodeError as error:
        # Word processors and chat tools curl quotes and harden spaces.
        straightened = text.translate(str.maketrans("\u201c\u201d\u2018\u2019\u00a0", "\"\"'' "))
        try:
            return tomllib.loads(straightened, parse_float=parse_float)
        except tomllib.TOMLDecodeError:
            raise ValueError(f"it is not valid TOML: {error}") from None


def _from_file(path: Path) -> dict[str, Any]:
    try:
        found = parse_toml(data := path.expanduser().read_bytes())
        if isinstance(found.get("labels"), dict):
            found["labels"] = clean_labels(parse_toml(data, str)["labels"])
        return found
    except OSError as error:
        raise UsageError(
            str(path), f"it cannot be read ({error.strerror})", "Check the path of the settings"
        ) from None
    except ValueError as error:
        raise UsageError(str(path), str(error), "Correct that line; text needs quotes") from None


def _from_environment() -> dict[str, Any]:
    for unknown in unknown_variables(os.environ):
        _warn_once(str(unknown))
    variables = {name: value for name, value in os.environ.items() if is_for_settings(name)}
    # Most often only the lake is named, which does not need the parser's slow import.
    found = {"lake": lake} if (lake := variables.pop(f"{PREFIX}LAKE", "")) else {}
    if variables:
        found |= _parse_variables(frozenset(variables.items()))
    return _merge(found, {"caps": caps_from_environment(os.environ)})


@lru_cache(maxsize=1)
def _parse_variables(variables: frozenset[tuple[str, str]]) -> dict[str, Any]:
    from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

    class Environment(BaseSettings, Settings):
        model_config = BaseSettings.model_config

    source = EnvSettingsSource(Environment, env_prefix=PREFIX, env_nested_delimiter=NESTING)
    source.env_vars = {name.lower(): value for name, value in variables if value}
    try:
        found = source()
        _require_shallow(found, _MAX_NESTING)
    except RecursionError:
        raise UsageError("ROCLAKE_* in the environment", _TOO_DEEP, "Correct the value") from None
    except SettingsError as error:
        raise UsageError(
            "ROCLAKE_* in the environment", str(error), 'Write a list as JSON: ["a", "b"]'
        ) from None
    return found


@cache
def _warn_once(message: str) -> None:
    log.warning("Warning: %s", printable(message))


def _merge(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    merged = dict(lower)
    for key, value in upper.items():
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = _merge(merged[key], value)
        elif value != {}:
            merged[key] = value
    return merged


def _explain(error: ValidationError, layers: dict[str, dict[str, Any]]) -> UsageError:
    problem = error.errors()[0]
    place = [str(part) for part in problem["loc"]]
    origins = [name for name, layer in layers.items() if _holds(layer, place[:2])]
    origin, key = origins[-1] if origins else "settings", ".".join(place)
    if problem["type"] == "tuple_type":
        return UsageError(origin, f"{key} must be a list", 'Write it in brackets: ["a", "b"]')
    if problem["type"] != "extra_forbidden":
        return UsageError(origin, f"{key}: {problem['msg']}", "See docs/settings.md")
    close = difflib.get_close_matches(key.lower(), _all_keys(Settings), n=1)
    remedy = f"Write {close[0]}, if that was meant" if close else "See docs/settings.md"
    return UsageError(origin, f"{key} is not a setting", remedy)


def _holds(layer: Any, place: list[str]) -> bool:
    if not place or not isinstance(layer, dict):
        return True
    return place[0] in layer and _holds(layer[place[0]], place[1:])


def _all_keys(model: type[BaseModel]) -> list[str]:
    keys = list(model.model_fields)
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            keys += [f"{name}.{key}" for key in _all_keys(type(field.default))]
    return keys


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
