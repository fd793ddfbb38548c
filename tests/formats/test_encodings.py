"""Every documented encoding reads like UTF-8, and large files are transcoded as a stream."""

import json
import tracemalloc

import pytest

from roclake.formats import kineto, rocprofv3
from roclake.plugins import CLOCK, NAME, CsvFile
from roclake.plugins import json as json_stream
from roclake.settings.load import parse_toml
from roclake.support.text import decode_text
from tests.support.reading import read_folder
from tests.support.rocprofv3 import write_kernel_trace

UNICODE = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
NAMES = ["gemm", "café_µs", "行列_😀"]
MIB = 2**20


@pytest.fixture(params=[(codec, bom) for codec in UNICODE for bom in ("", "\ufeff")], ids=ascii)
def encode(request):
    codec, bom = request.param
    return lambda text: (bom + text).encode(codec)


def test_csv(tmp_path, encode):
    write_kernel_trace(tmp_path, NAMES)
    [path] = tmp_path.glob("*.csv")
    path.write_bytes(encode(path.read_text("utf-8")))
    [read] = read_folder(tmp_path, rocprofv3.READERS)
    assert (read.column("dispatches", "kernel_name"), read.capture.warnings) == (NAMES, [])


def test_json(tmp_path, encode):
    events = [{"ph": "X", "cat": "kernel", "name": name, "ts": 1, "dur": 2} for name in NAMES]
    trace = json.dumps({"schemaVersion": 1, "traceEvents": events}, ensure_ascii=False)
    (tmp_path / "trace.json").write_bytes(encode(trace))
    [read] = read_folder(tmp_path, kineto.READERS)
    assert (read.column("dispatches", "kernel_name"), read.capture.warnings) == (NAMES, [])


@pytest.mark.parametrize("owner", [*NAMES, "×", "ÄÖÜ"])
def test_settings_and_label_files(encode, owner):
    data = encode(f'[labels]\r\nowner = "{owner}"\r\n')
    assert parse_toml(data) == {"labels": {"owner": owner}}


@pytest.mark.parametrize("text", ["é", 'a="µs"', "Müller – 5 €", "\x1b[0m café\x1a"])
def test_a_small_file_that_is_not_unicode_is_windows_1252(text):
    assert decode_text(text.encode("cp1252")) == text


def write_utf16(path, head, line, tail):
    """Write 64 MiB of lines, and return their number."""
    count = 64 * MIB // len(line.encode("utf-16-le"))
    path.write_bytes((head + line * count + tail).encode("utf-16"))
    return count


def with_peak_bytes(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_large_utf16_csv_file_is_read_in_bounded_memory(tmp_path):
    name, path = "é😀" + "k" * 500, tmp_path / "large.csv"
    count = write_utf16(path, "name,start\n", f"{name},123\n", "")

    def read():
        columns = {"name": NAME, "start": CLOCK}
        batches = CsvFile(path, "large.csv", columns).batches(columns, block_bytes=MIB)
        return [(len(batch), batch["name"].dictionary.to_pylist()) for batch in batches]

    found, peak = with_peak_bytes(read)
    assert sum(rows for rows, _ in found) == count
    assert all(names == [name] for _, names in found)
    assert peak < 32 * MIB  # decoding it whole takes 128 MiB


def test_a_large_utf16_json_file_is_read_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("roclake.formats.toolkit.json.compiling.interpreted_bytes_left", -1)
    name, path = "é😀" + "k" * 500, tmp_path / "large.json"

    def read():
        with json_stream.open_json(path, "large.json", tmp_path, piece_bytes=MIB) as document:
            tables = document.root.tables({"name": json_stream.text()})
            return [(len(table), table["name"].unique().to_pylist()) for table in tables]

    path.write_text('["loads Numba before memory is measured"]')
    read()
    count = write_utf16(path, "[", f'"{name}",', f'"{name}"]')
    found, peak = with_peak_bytes(read)
    assert sum(rows for rows, _ in found) == count + 1
    assert all(names == [name] for _, names in found)
    assert peak < 32 * MIB  # decoding it whole takes 128 MiB
