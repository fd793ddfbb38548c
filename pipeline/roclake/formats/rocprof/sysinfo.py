"""System descriptions: rocprof-compute's `sysinfo.csv` and rocprof's `<stem>.sysinfo.txt`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any

import pyarrow as pa

from roclake.formats.reader import LocalFile
from roclake.formats.toolkit.csv import CsvFile
from roclake.schema.facts import Facts
from roclake.schema.tables.table import INT, TEXT
from roclake.settings.caps import MIB
from roclake.support.text import decode_text

SIGNATURES = (("workload_name", "gpu_arch"), ("workload_name", "gpu_soc"))

# Version 2 and later, then 1.x.
_SPELLINGS = {
    "workload": ("workload_name",),
    "command": ("command",),
    "version": ("version",),
    "date": ("timestamp", "date"),
    "host": ("hostname", "host_name"),
    "os_kernel": ("linux_kernel_version", "host_kernel"),
    "rocm_version": ("rocm_version", "host_rocmver"),
    "arch": ("gpu_arch", "gpu_soc"),
    "product": ("gpu_model", "name"),
    "cu_count": ("cu_per_gpu", "numCU"),
    "xcc_count": ("num_xcd",),
    "wave_size": ("wave_size",),
    "max_clock_mhz": ("max_sclk", "sclk"),
    "compute_partition": ("compute_partition",),
    "memory_partition": ("memory_partition",),
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = re.compile(r"([0-9]{1,2}):([0-9]{2}):([0-9]{2}) *([AP]M)?", re.IGNORECASE)
_THOUSANDS_MARK = re.compile(r"[,.\s](?=[0-9]{3}\b)")
_ZONE = re.compile(r"\((.*)\)")
# CST and IST each name several zones; these are the readings in the United States and India.
_ZONE_HOURS = {
    "UTC": 0,
    "GMT": 0,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "IST": 5.5,
    "JST": 9,
    "KST": 9,
    "AWST": 8,
    "AEST": 10,
    "AEDT": 11,
    "EST": -5,
    "EDT": -4,
    "CST": -6,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
}

_MAX_BYTES = 8 * MIB
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_AGENT_TITLE = re.compile(r"^Agent [0-9]+ *$", re.MULTILINE)
_TEXTS = {
    "type": "Device Type",
    "arch": "Name",
    "product": "Marketing Name",
    "vendor": "Vendor Name",
    "uuid": "Uuid",
}
_NUMBERS = {
    "agent": "Node",
    "node_id": "Node",
    "location_id": "BDFID",
    "cu_count": "Compute Unit",
    "wave_size": "Wavefront Size",
    "max_clock_mhz": "Max Clock Freq. (MHz)",
}
_SCHEMA = pa.schema(
    [(name, pa.string()) for name in _TEXTS]
    + [(name, pa.int64()) for name in (*_NUMBERS, "type_index")]
)


def read_system(file: LocalFile, warnings: list[str]) -> "System":
    # Version 1 writes no final line end, so the CSV reader's truncation warning is dropped.
    csv = CsvFile(file.path, file.origin, *SIGNATURES)
    wanted = {name: TEXT for names in _SPELLINGS.values() for name in names}
    rows = next(csv.batches(wanted, free_text="command")).slice(0, 9).to_pylist()
    rows = [row for row in rows if row.get("workload_name")] or rows
    return System(rows[0] if rows else {}, warnings)


class System:
    def __init__(self, row: Mapping[str, Any], warnings: list[str]) -> None:
        """`row` has the texts of `sysinfo.csv`, by column."""
        self._warnings = warnings
        self._values: dict[str, str] = {
            field: row[name]
            for field, names in _SPELLINGS.items()
            for name in reversed(names)
            if row.get(name)
        }

    def facts(self) -> Facts:
        values = self._values
        return Facts(
            host=values.get("host"),
            command=values.get("command"),
            wall_clock=self._date(),
            rocm_version=values.get("rocm_version"),
            os_kernel=values.get("os_kernel"),
            format_version=values.get("version"),
            labels=self._some("workload"),
            details=self._some("compute_partition", "memory_partition"),
        )

    def agents(self, used: list[int]) -> pa.Table:
        """The file describes one GPU without its number, so repeat it for each GPU used."""
        same = {"type": "GPU", "vendor": "AMD", **self._some("arch", "product")}
        sizes = self._some("cu_count", "xcc_count", "wave_size", "max_clock_mhz")
        columns = {name: pa.repeat(text, len(used)) for name, text in same.items()}
        for name, text in sizes.items():
            if digits := re.match("[0-9]{1,9}", _THOUSANDS_MARK.sub("", text)):
                columns[name] = pa.repeat(int(digits[0]), len(used))
        return pa.table({"agent": pa.array(used, INT), **columns})

    def _some(self, *fields: str) -> dict[str, str]:
        return {field: self._values[field] for field in fields if field in self._values}

    def _date(self) -> datetime | None:
        written = self._values.get("date", "")[:100]
        zone = _ZONE.search(written)
        hours = _ZONE_HOURS.get(zone[1]) if zone else None
        date = _parse_date(written, timezone(timedelta(hours=hours or 0)))
        if written and date is None:
            self._warnings.append(f"The date {written!r} in sysinfo.csv was not understood.")
        elif written and hours is None:
            self._warnings.append(f"The date {written!r} has no known zone, and was taken as UTC.")
        return date


def _parse_date(written: str, zone: timezone) -> datetime | None:
    """Parse an English `strftime("%c")` date in any order. `strptime` depends on the locale."""
    time = _TIME.search(written)
    words = re.findall(r"[a-z]+|[0-9]+", _TIME.sub(" ", written.partition("(")[0]).lower())
    months = [_MONTHS.index(word[:3]) + 1 for word in words if word[:3] in _MONTHS]
    numbers = sorted(int(word) for word in words if word.isdigit())
    if time is None or len(months) != 1 or len(numbers) != 2 or numbers[1] < 2000:
        return None
    hour = int(time[1])
    if time[4]:
        hour = hour % 12 + (12 if time[4].upper() == "PM" else 0)
    with suppress(ValueError, OverflowError):
        day, year = numbers
        return datetime(year, months[0], day, hour, int(time[2]), int(time[3]), tzinfo=zone)
    return None


def read_rocminfo(file: LocalFile) -> pa.Table:
    """The agents in the output of `rocminfo`."""
    with file.path.open("rb") as stream:
        text = _COLOUR.sub("", decode_text(stream.read(_MAX_BYTES)))
    agents = []
    counts: dict[object, int] = {}
    for block in _AGENT_TITLE.split(text)[1:]:
        # Later lines repeat some keys, such as the `Name` of each instruction set.
        pairs = (line.partition(":") for line in reversed(block.splitlines()))
        values = {key.strip(): value.strip() for key, _, value in pairs}
        agent: dict[str, object] = {name: values.get(key) or None for name, key in _TEXTS.items()}
        for name, key in _NUMBERS.items():
            digits = re.match("[0-9]{1,18}", values.get(key, ""))
            agent[name] = int(digits[0]) if digits else None
        agent["type_index"] = counts[agent["type"]] = counts.get(agent["type"], -1) + 1
        if agent["type"] != "GPU":
            agent["arch"] = None
        agents.append(agent)
    return pa.Table.from_pylist(agents, _SCHEMA)
