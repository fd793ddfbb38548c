"""The lists in the viewer's model, and the fields that each of their records must have."""

from collections.abc import Callable, Mapping

from roclake.formats.toolkit.json import Field, boolean, integer, number, records, text, unsigned

Fields = Mapping[str, Field]


def _need(kind: Callable[..., Field], names: str) -> dict[str, Field]:
    return {name: kind(name, required=True) for name in names.split()}


def _may(kind: Callable[..., Field], names: str) -> dict[str, Field]:
    return {name: kind(name) for name in names.split()}


def _list_of(name: str, kind: Callable[..., Field], *, required: bool = True) -> dict[str, Field]:
    return {name: records(name, fields={"value": kind(required=True)}, required=required)}


def _ours(name: str) -> dict[str, Field]:
    """A key that roclake adds and the viewer passes over."""
    return {name: integer(name, lenient=True)}


_SPAN = _need(number, "start end")

REQUIRED: dict[str, Fields] = {
    "dispatches": _SPAN
    | _need(text, "id kernel agent queue grid workgroup")
    | _may(unsigned, "vgpr sgpr lds scratch shaderEngine")
    | _ours("correlationId")
    | _ours("tid")
    | _ours("stream")
    | _ours("staticLds")
    | _ours("launchLds"),
    "intervals": _SPAN | _need(unsigned, "se cu simd slot") | _need(text, "kernel"),
    "waves": _SPAN | _need(text, "id") | _need(unsigned, "se simd slot wid"),
}
OPTIONAL: dict[str, Fields] = {
    "eventCounters": _need(text, "id counterId name unit scope")
    | _list_of("dispatches", text)
    | _may(number, "value")
    | _ours("instance"),
    "hostCalls": _SPAN
    | _need(text, "id pid tid name")
    | _list_of("operations", text)
    | _may(text, "category")
    | _ours("correlationId")
    | _ours("parentId"),
    "monitorIntervals": _SPAN
    | _need(text, "id deviceType deviceId name unit")
    | _may(text, "value"),
    "codeObjects": _need(text, "id objectId scope")
    | _may(text, "agent uri loadBase loadSize loadDelta"),
    "markers": _need(unsigned, "id markerId depth se cu simd slot")
    | _need(text, "codeObject name kind source")
    | _need(number, "start")
    | _may(number, "end")
    | _need(boolean, "point"),
    "decoderEvents": _need(text, "id kind fields") | _need(unsigned, "se") | _need(number, "time"),
    "otherSimd": _need(unsigned, "se")
    | _need(text, "source")
    | _need(number, "start duration")
    | _may(unsigned, "wgp category"),
}
INSTRUCTION: Fields = (
    _need(integer, "index")
    | _need(text, "text source address codeObject")
    | _need(unsigned, "hits pcSamples")
    | _need(number, "latency stall idle")
    | _may(unsigned, "pcIssued pcStalled")
    | _list_of("stallReasons", unsigned, required=False)
)
ANCHOR: Fields = _need(unsigned, "se realtimeClock") | _need(integer, "shaderClock")
POINT: Fields = {"time": number(0, required=True), "value": number(1, required=True)}
OBSERVATION: Fields = {"cells": records(fields={"value": text(required=True)}, required=True)}
