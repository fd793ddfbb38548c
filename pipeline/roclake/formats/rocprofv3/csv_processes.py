"""Assigns the files of one prefix to processes.

Usually there is one. But `rocpd convert` writes several into one set of files, and a rerun
with a fixed `-o` overwrites only the kinds that it collects, leaving an earlier run's other files.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from roclake.formats.reader import LocalFile, Source
from roclake.formats.rocprofv3 import csv_layouts as layouts
from roclake.formats.rocprofv3.csv_parts import Part, open_part, split_part
from roclake.formats.rocprofv3.file_names import counted_view, split_name
from roclake.formats.toolkit.arrow.spool import Spool

_ANOTHER_RUN_NS = 10**9


@dataclass
class CsvProcess:
    guid: str | None = None
    pid: int | None = None
    events: list[Part] = field(default_factory=list)
    agents: Part | None = None
    stats: list[Part] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.guid or (f"pid {self.pid}" if self.pid else "unknown pid")


def find_processes(source: Source, spool: Spool, warnings: list[str]) -> list[CsvProcess]:
    parts = []
    prefix, has_counters = prefix_of(source), bool(source.of_kind(layouts.COUNTERS.kind))
    for file in one_per_suffix(source.of_kind(*layouts.LAYOUTS), warnings):
        whole = open_part(file, prefix, has_counters=has_counters)
        parts += split_part(whole, spool)
    events = [part for part in parts if part.layout in layouts.EVENT_LAYOUTS]
    converted = _by_guid([part for part in events if part.guid])
    direct = [part for part in events if not part.guid]
    if len(converted) == 1 and all(part.suffix == "scratch_memory_trace" for part in direct):
        # The first converter left the guid out of this one file.
        converted[0].events += direct
        direct = []
    processes = [*converted, *_by_pid(direct, warnings)] or [CsvProcess()]
    agents = {part.guid: part for part in parts if part.layout is layouts.AGENTS}
    for process in processes:
        process.agents = agents.get(process.guid) or agents.get(None)
    for part in parts:
        if part.layout is layouts.STATS and (owner := _counted_by(part, processes)):
            owner.stats.append(part)
    return processes


def prefix_of(source: Source) -> str:
    names = filter(None, (split_name(file.name) for file in source.files))
    return next((name.prefix for name in names), "")


def one_per_suffix(files: list[LocalFile], warnings: list[str]) -> list[LocalFile]:
    """Deduplicate a file and its compressed or re-saved copy."""
    chosen: dict[str, LocalFile] = {}
    for file in sorted(files, key=lambda file: (not file.name.endswith(".csv"), file.origin)):
        name = split_name(file.name)
        first = chosen.setdefault(name.suffix if name else file.name, file)
        if first.path.stat().st_size != file.path.stat().st_size:
            names = [each.origin.rpartition("/")[2] for each in (file, first)]
            warnings.append(f"Only {names[1]} was read, not its other copy {names[0]}.")
    return list(chosen.values())


def _by_guid(parts: list[Part]) -> list[CsvProcess]:
    found: dict[str | None, list[Part]] = defaultdict(list)
    for part in parts:
        found[part.guid].append(part)
    return [
        CsvProcess(guid, next((part.pid for part in own if part.pid), None), own)
        for guid, own in found.items()
    ]


def _by_pid(parts: list[Part], warnings: list[str]) -> list[CsvProcess]:
    found: dict[int | None, CsvProcess] = {}
    for part in parts:
        if part.pid:
            found.setdefault(part.pid, CsvProcess(pid=part.pid)).events.append(part)
    # Files with thread ids go first, since they can reveal a process that the others join.
    for part in sorted(parts, key=lambda part: "Thread_Id" not in part.file.header):
        if not part.pid:
            owner = _owner(part, list(found.values()))
            (owner or found.setdefault(None, CsvProcess())).events.append(part)
    if len(found) > 1:
        names = ", ".join(process.name for process in list(found.values())[:8])
        warnings.append(
            f"Files under this prefix come from {len(found)} processes ({names}) and were read "
            "apart. Put %pid% in the output name so that runs do not mix."
        )
    return list(found.values())


def _owner(part: Part, processes: list[CsvProcess]) -> CsvProcess | None:
    """The process that a file without a pid belongs to, if any."""
    if len(processes) == 1 and (not processes[0].pid or not part.first_threads):
        return processes[0]
    for process in processes:
        known = {process.pid}.union(*(other.first_threads for other in process.events))
        if part.first_threads & known:
            return process
    if not processes:
        return None
    nearest = min(processes, key=lambda process: _gap_ns(part, process))
    shares_threads = any(part.extent.threads & other.extent.threads for other in nearest.events)
    is_apart = part.extent.threads and _gap_ns(part, nearest) > _ANOTHER_RUN_NS
    return None if is_apart and not shares_threads else nearest


def _gap_ns(part: Part, process: CsvProcess) -> int:
    return min(part.extent.gap_ns(other.extent) for other in process.events)


def _counted_by(stats: Part, processes: list[CsvProcess]) -> CsvProcess | None:
    """The process whose trace has the same name. Totals cannot be assigned among several."""
    if len(processes) == 1:
        return processes[0]
    if not counted_view(stats.suffix):
        return None
    subject = stats.suffix.removesuffix("stats")
    owners = [
        process
        for process in processes
        if not process.guid and any(part.suffix.startswith(subject) for part in process.events)
    ]
    return owners[0] if len(owners) == 1 else None
