"""What a trace says about itself: its tracks, processes, clocks and losses."""

from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa

from roclake.formats.toolkit.protobuf import (
    Damaged,
    Fields,
    binary,
    integer,
    message,
    parse,
    repeated,
)

MAX_TRACKS = 65_536
_UNIX_CLOCK, _BOOT_CLOCK = 1, 6
_LOSSES = {"overwritten": integer(3), "discarded": integer(18), "lost": integer(19)}


@dataclass
class Track:
    name: str = ""
    parent: int = 0
    pid: int = 0
    multiplier: int = 1


class Session:
    FIELDS: ClassVar[Fields] = {
        "clocks": message(6, clocks=repeated(message(1, id=integer(1), time=integer(2)))),
        "config": message(33),
        "stats": message(35, buffers=repeated(message(1, **_LOSSES)), discarded=integer(8)),
        "system": message(45, uname=message(1, release=binary(3))),
        "track": message(
            60,
            id=integer(1),
            name=binary(2),
            process=message(3, pid=integer(1), words=repeated(binary(2))),
            thread=message(4, pid=integer(1)),
            parent=integer(5),
            counter=message(8, multiplier=integer(4)),
            static_name=binary(10),
        ),
        "service": message(69, started=integer(2)),
    }
    """The fields of a packet that `add` takes."""

    def __init__(self) -> None:
        self.tracks: dict[int, Track] = {}
        self.commands: dict[int, str] = {}
        self.boot_unix_ns: int | None = None
        self.os_kernel: str | None = None
        self.lost_events = False
        self._seen: set[str] = set()

    def add(self, packets: dict[str, pa.Array]) -> None:
        for kind, field in self.FIELDS.items():
            if packets[kind].null_count < len(packets[kind]):
                for data in packets[kind].drop_null().unique().to_pylist():
                    self._add(kind, parse(data, dict(field.children)))

    def note(self, sequences: int, *, lost: bool) -> None:
        self.lost_events |= lost
        if max(sequences, len(self.tracks)) > MAX_TRACKS:
            raise Damaged(f"it has over {MAX_TRACKS} tracks or writers")

    def require_whole(self) -> None:
        """Perfetto's service starts a trace with its settings, and ends it with statistics."""
        if {"config", "service"} <= self._seen and "stats" not in self._seen:
            raise Damaged("it is cut short, before the statistics that end a trace")

    def pid_of(self, track: int) -> int | None:
        own = self.tracks.get(track, Track())
        return own.pid or self.tracks.get(own.parent, own).pid or None

    def _add(self, kind: str, value: Any) -> None:
        self._seen.add(kind)
        if kind == "track":
            self._add_track(value)
        elif kind == "clocks":
            times = {clock.id: clock.time for clock in value.clocks}
            if _UNIX_CLOCK in times and _BOOT_CLOCK in times:
                self.boot_unix_ns = times[_UNIX_CLOCK] - times[_BOOT_CLOCK]
        elif kind == "stats":
            losses = (getattr(buffer, name) for buffer in value.buffers for name in _LOSSES)
            self.lost_events |= bool(value.discarded) or any(losses)
        elif kind == "system":
            self.os_kernel = _text(value.uname.release) or None

    def _add_track(self, described: Any) -> None:
        """A track is described again and again, sometimes with fewer fields."""
        track = self.tracks.setdefault(described.id, Track())
        track.name = _text(described.name or described.static_name) or track.name
        track.parent = described.parent or track.parent
        track.pid = described.process.pid or described.thread.pid or track.pid
        track.multiplier = described.counter.multiplier or track.multiplier
        if described.process.words:
            self.commands[described.process.pid] = " ".join(map(_text, described.process.words))


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
