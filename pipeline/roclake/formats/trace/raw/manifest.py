"""ATT manifests (`*.rocprof-att`), with the desktop viewer's rules and its order of checks."""

import json
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from roclake.settings.caps import MIB, Caps, how_to_raise
from roclake.support.errors import CaptureRefused
from roclake.support.text import decode_text

MAX_PATH_BYTES = 8192
MAX_ENGINE = 255

_CORRECT = "Correct the manifest, or write a new one with `roclake att-manifest`"
_U32 = Annotated[int, Field(ge=0, lt=2**32)]
File = TypeVar("File")


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)


class TraceEntry(_Strict):
    path: str
    shaderEngine: _U32


class CodeObjectEntry(_Strict):
    path: str
    id: str


class AttManifest(_Strict):
    version: _U32
    run: _U32
    traces: list[TraceEntry]
    codeObjects: list[CodeObjectEntry]


@dataclass(frozen=True)
class Inputs(Generic[File]):
    traces: dict[int, File]
    """By shader engine."""
    code_objects: dict[int, File]


@dataclass(frozen=True)
class ResolvedFile(Generic[File]):
    """The file that a path in a manifest resolves to."""

    file: File
    size: int
    real_path: Hashable


def require_size(origin: str, size: int, limit_mib: int) -> None:
    if size > limit_mib * MIB:
        raise CaptureRefused(
            origin,
            f"{size} bytes are over the {limit_mib} MiB limit of an ATT manifest",
            "Shorten it, or raise traces.max_manifest_mib in the settings",
        )


def parse(origin: str, data: bytes) -> AttManifest:
    """Parse, and validate against the schema only."""
    try:
        content = json.loads(decode_text(data), object_pairs_hook=_reject_duplicate_keys)
    except (ValueError, RecursionError) as error:
        raise CaptureRefused(origin, f"it is not valid JSON ({error})", _CORRECT) from None
    try:
        return AttManifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in first["loc"])
        problem = {
            "missing": "is missing",
            "extra_forbidden": "is an unknown key",
            "model_type": "should be a JSON object",
        }.get(first["type"], first["msg"].removeprefix("Input "))
        cause = f"{where[1:] or 'the manifest'!a:.80} {problem}"
        raise CaptureRefused(origin, cause, _CORRECT) from None


def check(
    origin: str, manifest: AttManifest, caps: Caps, find: Callable[[str], ResolvedFile[File]]
) -> Inputs[File]:
    """Apply the remaining rules. `find` raises CaptureRefused for a path that it cannot resolve."""
    _require_version_and_counts(origin, manifest, caps)
    inputs: Inputs[File] = Inputs({}, {})
    real_paths = set()
    for trace in manifest.traces:
        engine = trace.shaderEngine
        if engine > MAX_ENGINE or engine in inputs.traces:
            fault = f"is over {MAX_ENGINE}" if engine > MAX_ENGINE else "is listed twice"
            raise CaptureRefused(origin, f"shader engine {engine} {fault}", _CORRECT)
        found = _file(origin, trace.path, find)
        if found.real_path in real_paths:
            cause = f"{trace.path!r} is the file of an earlier trace"
            raise CaptureRefused(origin, cause, _CORRECT)
        real_paths.add(found.real_path)
        inputs.traces[engine] = found.file
    for code_object in manifest.codeObjects:
        number = _code_object_id(origin, code_object.id)
        if number in inputs.code_objects:
            raise CaptureRefused(origin, f"code object id {number} is listed twice", _CORRECT)
        inputs.code_objects[number] = _file(origin, code_object.path, find).file
    return inputs


def is_usable_path(path: str) -> bool:
    try:
        return 0 < len(path.encode()) <= MAX_PATH_BYTES and "\0" not in path
    except UnicodeEncodeError:
        return False


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("an object repeats a key")
    return members


def _require_version_and_counts(origin: str, manifest: AttManifest, caps: Caps) -> None:
    traces, code_objects = len(manifest.traces), len(manifest.codeObjects)
    if manifest.version != 1:
        raise CaptureRefused(origin, f"its version is {manifest.version}, not 1", _CORRECT)
    if not 1 <= traces <= caps.max_att_traces:
        raise CaptureRefused(
            origin,
            f"it lists {traces} traces and needs 1–{caps.max_att_traces} traces",
            f"Raise {how_to_raise('max_att_traces')}" if traces else _CORRECT,
        )
    if code_objects > caps.max_att_code_objects:
        raise CaptureRefused(
            origin,
            f"its {code_objects} code objects are over the limit of {caps.max_att_code_objects}",
            f"Raise {how_to_raise('max_att_code_objects')}, or list only those that ran",
        )


def _file(origin: str, path: str, find: Callable[[str], ResolvedFile[File]]) -> ResolvedFile[File]:
    if not is_usable_path(path):
        cause = f"the path {path!a:.80} is not text of 1 to {MAX_PATH_BYTES} bytes"
        raise CaptureRefused(origin, cause, _CORRECT)
    found = find(path)
    if not found.size:
        raise CaptureRefused(origin, f"{path!r} is empty", "Copy that file again, or unlist it")
    return found


def _code_object_id(origin: str, written: str) -> int:
    match = re.fullmatch(r"0*([0-9]{1,20})", written)
    if not match or int(match[1]) >= 2**64:
        cause = f"the code object id {written!a:.80} is not decimal digits below 2^64"
        raise CaptureRefused(origin, cause, _CORRECT)
    return int(match[1])
