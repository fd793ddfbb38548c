"""`Lake.to_pandas` and `Lake.to_polars`."""

import sys
from decimal import Decimal

import polars as pl
import pytest

from roclake import Lake, RoclakeError
from tests.support.fleet import write_capture

TOTALS = (
    "SELECT kernel_name, sum(calls) AS calls, sum(end_ns) AS ns FROM "
    "(SELECT kernel_name, 1 AS calls, ?::BIGINT AS end_ns FROM dispatches) GROUP BY ALL ORDER BY 1"
)
EDGES = f"""
SELECT sum(n) AS fits, sum(n) * 2 AS overflows, 1.25 AS fraction, [sum(n)] AS listed,
    {{'n': sum(n)}} AS nested, map {{'n': sum(n)}} AS mapped
FROM (VALUES ({2**63 - 2}), (1)) AS t(n)
"""
WITH_NULL = f"SELECT n::HUGEINT AS n FROM (VALUES ({2**60 + 1}), (NULL)) AS t(n)"


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    write_capture(folder / "inbox", {"gemm": 2e6, "softmax": 1e6}, 0)
    lake = Lake(folder / "lake")
    lake.ingest(folder / "inbox", workers=0)
    return lake


def test_integer_sums_can_be_divided(lake):
    in_pandas, in_polars = lake.to_pandas(TOTALS, [500_000]), lake.to_polars(TOTALS, [500_000])

    assert (in_pandas["ns"].dtype, in_polars["ns"].dtype) == ("int64", pl.Int64)
    for frame in (in_pandas, in_polars):
        assert list(frame["kernel_name"]) == ["gemm", "softmax"]
        assert list(frame["ns"] / 1e6) == [1.5, 1.5]
    assert isinstance(lake.sql(TOTALS, [500_000])["ns"][0].as_py(), Decimal)


@pytest.mark.parametrize("method", ["to_pandas", "to_polars"])
def test_only_a_column_that_overflows_or_has_a_fraction_is_a_float(lake, method):
    frame = getattr(lake, method)(EDGES)

    kinds = [str(frame[name].dtype).lower() for name in ("fits", "overflows", "fraction")]
    assert kinds == ["int64", "float64", "float64"]
    assert (frame["overflows"][0], frame["fraction"][0]) == (2.0**64, 1.25)
    for value in (frame["fits"][0], frame["listed"][0][0], frame["nested"][0]["n"]):
        assert not isinstance(value, Decimal)
        assert int(value) == 2**63 - 1


def test_nulls_cost_no_precision(lake):
    column = lake.to_pandas(WITH_NULL)["n"]

    assert (int(column[0]), list(column.isna())) == (2**60 + 1, [False, True])
    assert lake.to_polars(WITH_NULL)["n"].to_list() == [2**60 + 1, None]


def test_an_empty_result_keeps_its_columns(lake):
    query = "SELECT sum(calls) AS calls FROM kernel_summary HAVING false"

    assert lake.to_pandas(query).dtypes.to_dict() == {"calls": "int64"}
    assert lake.to_polars(query).schema == {"calls": pl.Int64}


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_missing_library_is_explained(lake, library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)

    with pytest.raises(RoclakeError, match=f"pip install {library}"):
        getattr(lake, f"to_{library}")("SELECT 1")
