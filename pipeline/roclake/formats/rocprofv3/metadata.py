"""The `metadata` object that heads both `results.json` and `config.json`."""

import json
import re
import shlex
from typing import Any

from roclake.formats.probe import Probe
from roclake.formats.reader import LocalFile
from roclake.schema.facts import Facts
from roclake.support.text import decode_text

TOP_KEY = "rocprofiler-sdk-tool"
_OPENING = re.compile(rf'\s*\{{\s*"{TOP_KEY}"')
_RESULTS_KEY = re.compile(r'"(agents|buffer_records|callback_records)"\s*:')
_LARGEST_CONFIG_BYTES = 16 * 2**20
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_tool_json(probe: Probe) -> bool:
    return bool(_OPENING.match(probe.text))


def is_config(probe: Probe) -> bool:
    """Whether it is the settings dump of `--output-config`, which has no records."""
    return (
        is_tool_json(probe)
        and not _RESULTS_KEY.search(probe.text)
        and (probe.name.lower().endswith("config.json") or '"environment"' in probe.text)
    )


def facts_from_config(file: LocalFile, warnings: list[str]) -> Facts:
    """The config file is optional, so a damaged one gives only a warning."""
    with file.path.open("rb") as stream:
        text = decode_text(stream.read(_LARGEST_CONFIG_BYTES))
    try:
        tool = json.loads(text, strict=False)[TOP_KEY]
        return facts_from_metadata((tool[0] if isinstance(tool, list) else tool)["metadata"])
    except (ValueError, LookupError, TypeError, RecursionError):
        warnings.append(f"The file {file.name} is damaged, so the environment is unknown.")
        return Facts()


def facts_from_metadata(metadata: Any) -> Facts:
    metadata = _object(metadata)
    node, pid, command = _object(metadata.get("node")), metadata.get("pid"), metadata.get("command")
    if isinstance(command, list):
        command = shlex.join(str(word) for word in command)
    return Facts(
        host=_text(node.get("hostname")),
        os_kernel=_text(node.get("release")),
        pid=pid if type(pid) is int and 0 < pid < 2**32 else None,
        command=_text(command),
        environment=_environment(metadata.get("environment")),
        output_path=_text(_object(metadata.get("config")).get("output_path")),
    )


def _environment(recorded: Any) -> dict[str, str]:
    """An object, or a list of `{key, value}` or of `NAME=value`."""
    if isinstance(recorded, list):
        pairs = [
            item.partition("=")[::2]
            if isinstance(item, str)
            else (_object(item).get("key"), _object(item).get("value"))
            for item in recorded
        ]
    else:
        pairs = list(_object(recorded).items())
    return {name: _text(value) or "" for key, value in pairs if (name := _text(key))}


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str | None:
    return _SURROGATE.sub("\ufffd", value) if isinstance(value, str) and value else None
