"""Ingestion of rocprofv3's CSV and JSON, against the scripts that people write for them.

The captures are real ones, grown by repeating their dispatches at later times.
"""

import gzip
import hashlib
import json
import re
from itertools import count, cycle

import zstandard

from roclake.settings.caps import MIB, Caps
from tests.benchmarks.floor import floor
from tests.benchmarks.harness import Row, measure, measure_ingest
from tests.support.needs import SHARED

USUAL_DISPATCHES = 200_000
CAP_BYTES = Caps().max_file_mib * MIB
RAISED_CAPS = {"ROCPROF_MAX_FILE_MIB": "4096", "ROCPROF_MAX_RECORDS": "20000000"}
REAL_CSV = SHARED / "captures/rocprofv3-csv/gfx950-stats/discover_kernel_trace.csv"
REAL_JSON = SHARED / "captures/rocprofv3-json/gfx950-training/908_results.json.gz"

# Dispatch id, correlation id, start and end, in a row whose name may hold commas.
_CSV_ROW = re.compile(r'((?:[^,]*,){5})\d+(,\d+,".*",)\d+,(\d+),(\d+)((?:,\d+){11}\n)')


def csv_parts():
    """The text before the records, a template and times for each, and the text after."""
    header, *lines = REAL_CSV.read_text().splitlines(keepends=True)
    rows = [_CSV_ROW.fullmatch(line.replace("%", "%%")) for line in lines]
    template = "%(id)d{}%(id)d,%(start)d,%(end)d"
    return header, [(r[1] + template.format(r[2]) + r[5], int(r[3]), int(r[4])) for r in rows], ""


def json_parts():
    document = json.loads(gzip.decompress(REAL_JSON.read_bytes()))
    lists = document["rocprofiler-sdk-tool"][0]["buffer_records"]
    dispatches, lists["kernel_dispatch"] = lists["kernel_dispatch"], ["RECORDS"]
    before, after = _compact(document).split('"RECORDS"')
    records = []
    for record in dispatches:
        times = record["start_timestamp"], record["end_timestamp"]
        record.update(start_timestamp="%(start)d", end_timestamp="%(end)d")
        record["correlation_id"]["internal"] = record["dispatch_info"]["dispatch_id"] = "%(id)d"
        records.append((re.sub(r'"(%\(\w+\)d)"', r"\1", _compact(record)), *times))
    return before, records, after


def _compact(value):
    return json.dumps(value, separators=(",", ":"))


def grow(parts, path, *, dispatches=None, size=None):
    """Write that many dispatches, or as many as fit in `size` bytes. Returns their number."""
    before, records, after = parts
    separator = "," if after else ""
    period = max(end for _, _, end in records) - min(start for _, start, _ in records) + 1237
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as out:
        written = out.write(before) + len(after)
        for number, (template, start, end) in zip(count(), cycle(records)):
            shift = number // len(records) * period
            fields = {"id": number + 1, "start": start + shift, "end": end + shift}
            text = (separator if number else "") + template % fields
            if number == dispatches or (size and written + len(text) > size):
                break
            written += out.write(text)
        out.write(after)
    return number


def pandas_csv(path, out):
    import pandas as pd

    frame = pd.read_csv(path)
    frame["Duration"] = frame["End_Timestamp"] - frame["Start_Timestamp"]
    frame.to_parquet(out, compression="zstd")


def pandas_json(path, out):
    import pandas as pd

    with path.open() as stream:
        [tool] = json.load(stream)["rocprofiler-sdk-tool"]
    names = {
        symbol["kernel_id"]: symbol["formatted_kernel_name"] for symbol in tool["kernel_symbols"]
    }
    frame = pd.json_normalize(tool["buffer_records"]["kernel_dispatch"])
    frame["kernel_name"] = frame["dispatch_info.kernel_id"].map(names)
    frame["duration"] = frame["end_timestamp"] - frame["start_timestamp"]
    frame.to_parquet(out, compression="zstd")


def arrow_json(path, out):
    """A leaner script than most people write: it leaves the records nested and unnamed."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with path.open() as stream:
        [tool] = json.load(stream)["rocprofiler-sdk-tool"]
    table = pa.Table.from_pylist(tool["buffer_records"]["kernel_dispatch"])
    pq.write_table(table, out, compression="zstd")


def pandas_csv_with_a_raw_copy(path, out):
    """The script, with the two parts of ingestion that no parser can speed up."""
    pandas_csv(path, out)
    with path.open("rb") as stream:
        hashlib.file_digest(stream, "sha256")
        stream.seek(0)
        with out.with_suffix(".zst").open("wb") as packed:
            zstandard.ZstdCompressor(level=1).copy_stream(stream, packed)


OTHER_BASELINES = {
    "CSV": ("pandas with a checksum and compressed copy", pandas_csv_with_a_raw_copy),
    "JSON": ("bare `json.load` to nested Parquet", arrow_json),
}
FORMS = {
    "CSV": (csv_parts, "1_kernel_trace.csv", pandas_csv, 2),
    "JSON": (json_parts, "1_results.json", pandas_json, 3),
}


class Bench:
    def __init__(self, work, form):
        parts, name, self.baseline, self.factor = FORMS[form]
        self.form, self.work, self.parts = form, work, parts()
        self.path, self.warm_up = work / form / name, work / f"warm-{form}"
        grow(self.parts, self.warm_up / name, dispatches=5000)

    def ingest(self, **size):
        dispatches = grow(self.parts, self.path, **size)
        lake = self.work / "lake"
        cost = measure_ingest(self.path.parent, lake, warm_up_source=self.warm_up, env=RAISED_CAPS)
        return dispatches, cost

    def at_the_cap(self):
        dispatches, ours = self.ingest(size=CAP_BYTES)
        out, imports = self.work / "baseline.parquet", ["pandas", "pyarrow.parquet"]
        theirs = measure(self.baseline, self.path, out, imports=imports)
        ratio = ours.cpu_s / theirs.cpu_s
        work = f"{self.form}, {dispatches:,} dispatches"
        yield Row(
            f"{work}: against pandas",
            f"{ours.cpu_s:.2f} s against {theirs.cpu_s:.2f} s: {ratio:.2f}",
            f"at most 1/{self.factor}",
            ratio <= 1 / self.factor,
        )
        floor_s = measure(floor, self.path, self.work / "lake", self.work / "floor").result
        yield Row(
            f"{self.form}: against the floor", f"{ours.cpu_s / floor_s:.1f} times {floor_s:.2f} s"
        )
        name, other = OTHER_BASELINES[self.form]
        other_s = measure(other, self.path, out, imports=imports).cpu_s
        yield Row(
            f"{self.form}: against {name}",
            f"{ours.cpu_s:.2f} s against {other_s:.2f} s: {ours.cpu_s / other_s:.2f}",
            "at most 1",
            ours.cpu_s <= other_s,
        )
        memory = f"{ours.peak_mib:.0f} MiB against {theirs.peak_mib:.0f} MiB"
        yield Row(f"{self.form}: peak memory", memory, "under 1 GiB", ours.peak_mib < 1024)

    def ten_times_the_usual(self):
        _, usual = self.ingest(dispatches=USUAL_DISPATCHES)
        _, large = self.ingest(dispatches=10 * USUAL_DISPATCHES)
        ratio = large.cpu_s / usual.cpu_s
        yield Row(
            f"{self.form}, 2,000,000 dispatches against 200,000",
            f"{large.cpu_s:.2f} s against {usual.cpu_s:.2f} s: {ratio:.1f} times",
            "at most 12 times",
            ratio <= 12,
        )

    def ten_times_the_cap(self):
        dispatches, cost = self.ingest(size=10 * CAP_BYTES)
        yield Row(
            f"{self.form} of 2,560 MiB ({dispatches:,} dispatches): peak memory",
            f"{cost.peak_mib:.0f} MiB, in {cost.cpu_s:.1f} s",
            "under 1 GiB",
            cost.peak_mib < 1024,
        )


def run(work):
    for form in FORMS:
        bench = Bench(work, form)
        yield from bench.at_the_cap()
        yield from bench.ten_times_the_usual()
        if form == "JSON":
            yield from bench.ten_times_the_cap()
        bench.path.unlink()
