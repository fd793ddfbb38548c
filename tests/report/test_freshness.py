import pytest

from roclake.report.freshness import freshness
from roclake.settings.report import ReportSettings
from tests.support.fleet import Fleet, night_of

WEEKDAYS = [night for night in range(19) if night % 7 < 5]


@pytest.mark.parametrize(
    ("nights", "today", "expected"),
    [
        pytest.param(range(10), 9, (1, "on_time"), id="daily"),
        pytest.param(range(10), 10, (1, "overdue"), id="one night missed"),
        pytest.param(range(10), 45, (1, "retired"), id="long gone"),
        pytest.param([0, 1, 2, 3, 9, 10, 11], 12, (1, "overdue"), id="an outage is no habit"),
        pytest.param(WEEKDAYS, 20, (1, "on_time"), id="resting at the weekend"),
        pytest.param(WEEKDAYS, 21, (1, "overdue"), id="but not on Monday"),
        pytest.param([0, 7, 14, 21], 27, (7, "on_time"), id="weekly"),
        pytest.param([0, 7, 14, 21], 28, (7, "overdue"), id="a week missed"),
        pytest.param([0, 1, 2], 20, (None, "irregular"), id="too few to tell"),
        pytest.param([0, 1, 2, 20, 21, 50], 60, (None, "irregular"), id="now and then"),
    ],
)
def test_a_workload_is_overdue_by_its_own_rhythm(nights, today, expected):
    fleet = Fleet()
    for night in nights:
        fleet.add("train", night, {"gemm": 1000})
    fleet.flush()

    [found] = freshness(fleet.catalog, ReportSettings(), night_of(today, 4))

    assert (found.every_days, found.status) == expected


def test_captures_that_always_arrive_a_day_after_their_date_are_on_time():
    fleet = Fleet()
    for night in range(10):
        fleet.add("train", night, {"gemm": 1000}, ingested_at=night_of(night + 1, 4))
    fleet.flush()
    statuses = [
        freshness(fleet.catalog, ReportSettings(), night_of(today, 4))[0].status
        for today in (10, 11)
    ]
    assert statuses == ["on_time", "overdue"]
