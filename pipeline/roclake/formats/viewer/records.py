"""The lists in the viewer's model, and the fields that each of their records must have."""

from collections.abc import Callable, Mapping

from roclake.formats.toolkit.json import Field, boolean, integer, number, records, text, unsigned

Fields = Mapping[str, Field]


def _required(kind: Callable[..., Field], names: str) -> dict[str, Field]:
    return {name: kind(name, required=True) for name in names.split()}


def _optional(kind: Callable[..., Field], names: str) -> dict[str, Field]:
    return {name: kind(name) for name in names.split()}


def _list_of(name: str, kind: Callable[..., Field], *, required: bool = True) -> dict[str, Field]:
    return {name: records(name, fields={"value": kind(required=True)}, required=required)}


def _extension(name: str) -> dict[str, Field]:
    """A key that roclake adds and the viewer ignores."""
    return {name: integer(name, lenient=True)}


_SPAN = _required(number, "start end")

REQUIRED: dict[str, Fields] = {
    "dispatches": _SPAN
    | _required(text, "id kernel agent queue grid workgroup")
    | _optional(unsigned, "vgpr sgpr lds scratch shaderEngine")
    | _extension("correlationId")
    | _extension("tid")
    | _extension("stream")
    | _extension("staticLds")
    | _extension("launchLds"),
    "intervals": _SPAN | _required(unsigned, "se cu simd slot") | _required(text, "kernel"),
    "waves": _SPAN | _required(text, "id") | _required(unsigned, "se simd slot wid"),
}
OPTIONAL: dict[str, Fields] = {
    "eventCounters": _required(text, "id counterId name unit scope")
    | _list_of("dispatches", text)
    | _optional(number, "value")
    | _extension("instance"),
    "hostCalls": _SPAN
    | _required(text, "id pid tid name")
    | _list_of("operations", text)
    | _optional(text, "category")
    | _extension("correlationId")
    | _extension("parentId"),
    "monitorIntervals": _SPAN
    | _required(text, "id deviceType deviceId name unit")
    | _optional(text, "value"),
    "codeObjects": _required(text, "id objectId scope")
    | _optional(text, "agent uri loadBase loadSize loadDelta"),
    "markers": _required(unsigned, "id markerId depth se cu simd slot")
    | _required(text, "codeObject name kind source")
    | _required(number, "start")
    | _optional(number, "end")
    | _required(boolean, "point"),
    "decoderEvents": _required(text, "id kind fields")
    | _required(unsigned, "se")
    | _required(number, "time"),
    "otherSimd": _required(unsigned, "se")
    | _required(text, "source")
    | _required(number, "start duration")
    | _optional(unsigned, "wgp category"),
}
INSTRUCTION: Fields = (
    _required(integer, "index")
    | _required(text, "text source address codeObject")
    | _required(unsigned, "hits pcSamples")
    | _required(number, "latency stall idle")
    | _optional(unsigned, "pcIssued pcStalled")
    | _list_of("stallReasons", unsigned, required=False)
)
ANCHOR: Fields = _required(unsigned, "se realtimeClock") | _required(integer, "shaderClock")
POINT: Fields = {"time": number(0, required=True), "value": number(1, required=True)}
OBSERVATION: Fields = {"cells": records(fields={"value": text(required=True)}, required=True)}
