import json
import subprocess
import sys
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from roclake.formats.toolkit.json import (
    boolean,
    compiling,
    integer,
    number,
    open_json,
    records,
    text,
    unsigned,
)
from roclake.support.errors import CaptureRefused

quick = settings(
    max_examples=40, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
int64s = st.integers(-(2**63), 2**63 - 1)
values = st.recursive(
    st.none() | st.booleans() | int64s | st.text('a"\\,]}é😀\n', max_size=6),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text('k"é:'), inner, max_size=4),
    max_leaves=12,
)
piece_sizes = st.sampled_from([1, 2, 7, 50, 2**20])


@pytest.fixture(autouse=True, params=["interpreted", "compiled"])
def engine(request, monkeypatch):
    left = 2**60 if request.param == "interpreted" else -1
    monkeypatch.setattr(compiling, "interpreted_bytes_left", left)


@pytest.fixture
def opened(tmp_path):
    def open_(content, **options):
        path = tmp_path / "a.json"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_json(path, "a.json", **options)

    return open_


@pytest.fixture
def column(opened):
    def read(content, field):
        with opened(content) as document:
            return document.root.table({"x": field})["x"].to_pylist()

    return read


def walk(node):
    if node.is_object:
        return {key: walk(member) for key, member in node.members.items()}
    return [walk(element) for element in node.elements()] if node.is_array else node.load()


@quick
@given(st.lists(values, max_size=4), piece_sizes, st.sampled_from([None, 2]), st.booleans())
def test_walking_gives_what_the_standard_parser_does(opened, value, piece_bytes, indent, escaped):
    content = json.dumps(value, indent=indent, ensure_ascii=escaped)
    with opened(content, piece_bytes=piece_bytes) as document:
        assert walk(document.root) == value
        assert document.root.count == len(value)
        assert document.replaced_bytes == 0


elements = st.fixed_dictionaries(
    {},
    optional={
        "noise": values,
        "id": st.none() | int64s,
        "mask": st.integers(0, 2**64 - 1),
        "name": st.text(),
        "in": st.fixed_dictionaries({"grid": st.lists(int64s, max_size=3), "id": values}),
        "args": st.lists(st.fixed_dictionaries({"v": st.floats(allow_nan=False)}), max_size=3),
        "on": st.booleans(),
    },
)


@quick
@given(st.lists(elements, max_size=5), piece_sizes, st.sampled_from([None, 1]), st.booleans())
def test_tables_hold_the_wanted_fields_of_every_element(opened, rows, piece_bytes, indent, escaped):
    fields = {
        "id": integer("id"),
        "mask": unsigned("mask"),
        "name": text("name"),
        "args": records("args", fields={"v": number("v")}),
        "on": boolean("on"),
    }
    content = json.dumps({"z": 1, "rows": rows}, indent=indent, ensure_ascii=escaped)
    with opened(content, piece_bytes=piece_bytes) as document:
        table = document.root["rows"].table({**fields, "y": integer("in", "grid", 1)})
    grids = [row.get("in", {}).get("grid", []) for row in rows]
    assert table.drop_columns("y").to_pylist() == [{f: row.get(f) for f in fields} for row in rows]
    assert table["y"].to_pylist() == [grid[1] if len(grid) > 1 else None for grid in grids]


@quick
@given(st.integers(-(2**63) + 1, 2**63 - 1))
def test_microseconds_become_nanoseconds_exactly(column, nanoseconds):
    content = f"[{Decimal(nanoseconds).scaleb(-3):f}]"
    assert column(content, integer(decimals=3)) == [nanoseconds]


@pytest.mark.parametrize(
    ("written", "expected"),
    [("1.9996", 2000), ("0.0004", 0), ("-0.0005", -1), ("7", 7000), ('"2.5"', 2500), ("1e-3", 1)],
)
def test_extra_decimals_are_rounded(column, written, expected):
    assert column(f"[{written}]", integer(decimals=3)) == [expected]


def test_a_field_may_change_type_between_elements(column):
    content = '[7, "8", "Spans", 9.0, 9.5, [1], null, "", "0x10", 1e999999999]'
    assert column(content, integer(lenient=True)) == [7, 8, None, 9, *[None] * 4, 16, None]
    assert column('[7, "a", [1, 2], "null", null]', text()) == ["7", "a", "[1, 2]", "null", None]


@pytest.mark.parametrize(
    ("content", "field", "cause"),
    [
        ('[{"a":1},{"a":"x"}]', integer("a"), "byte 14, a is 'x', not a 64-bit integer"),
        ("[9223372036854775808]", integer(), "byte 1, .* not a 64-bit integer"),
        ("[-1]", unsigned(), "not an unsigned"),
        ('[{"a":1},{}]', integer("a", required=True), "byte 9, a record has no a"),
        ('[{"a":1}]', records("a", fields={"b": text()}), "a is not a list"),
        ('[{"a":1 "b":2}]', integer("a"), "byte 8, the text is not valid"),
        ("[1,,2]", integer(), "byte 3, the text is not valid"),
        ("[1,]", integer(), "not valid"),
        ("[1}", integer(), "byte 2, the text is not valid"),
        ("[1] [2]", integer(), "byte 4, other text follows"),
        ("log\n[1]", integer(), "byte 0, the text is not a JSON object"),
        ("[" * 1000, integer(), "nests over 200 deep"),
        ("{}", integer(), "is not a list"),
    ],
)
def test_bad_input_is_refused_with_its_byte(column, content, field, cause):
    with pytest.raises(CaptureRefused, match=cause):
        column(content, field)


def test_r14_a_document_cut_anywhere_is_refused_with_the_byte(opened):
    content = b'{"a": [{"b": "x\\"]}"}, 12], "c": {}}'
    for size in range(len(content)):
        refused = pytest.raises(CaptureRefused, match=f"cut short at byte {size}\\.")
        with refused, opened(content[:size], piece_bytes=4):
            pass


def test_r01_bytes_that_are_not_utf8_are_replaced_and_counted(opened):
    with opened(b'["a\xc0\xffb", "\xc3\xa9", "\\ud800"]', piece_bytes=5) as document:
        expected = ["a\ufffd\ufffdb", "é", "\ufffd"]
        assert document.root.table({"x": text()})["x"].to_pylist() == expected
        assert document.root.load() == expected
        assert "2 bytes" in document.warnings[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_any_unicode_encoding_reads_alike(column, encoding):
    assert column('[\r\n"é😀"\r\n]\r\n'.encode(encoding), text()) == ["é😀"]


def test_a_stray_backslash_stands_for_itself(column):
    assert column(r'["C:\work\u12"]', text()) == [r"C:\work\u12"]


def test_a_long_array_comes_in_bounded_tables(opened):
    with opened(json.dumps(list(range(5000))), piece_bytes=1000) as document:
        tables = list(document.root.tables({"n": integer()}))
    assert max(map(len, tables)) < 300
    assert [n for table in tables for n in table["n"].to_pylist()] == list(range(5000))


@pytest.mark.parametrize("engine", ["its own choice"])
def test_a_small_file_does_not_load_numba(tmp_path, engine):
    (tmp_path / "a.json").write_text("[1]")
    program = (
        "import sys, pathlib; from roclake.formats.toolkit.json import *\n"
        "with open_json(pathlib.Path(sys.argv[1]), 'a') as d: d.root.table({'n': integer()})\n"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "a.json"]).returncode == 0
