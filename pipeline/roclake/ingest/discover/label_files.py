"""Labels from roclake.toml files and from the path template."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache

from roclake.formats.listing import Entry
from roclake.schema.labels import Labels, clean_labels
from roclake.settings import Settings
from roclake.settings.load import parse_toml
from roclake.support.errors import CaptureRefused, UsageError

LABEL_FILE = "roclake.toml"
LABELS_FORMAT = "labels"
"""The pseudo-format under which a label file's content is cached."""
MAX_BYTES = 2**20


def is_label_file(entry: Entry) -> bool:
    return entry.path.rpartition("/")[2].lower() == LABEL_FILE


class LabelFiles:
    """The label files of a tree. For each key, the file nearest to the capture wins."""

    def __init__(
        self, entries: Iterable[Entry], read: Callable[[Entry], dict[str, str]], outer: Labels
    ) -> None:
        """`outer` are the labels that hold for the whole tree."""
        self._outer = outer
        self._by_folder = {entry.folder: entry for entry in entries if is_label_file(entry)}
        self._read = read
        self._merged: dict[str, Labels] = {}

    def labels_in(self, folder: str) -> Labels:
        if folder not in self._merged:
            parent = posixpath.dirname(folder)
            labels = self.labels_in(parent) if parent != folder else self._outer
            if entry := self._by_folder.get(folder):
                own = self._read(entry)
                paths = labels.file_paths | dict.fromkeys(own, entry.path)
                labels = labels.model_copy(update={"file": labels.file | own, "file_paths": paths})
            self._merged[folder] = labels
        return self._merged[folder]


def parse_label_file(path: str, data: bytes) -> dict[str, str]:
    """Keys are under `[labels]`, or at the top of the file."""
    try:
        if len(data) > MAX_BYTES:
            raise ValueError("it is over 1 MiB")
        document = parse_toml(data, parse_float=str)
        tables = [key for key, value in document.items() if key.lower() == "labels"]
        labels = {key: value for key, value in document.items() if key not in tables}
        if _are_settings(labels):
            labels = {}
        for table in tables:
            if not isinstance(document[table], Mapping):
                raise ValueError("labels must be a table, headed [labels]")
            labels |= document[table]
        return clean_labels(labels)
    except ValueError as error:
        raise CaptureRefused(
            path,
            str(error),
            'Correct it: this file gives labels, as in workload = "name"',
        ) from None


def _are_settings(keys: Mapping[str, object]) -> bool:
    """People give their settings file this name too. A label may well be called `workers`."""
    like_settings = (key == "lake" or isinstance(value, dict | list) for key, value in keys.items())
    return keys.keys() <= Settings.model_fields.keys() and any(like_settings)


def labels_from_path(template: str | None, root: str, path: str) -> dict[str, str]:
    """Match the template against the start of a source's path below its root."""
    match = _pattern(template).match(path[len(root) :].lstrip("/")) if template else None
    if not match:
        return {}
    try:
        return clean_labels(match.groupdict())
    except ValueError as error:
        raise CaptureRefused(
            path, f"by the path template, {error}", "Rename the folder, or change path_template"
        ) from None


@cache
def _pattern(template: str) -> re.Pattern[str]:
    pattern = ""
    for index, piece in enumerate(re.split(r"\{(\w+)\}", template.strip("/ "))):
        pattern += f"(?P<{piece}>[^/]+?)" if index % 2 else re.escape(piece).replace(r"\*", "[^/]*")
    try:
        if "{" in pattern or "}" in pattern:
            raise re.error("a brace holds no label name")
        return re.compile(pattern + "(?:/|$)")
    except re.error as error:
        raise UsageError(
            "path_template", error.msg, "Name each label once, as in {workload}/{date}/{run}"
        ) from None
