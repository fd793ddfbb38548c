import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.lake import engine
from roclake.lake.paging import Pager, PageRequest
from roclake.settings.caps import MIB
from roclake.settings.queries import PagingSettings
from roclake.support.errors import AnalysisRefused

ROWS = "SELECT range AS n FROM range(2300) ORDER BY n"


@pytest.fixture(scope="module")
def pager():
    with engine.connect() as connection:
        yield lambda **request: Pager(connection, PageRequest(**request), PagingSettings())


def rows_of_sizes(*sizes):
    """Rows of exactly these many bytes as JSON, the first character taking two."""
    lengths = [size - len('{"a":"é"}'.encode()) for size in sizes]
    return f"SELECT 'é' || repeat('x', unnest({lengths})) AS a"


@pytest.mark.parametrize(
    ("asked", "count", "limit", "following"),
    [
        ({}, 100, 100, 100),
        ({"limit": 1000}, 1000, 1000, 1000),
        ({"limit": 1001}, 1000, 1000, 1000),
        ({"limit": 5000, "offset": 1000}, 1000, 1000, 2000),
        ({"limit": 5000, "offset": 2000}, 300, 1000, None),
        ({"offset": 2200}, 100, 100, None),
        ({"offset": 2199}, 100, 100, 2299),
        ({"limit": 0, "offset": 7}, 0, 0, 7),
        ({"offset": 10**30, "limit": 10**30}, 0, 1000, None),
    ],
)
def test_a_page_says_where_the_next_begins(pager, asked, count, limit, following):
    offset = asked.get("offset", 0)
    assert pager(**asked).of_query(ROWS).to_json() == {
        "rows": [{"n": offset + n} for n in range(count)],
        "total": 2300,
        "offset": offset,
        "nextOffset": following,
        "effectiveLimit": limit,
    }


_TEXT = st.text("aAéÉ'\"%_\\:\0", max_size=3)


@given(st.lists(_TEXT, max_size=12), _TEXT, st.integers(1, 5))
def test_the_pages_together_are_the_rows_whose_json_matches(pager, texts, query, limit):
    rows = [{"Key": text} for text in texts]
    found, offset = [], 0
    while offset is not None:
        page = pager(offset=offset, limit=limit, query=query).of_rows(rows)
        found, offset = found + page.rows, page.next_offset

    def compact(row):
        return json.dumps(row, separators=(",", ":"), ensure_ascii=False).lower()

    assert found == [row for row in rows if query.lower() in compact(row)]
    assert page.total == len(found)


def test_the_filter_sees_keys_and_counts_before_paging(pager):
    page = pager(query='"N":22', limit=2).of_query(ROWS)
    assert (page.rows, page.total) == ([{"n": 22}, {"n": 220}], 1 + 10 + 100)


def test_a_row_of_4_mib_passes_and_one_byte_more_is_refused(pager):
    assert pager().of_query(rows_of_sizes(4 * MIB)).total == 1
    with pytest.raises(AnalysisRefused, match="MCP_QUERY_ROW_BUDGET"):
        pager().of_query(rows_of_sizes(4 * MIB + 1))


def test_a_large_row_off_the_page_matters_only_to_a_filter(pager):
    assert len(pager(limit=1).of_query(rows_of_sizes(20, 4 * MIB + 1)).rows) == 1
    assert pager(query="nowhere").of_query(rows_of_sizes(20, 4 * MIB)).total == 0
    with pytest.raises(AnalysisRefused, match="MCP_QUERY_ROW_BUDGET"):
        pager(query="nowhere").of_query(rows_of_sizes(20, 4 * MIB + 1))


def test_a_page_of_16_mib_passes_and_one_byte_more_is_refused_not_shortened(pager):
    last = 4 * MIB - len("[,,,]")
    assert len(pager().of_query(rows_of_sizes(*[4 * MIB] * 3, last)).rows) == 4
    with pytest.raises(AnalysisRefused, match="MCP_QUERY_PAGE_BUDGET"):
        pager().of_query(rows_of_sizes(*[4 * MIB] * 3, last + 1))


def test_values_stay_exact_and_valid_json(pager):
    query = "SELECT 18446744073709551617::HUGEINT AS text, 'nan'::DOUBLE AS b, MAP {'k': 1} AS b"
    [row] = pager().of_query(query).rows
    assert list(row.values()) == [2**64 + 1, None, {"k": 1}]


def test_a_query_without_an_order_still_gives_each_row_once():
    query = "SELECT n FROM many GROUP BY n"
    found = []
    with engine.connect() as connection:
        connection.execute(
            "CREATE TABLE many AS SELECT (hash(range) % 2300)::VARCHAR AS n FROM range(1000000)"
        )
        for offset in range(0, 2300, 230):
            connection.execute("SET threads = 8")
            pager = Pager(connection, PageRequest(offset, 230), PagingSettings())
            found += pager.of_query(query, is_ordered=False).rows
    assert sorted(int(row["n"]) for row in found) == list(range(2300))
