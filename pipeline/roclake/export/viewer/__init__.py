"""Writes one capture as the viewer's archive: version 3 if it has PC samples, and otherwise 2."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import orjson
from duckdb import DuckDBPyConnection

from roclake.export.sql_text import JsonArrays, batches_of, json_array
from roclake.export.viewer import queries
from roclake.formats.viewer import layout
from roclake.schema.facts import Facts
from roclake.settings import Settings
from roclake.support.errors import RoclakeError

CARRIED = frozenset(
    {"dispatches", "api_calls", "markers", "counters", "counter_samples", "pc_samples"}
    | {"code_objects", "waves", "wave_instructions", "wave_states", "occupancy", "source_files"}
    | {"instruction_listing", "trace_counters", "trace_clocks", "other_simd_instructions"}
)
_LEFT_OUT = {
    "dispatches without a sound time": "(FROM dispatches) - (FROM timed_dispatches)",
    "calls and markers without a sound time": (
        "(FROM api_calls) + (FROM markers) - (FROM timed_calls)"
    ),
    "wave starts or ends without a partner": "(FROM occupancy) - 2 * (FROM residencies)",
    "counter samples without a time or a finite value": (
        "(FROM counter_samples) + (FROM trace_counters) - (FROM points)"
    ),
    "source files without a snapshot": "(FROM source_files WHERE text ISNULL)",
    "PC samples without a time": "(FROM pc_samples WHERE (timestamp_ns > 0) IS NOT TRUE)",
}


def write_viewer(
    path: Path,
    views: DuckDBPyConnection,
    name: str,
    facts: Facts,
    warnings: Sequence[str],
    settings: Settings,
) -> list[str]:
    """Write the capture that `views` shows, and return which rows of CARRIED had to be left out."""
    views.execute(queries.PREPARE)
    with TemporaryFile(dir=path.parent) as members, path.open("wb") as stream:
        writer = _Writer(views, name, settings, members)
        head = writer.head(name, facts, warnings)
        stream.write(bytes(layout.HEADER.size))
        length, digest = _copy(writer.within_cap(writer.manifest(head)), stream)
        writer.limits.require("bytes", stream.tell() + members.tell())
        members.seek(0)
        shutil.copyfileobj(members, stream)
        stream.seek(0)
        magic = layout.MAGIC + (b"3" if writer.observation_count else b"2")
        stream.write(layout.HEADER.pack(magic, length, digest))
    counts = {
        what: writer.value(f"SELECT {sum_.replace('(FROM', '(SELECT count(*) FROM')}")
        for what, sum_ in _LEFT_OUT.items()
    }
    return [f"{what} ({count:,})" for what, count in counts.items() if count]


class _Writer:
    def __init__(
        self, views: DuckDBPyConnection, name: str, settings: Settings, members: IO[bytes]
    ) -> None:
        self._views, self._name, self._members = views, name, members
        self._files: list[dict[str, Any]] = []
        self.limits = layout.ViewerLimits(settings, self._refusal)
        self.observation_count = self.value(
            "SELECT count(*) FROM pc_samples WHERE timestamp_ns > 0"
        )
        self._instruction_count = self.value("SELECT count(*) FROM lines")
        self.limits.require("observations", self.observation_count)
        self.limits.require("instructions", self._instruction_count)
        self.limits.require("members", self.value("SELECT count(*) FROM waves"))

    def value(self, query: str) -> Any:
        return self._views.execute(query).fetchall()[0][0]

    def head(self, name: str, facts: Facts, warnings: Sequence[str]) -> dict[str, Any]:
        first, last = (time or 0 for time in self._views.execute(queries.BOUNDS).fetchall()[0])
        origin = 0 if facts.time_unit == "cycles" else first  # wave files have no origin
        if last - origin > layout.LATEST_TIME:
            raise RoclakeError(
                name, "its times lie too far apart for the viewer", "Use another --format"
            )
        self._views.execute(f"CREATE MACRO since_origin(time) AS time - {origin}::BIGINT")
        arch = self.value("SELECT if(count(DISTINCT arch) = 1, min(arch), NULL) FROM agents")
        return {
            "id": "",
            "name": name,
            "format": "roclake export",
            "architecture": arch or facts.details.get("arch", layout.UNKNOWN_ARCHITECTURE),
            "unit": facts.time_unit,
            "origin": str(origin),
            "start": first - origin,
            "end": max(last, first + 1) - origin,
            "warnings": list(warnings),
            "metadata": {layout.FACTS_KEY: facts.model_dump_json(exclude_defaults=True)},
            "sources": {},
            "instructions": [],
        }

    def manifest(self, head: dict[str, Any]) -> Iterator[bytes]:
        self._add_waves()
        outer: dict[str, Any] = {"sources": self._add_sources()}
        outer["instruction_chunks"] = self._add_chunks(
            "instructions", queries.INSTRUCTIONS, self._instruction_count
        )
        head = head | {"sourceFiles": list(outer["sources"])}
        if self.observation_count:
            stochastic = self.value("SELECT bool_or(method = 'stochastic') FROM pc_samples")
            columns = layout.SAMPLE_COLUMNS | (layout.STOCHASTIC_COLUMNS if stochastic else {})
            head["pcSamplingObservations"] = {"columns": list(columns), "rows": []}
            outer["observation_count"] = self.observation_count
            outer["observation_chunks"] = self._add_chunks(
                "observations", queries.observations([*columns.values()]), self.observation_count
            )
        yield _object_prefix(outer | {"files": self._files}, "capture") + orjson.dumps(head)[:-1]
        for key, query in queries.LISTS.items():
            yield f',"{key}":'.encode()
            yield from json_array(self._views, query)
        yield from self._series()
        yield from self._clocks()
        yield b"}}"

    def within_cap(self, manifest: Iterator[bytes]) -> Iterator[bytes]:
        size = 0
        for piece in manifest:
            self.limits.require("manifest bytes", size := size + len(piece))
            yield piece

    def _series(self) -> Iterator[bytes]:
        points = JsonArrays(self._views, queries.POINTS)
        yield b',"counters":['
        for number, (head,) in enumerate(self._rows(queries.SERIES)):
            if number:
                yield b","
            yield _object_prefix(orjson.loads(head), "points")
            yield from points.take(number)
            yield b"}"
        yield b"]"

    def _clocks(self) -> Iterator[bytes]:
        if self.value("SELECT count(*) FROM trace_clocks"):
            hertz = self.value("SELECT max(realtime_hz)::TEXT FROM trace_clocks")
            yield b',"realtime":' + _object_prefix({"frequencyHz": hertz}, "anchors")
            yield from json_array(self._views, queries.ANCHORS)
            yield b"}"

    def _add_waves(self) -> None:
        tokens = JsonArrays(self._views, queries.TOKENS)
        states = JsonArrays(self._views, queries.WAVE_STATES)
        for wave_id, begin, end, cu in self._rows(queries.WAVES):
            opening = b'{"wave":' + _object_prefix(
                {"begin": begin, "end": end, "cu": cu}, "instructions"
            )
            timeline = chain([b',"timeline":'], states.take(wave_id), [b"}}"])
            self._add(f"waves/{wave_id}.json", chain([opening], tokens.take(wave_id), timeline))

    def _add_sources(self) -> dict[str, str]:
        rows = self._rows("SELECT path, text FROM source_files WHERE text NOTNULL")
        return {
            path: self._add(f"sources/{number}.txt", [text.encode()])
            for number, (path, text) in enumerate(rows)
        }

    def _add_chunks(self, folder: str, query: str, count: int) -> list[str]:
        chunks, paths = JsonArrays(self._views, query), []
        for number in range(-(-count // layout.CHUNK_ROWS)):
            paths.append(self._add(f"{folder}/{number}.json", chunks.take(number)))
            if self._files[-1]["size"] > layout.CHUNK_BYTES:
                cause = f"the text of its {folder} is too long for the viewer"
                raise RoclakeError(self._name, cause, "Use another --format")
        return paths

    def _add(self, path: str, content: Iterable[bytes]) -> str:
        size, digest = _copy(content, self._members)
        self._files.append({"path": path, "size": size, "sha256": digest.hex()})
        self.limits.require("members", len(self._files))
        self.limits.require("bytes", self._members.tell())
        return path

    def _rows(self, query: str) -> Iterator[tuple[Any, ...]]:
        for batch in batches_of(self._views, query):
            yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    def _refusal(self, cause: str, setting: str) -> RoclakeError:
        remedy = f"Use --format raw or rocpd3, which the viewer opens too. {setting} is the limit"
        return RoclakeError(self._name, cause, remedy)


def _object_prefix(fields: dict[str, Any], last_key: str) -> bytes:
    """The JSON text of an object with `fields`, left open for the value of `last_key`."""
    return orjson.dumps(fields)[:-1] + f',"{last_key}":'.encode()


def _copy(pieces: Iterable[bytes], stream: IO[bytes]) -> tuple[int, bytes]:
    digest, size = hashlib.sha256(), 0
    for piece in pieces:
        digest.update(piece)
        size += stream.write(piece)
    return size, digest.digest()
