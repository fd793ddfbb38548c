import io
import subprocess
import sys

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.formats.toolkit import protobuf
from roclake.formats.toolkit.protobuf import Damaged, Message, decode, stream
from tests.support.protobuf import field, message

FIELDS = {
    "count": protobuf.integer(1),
    "ratio": protobuf.number(2),
    "name": protobuf.binary(300),
    "ids": protobuf.repeated(protobuf.integer(4)),
}
INTEGERS = st.integers(-(2**63), 2**63 - 1)
ROWS = st.fixed_dictionaries(
    {
        "count": st.none() | INTEGERS,
        "ratio": st.none() | st.floats(allow_nan=False),
        "name": st.none() | st.text().map(str.encode),
        "ids": st.lists(INTEGERS, max_size=3),
    }
)


def encoded(row):
    return message({FIELDS[name].number: value for name, value in row.items()} | {9: "unknown"})


def as_message(data):
    return Message(io.BytesIO(data), 0, len(data))


@given(st.lists(ROWS, max_size=6))
def test_columns_keep_each_value_in_its_row(rows):
    columns = decode(pa.array(map(encoded, rows), pa.binary()), FIELDS)
    found = [row | {"ids": row["ids"] or []} for row in pa.table(columns).to_pylist()]
    assert found == rows


def test_a_short_message_cannot_borrow_from_the_next():
    whole = message({1: 5, 300: "abcd"})
    for cut in range(1, 5):
        with pytest.raises(Damaged):
            decode(pa.array([whole[:-cut], message({1: 6}) * 2, whole]), FIELDS)


@given(st.lists(st.binary(max_size=200), max_size=20), st.integers(1, 300))
def test_pieces_of_any_size_give_the_same_fields(items, piece_bytes):
    data = b"".join(message({1: 2**40, 2: 0.5, 3: item, 5: bytes(40)}) for item in items)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "PIECE_BYTES", piece_bytes)
        root = as_message(data + field(6, "last"))
        assert [item for batch in root.batches(3) for item in batch.to_pylist()] == items
        assert root.values({"name": protobuf.binary(6)}) == {"name": b"last"}


@pytest.mark.parametrize("piece_bytes", [16, 2**20])
def test_damage_is_located(monkeypatch, piece_bytes):
    monkeypatch.setattr(stream, "PIECE_BYTES", piece_bytes)
    data = field(1, [b"12345678"] * 5)
    with pytest.raises(Damaged, match="cut short at byte 47, in the field that starts at 40"):
        list(as_message(data[:47]).batches(1))
    with pytest.raises(Damaged, match="not protobuf from byte 20"):
        list(as_message(data[:20] + bytes(30)).batches(1))


def test_listing_the_readers_does_not_import_the_library():
    code = "import sys, roclake.formats.registry; sys.exit('google.protobuf' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
