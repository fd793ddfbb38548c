from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.support.dates import date_in_path, format_instant, parse_instant

DAY = datetime(2025, 3, 14, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        *("2025-03-14", " 2025/3/14 ", "20250314", "2025.03.14", "14.03.2025", "14/03/2025"),
        *("3/14/2025", "14 Mar 2025", "14-Mar-2025", "March 14, 2025", "2025-03-14T00:00:00Z"),
        *("2025-03-14 00:00 UTC", "2025-03-14T02:00:00+02:00"),
    ],
)
def test_a_date_may_be_written_in_many_ways(text):
    assert parse_instant(text) == DAY


@pytest.mark.parametrize(
    ("text", "cause"),
    [("01/02/2025", "day or the month first"), ("2025-02-30", "not a date"), ("", "not a date")],
)
def test_an_ambiguous_or_impossible_date_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_instant(text)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/d/2025-03-14/run", DAY),
        ("/d/2025/03/14/run", DAY),
        ("/2024-01-01/trace_20250314_0830/x.db", DAY.replace(hour=8, minute=30)),
        ("/d/2761102_results.db", None),
        ("/d/job-20991231/x", None),
        ("/d/node_1.1720250314581847260.json", None),
    ],
)
def test_the_last_real_date_in_a_path_is_taken(path, expected):
    assert date_in_path(path) == expected


@given(st.datetimes(timezones=st.just(UTC)))
def test_a_formatted_instant_reads_back(instant):
    assert parse_instant(format_instant(instant)) == instant
