import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.formats.toolkit.csv import CLOCK, CsvFile, find_header
from roclake.formats.toolkit.csv.rows import RowSplitter
from roclake.schema.tables.table import FLOAT, INT, NAME, UINT
from roclake.support.errors import CaptureRefused

COLUMNS = {"Kernel_Name": NAME, "Grid": INT, "Value": FLOAT, "Start": CLOCK, "End": CLOCK}
HEADER = '"Kernel_Name","Grid","Value","Start","End"\n'
CLEAN = (
    HEADER
    + '"gemm<1, 2>",1024,0.5,9007199254740993,9007199254741999\n'
    + '"café",256,10.625,9007199254742001,9007199254742777\n'
)
ROWS = [
    ("gemm<1, 2>", 1024, 0.5, 9007199254740993, 9007199254741999),
    ("café", 256, 10.625, 9007199254742001, 9007199254742777),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "table.csv"

    def read(data, columns=COLUMNS, warnings=None, block_bytes=None):
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        file = CsvFile(path, "in/table.csv", ["Kernel_Name"], warnings=warnings)
        batches = file.batches(columns, free_text="Kernel_Name", block_bytes=block_bytes)
        return [tuple(row.values()) for batch in batches for row in batch.to_pylist()]

    return read


def resaved(edit=lambda row: row, text=CLEAN, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(map(edit, csv.reader(io.StringIO(text))))
    return out.getvalue()


SAVED_FORMS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "Windows-1252": resaved().encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "tabs": resaved(delimiter="\t"),
    "semicolons and decimal commas": resaved(delimiter=";").replace(".", ","),
    "quoted decimal commas": resaved(lambda row: [cell.replace(".", ",") for cell in row]),
    "everything quoted": resaved(quoting=csv.QUOTE_ALL),
    "header case and spacing": CLEAN.replace('"Kernel_Name","Grid"', " kernel name ,GRID"),
    "reordered": resaved(lambda row: row[::-1]),
    "extra columns": resaved(lambda row: ["", *row, "note"]),
    "trailing separators": HEADER + CLEAN.removeprefix(HEADER).replace("\n", ",,\n"),
    "spaces after separators": CLEAN.replace('",', '", ').replace("\n", " \n"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "title and log lines": 'sep=,\nMy "run, 3\nW1 tool.cpp:9] Kernel_Name is long\n\n' + CLEAN,
    "header repeated": CLEAN.replace('\n"caf', f'\n{HEADER}"caf'),
    "fenced": f"```csv\n{CLEAN}```\n",
    "row of totals": CLEAN + "Total,1280,11.125,,\n",
    "thousands": CLEAN.replace("1024", '"1,024"').replace("199254740993", " 199 254 740 993"),
    "whole numbers as floats": CLEAN.replace("1024", "1024.0").replace("256", "2.56E+02"),
}


@pytest.mark.parametrize("block_bytes", [None, 7])
@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, form, block_bytes):
    assert read(SAVED_FORMS[form], block_bytes=block_bytes) == ROWS


@pytest.mark.parametrize("form", ["clean", "CRLF", "UTF-16", "semicolons and decimal commas"])
def test_well_formed_rows_are_never_split_in_python(read, form, monkeypatch):
    monkeypatch.delattr(RowSplitter, "split")
    assert read(SAVED_FORMS[form]) == ROWS


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("9.0072E+15", "line 3: Start '9.0072E+15' was rounded by a spreadsheet"),
        ('"9,0072E+15"', "line 3: Start '9,0072E+15' was rounded by a spreadsheet"),
        ("9007199254742000.0", "line 3: Start '9007199254742000.0' went through floating point"),
        ("#####", "line 3: Start '#####' is not a whole number"),
        ("1" + "0" * 19 + "0", "is not a whole number"),
        ("99999999999999999999", "is out of range"),
    ],
)
def test_a_destroyed_value_is_refused_with_its_line(read, start, cause):
    with pytest.raises(CaptureRefused) as refusal:
        read(CLEAN.replace("9007199254742001", start))
    assert cause in refusal.value.cause
    assert refusal.value.source == "in/table.csv"


def test_a_comma_that_could_mean_two_things_is_refused(read):
    with pytest.raises(CaptureRefused, match="decimal comma or a thousands separator"):
        read("Kernel_Name\tValue\ngemm\t10,625\n")


@pytest.mark.parametrize(
    "values",
    [("1,234", "1,000,000"), ("1,234.0", "1e6"), ("1.234", "1.000.000"), ("1.234,0", "1000000")],
)
def test_other_values_show_which_mark_groups_thousands(read, values):
    text = "Kernel_Name\tValue\n" + "".join(f"k\t{value}\n" for value in values)
    assert read(text) == [("k", 1234), ("k", 1_000_000)]


def test_unsigned_values_keep_every_bit_and_never_wrap_into_signed_ones(read):
    text = f"Kernel_Name,Mask,Address,End\nk,{2**64 - 1},0xffff000000000010,{2**64 - 5}\n"
    columns = {"Mask": UINT, "Address": UINT, "End": CLOCK}
    assert read(text, columns) == [(2**64 - 1, 0xFFFF000000000010, None)]


def test_names_that_look_like_missing_values_stay_names(read):
    names = ["NA", "null", "total", " padded "]
    text = "Kernel_Name,Grid\n" + "".join(f'"{name}",1\n' for name in names)
    assert read(text) == [(name, 1) for name in names]


@pytest.mark.parametrize("block_bytes", [None, 16])
def test_r14_a_cut_anywhere_in_the_last_row_is_refused_with_its_line(read, block_bytes):
    data = CLEAN.encode()
    for end in range(data.rindex(b"\n", 0, -1) + 2, len(data) - 1):
        with pytest.raises(CaptureRefused, match="line 3 is cut short"):
            read(data[:end], block_bytes=block_bytes)


def test_a_cut_row_is_not_joined_to_the_row_after_it(read):
    with pytest.raises(CaptureRefused, match="line 2 has"):
        read(HEADER + '"gem\n' + CLEAN.removeprefix(HEADER))


def test_a_last_value_that_might_be_cut_gets_a_warning(read):
    warnings = []
    assert read("Kernel_Name,Grid\ngemm,10", warnings=warnings) == [("gemm", 10)]
    assert warnings == ["In table.csv, line 2 has no line end, so its last value may be cut short."]


def test_bytes_that_are_not_utf8_are_replaced_and_counted(read):
    warnings = []
    rows = read(CLEAN.encode().replace(b"gemm", b"g\xc0\xff"), warnings=warnings)
    assert [row[0] for row in rows] == ["g\ufffd\ufffd<1, 2>", "café"]
    assert warnings == ["In table.csv, 2 bytes that are not UTF-8 became U+FFFD."]


def test_thousands_of_columns_bind_by_exact_name(read):
    names = [f"TCC_HIT[{n}]" for n in range(2700)]
    text = f"Kernel_Name,{','.join(names)}\ngemm,{','.join(map(str, range(2700)))}\n"
    assert read(text, dict.fromkeys(names, FLOAT)) == [tuple(range(2700))]


def test_prose_that_mentions_the_columns_is_no_header():
    assert find_header("Start and End are in ns\n", ["Start", "End"]) is None
    assert find_header("x\nEnd;start\n", ["Start", "End"]).line == 2


names = st.text("ab ,;\"'{}\n\té", min_size=1, max_size=12)
rows = st.tuples(
    names,
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
    *[st.integers(10**18, 2**63 - 1)] * 2,
)


@given(
    st.lists(rows, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.integers(1, 300),
)
def test_what_the_csv_module_writes_comes_back(read, table, delimiter, quoting, encoding, block):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, quoting=quoting).writerows([list(COLUMNS), *table])
    assert read(out.getvalue().encode(encoding), block_bytes=block) == table


@given(st.lists(names.filter(lambda name: '""' not in name), max_size=5), st.integers(1, 300))
def test_r15_names_with_undoubled_quotes_come_back(read, written, block):
    text = "Kind,Kernel_Name,Grid,Start,End\n" + "".join(f'"K","{n}",7,8,9\n' for n in written)
    try:
        found = read(text, block_bytes=block)
    except CaptureRefused as refusal:
        # A name's second line can be the very text of a whole row. Then no reading is safe.
        if not (refusal.cause.startswith("line ") and any("\n" in name for name in written)):
            raise
    else:
        assert found == [(name, 7, 8, 9) for name in written]
