"""The streamed counters (SPM) of an .rgp file."""

from dataclasses import dataclass

from numpy import uint64
from numpy.typing import NDArray

from roclake.formats.trace.rgp.content import Block, Content, SpmSeries, require_count
from roclake.settings import Settings

_UNITS = {1: "%", 2: "cycles", 4: "bytes", 5: "count"}
_VALUE_TYPES = {2: "<u2", 4: "<u4"}


@dataclass(frozen=True)
class _Described:
    name: str
    description: str
    members: list[int]
    usage: int


def read_derived(chunk: Block, content: Content, settings: Settings) -> None:
    """Named counters. Their components are the raw events behind them, and are not loaded."""
    offset, _, samples, groups, counters, components, interval = chunk.unpack("7I", 16)
    settings.caps.require_records(chunk.origin, "SPM timestamps", samples)
    require_count(chunk.origin, max(groups, counters + components), "counters", settings)
    timestamps = chunk.array("<u8", offset, samples)
    offset, described_groups = _described(chunk, offset + 8 * samples, groups)
    offset, described_counters = _described(chunk, offset, counters)
    group_of = {member: group.name for group in described_groups for member in group.members}
    values_at = len(chunk) - 8 * samples * (counters + components)
    if values_at < offset:
        raise chunk.damaged(f"is too short for {samples} values of each counter")
    content.sample_interval = interval
    content.series += [
        SpmSeries(
            counter.name,
            timestamps,
            chunk.array("<f8", values_at + 8 * samples * index, samples),
            group=group_of.get(index),
            description=counter.description or None,
            unit=_UNITS.get(counter.usage),
        )
        for index, counter in enumerate(described_counters)
    ]


def read_raw(chunk: Block, content: Content, settings: Settings) -> None:
    _, preamble, samples, counters, stride, interval = chunk.unpack("6I", 16)
    settings.caps.require_records(chunk.origin, "SPM timestamps", samples)
    require_count(chunk.origin, counters, "counters", settings)
    timestamps = chunk.array("<u8", preamble, samples)
    content.sample_interval = interval
    for index in range(counters):
        descriptor = preamble + 8 * samples + index * stride
        block, instance, event, offset, width = chunk.unpack("5I", descriptor)
        values = chunk.cut(preamble + offset, samples * width)
        content.series.append(raw_series(values, timestamps, (block, instance, event), width))


def raw_series(
    values: Block, timestamps: NDArray[uint64], counter: tuple[int, int, int], width: int
) -> SpmSeries:
    """A raw event has no name in the file, only its block, instance and event numbers."""
    if width not in _VALUE_TYPES:
        raise values.damaged(f"has values of {width} bytes, not 2 or 4")
    block, instance, event = counter
    array = values.array(_VALUE_TYPES[width], 0, len(timestamps))
    return SpmSeries(f"block{block}_event{event}", timestamps, array, instance)


def _described(chunk: Block, offset: int, count: int) -> tuple[int, list[_Described]]:
    """Groups and counters are laid out alike; a counter's header also has its usage."""
    found = []
    for _ in range(count):
        record = chunk.cut(offset, chunk.unpack("I", offset)[0], "an SPM counter's description")
        header, name, description, members = record.unpack("4I", 4)
        found.append(
            _Described(
                record.text(header, name),
                record.text(header + name, description),
                record.array("<u4", header + name + description, members).tolist(),
                record.unpack("B", 20)[0] if header > 20 else 0,
            )
        )
        offset += len(record)
    return offset, found
