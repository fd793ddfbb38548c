"""Reads one decoded folder, rocprofv3's `ui_output_*`."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import orjson

from roclake.formats.reader import Capture, LocalFile, Rows, Source
from roclake.formats.trace import names
from roclake.formats.trace.decoded import sidecars
from roclake.formats.trace.decoded.code_json import CodeListing, read_code_json
from roclake.formats.trace.decoded.json_files import load, malformed
from roclake.formats.trace.decoded.snapshots import read_snapshots
from roclake.formats.trace.decoded.wave_files import WaveFile, read_waves
from roclake.formats.trace.decoder import Record, WaveBatch
from roclake.formats.trace.rows import TraceRows

_COUNTER_FILE = re.compile(r"se([0-9]{1,4})_perfcounter\.json")


def read_folder(source: Source) -> Capture:
    folder = _Folder(source)
    capture = Capture()
    folder.describe(capture)
    capture.rows = folder.rows(capture)
    return capture


class _Folder:
    def __init__(self, source: Source) -> None:
        self._source, self._caps = source, source.caps
        self._files = {file.name.lower(): file for file in source.files}
        self._named: set[str] = set()
        self._index = load(self._required(names.INDEX), self._caps)
        self._listing = CodeListing.of(read_code_json(self._required(names.CODE), self._caps))

    def describe(self, capture: Capture) -> None:
        index, facts = self._index.content, capture.facts
        version = index.get("version")
        facts.format_version = version if isinstance(version, str) else self._listing.version
        # The folder does not record the library's version, only that of its own layout.
        facts.details["decoder"] = "rocprofv3"
        facts.details["decoder_version"] = f"folder {facts.format_version or 'unversioned'}"
        facts.details["output_folder"] = posixpath.dirname(self._source.location)
        if index.get("gfxip") is not None:
            facts.details["arch"] = f"gfx{self._index.integer(index['gfxip'], '`gfxip`')}"
        if index.get("pc_sampling"):
            stochastic = index.get("is_pcs_stochastic")
            facts.details["pc_sampling"] = "stochastic" if stochastic else "host_trap"
        if match := names.DECODED_FOLDER.search(posixpath.basename(self._source.location)):
            facts.details["agent_handle"], facts.details["dispatch_id"] = match.groups()

    def rows(self, capture: Capture) -> Iterator[Rows]:
        settings = self._source.settings
        rows = TraceRows(capture, self._source.location, settings, self._listing.kernel_at)
        counter_names = self._index.content.get("counter_names")
        rows.counter_names = list(map(str, self._index.sequence(counter_names, "`counter_names`")))
        yield "instruction_listing", self._listing.table
        if occupancy := self._files.get("occupancy.json"):
            for engine_rows in sidecars.read_occupancy(occupancy, self._listing, self._caps):
                yield rows.occupancy(*engine_rows)
        if self._index.content.get("thread_trace", True):
            for engine, record in self._records():
                yield from rows.convert(engine, record)
            self._check_hits(rows)
        else:
            note = "the folder holds PC samples, which are statistical, and no thread trace"
            capture.notes |= dict.fromkeys(("waves", "wave_instructions", "occupancy"), note)
        if snapshots := self._files.get("snapshots.json"):
            yield from read_snapshots(snapshots, self._files, settings, rows.warn)
        if not rows.has_occupancy:
            rows.identify_by(orjson.dumps(self._listing.rows.to_pydict()))
        yield from rows.finish()

    def _records(self) -> Iterator[tuple[int, Record]]:
        yield 0, WaveBatch.none()
        for engine, files in self._wave_files().items():
            for waves in read_waves(files, self._listing, self._caps):
                yield engine, waves
        if realtime := self._files.get("realtime.json"):
            yield from sidecars.read_realtime(realtime, self._caps)
        for name, file in sorted(self._files.items()):
            if match := _COUNTER_FILE.fullmatch(name):
                for samples in sidecars.read_counters(file, self._caps):
                    yield int(match[1]), samples
        for engine, file in self._listed_files("other_simd_filenames"):
            yield engine, sidecars.read_other_simd(file, self._caps)
        for engine, file in self._listed_files("shaderdata_filenames"):
            yield engine, sidecars.read_shader_data(file, self._caps)

    def _wave_files(self) -> dict[int, list[WaveFile]]:
        listed = [
            (engine, simd, slot, entry)
            for engine, simds in self._numbered(self._index.content.get("wave_filenames"))
            for simd, slots in self._numbered(simds, limit=256)
            for slot, waves in self._numbered(slots, limit=256)
            for _, entry in self._numbered(waves, limit=2**63)
        ]
        self._caps.require_records(self._index.origin, "waves", len(listed))
        by_engine = defaultdict(list)
        for engine, simd, slot, entry in listed:
            by_engine[engine].append(WaveFile(simd, slot, self._named_file(entry)))
        return by_engine

    def _listed_files(self, key: str) -> Iterator[tuple[int, LocalFile]]:
        for engine, entries in self._numbered(self._index.content.get(key)):
            for entry in self._index.sequence(entries, f"an entry of `{key}`"):
                yield engine, self._named_file(entry)

    def _numbered(self, value: object, limit: int = sidecars.MAX_ENGINES) -> list[tuple[int, Any]]:
        entries = self._index.mapping(value, "a level of its file lists")
        numbered = [(self._index.integer(k, "a key", limit), v) for k, v in entries.items()]
        return sorted(numbered, key=lambda entry: entry[0])

    def _named_file(self, entry: object) -> LocalFile:
        name = entry[0] if isinstance(entry, list) and entry else None
        if not isinstance(name, str) or "/" in name or "\\" in name:
            cause = f"{entry!r:.80} does not name a file inside the folder"
            raise malformed(self._index.origin, cause)
        if name.lower() in self._named:
            raise malformed(self._index.origin, f"it lists {name!r:.80} twice")
        self._named.add(name.lower())
        return self._required(name)

    def _required(self, name: str) -> LocalFile:
        if name.lower() not in self._files:
            raise malformed(self._source.location, f"{name!r:.80} is missing")
        return self._files[name.lower()]

    def _check_hits(self, rows: TraceRows) -> None:
        if self._listing.total_hits != rows.placed_instructions:
            rows.warn(
                f"Its code.json counts {self._listing.total_hits} issued instructions and the wave "
                f"files hold {rows.placed_instructions}; instruction_stats follows the wave files."
            )
