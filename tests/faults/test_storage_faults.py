"""After any fault, no capture is half visible, and a rerun gives exactly the fault-free lake.

The kinds take turns at every other storage call of a night; with FAULTS=all, at every one.
"""

import itertools
import os
import re
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest

from tests.faults import campaign
from tests.faults.night import Night, require_whole
from tests.faults.victim import victims
from tests.support.s3_proxy import proxy_to

pytestmark = pytest.mark.timeout(3600)

STRIDE = 1 if os.environ.get("FAULTS") == "all" else 2


@contextmanager
def trial_of(folder, s3=None, **options):
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in s3.env.items() if s3 else ():
            patch.setenv(name, value)
        night = Night(folder, s3, **options)
        victim = stack.enter_context(victims(night.local_source))
        yield campaign.Trial(night, victim, s3 and stack.enter_context(proxy_to(s3)))


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with trial_of(tmp_path_factory.mktemp("local")) as trial:
        yield trial


@pytest.fixture(scope="module")
def in_s3(tmp_path_factory, s3_server):
    with trial_of(tmp_path_factory.mktemp("s3"), s3_server) as trial:
        yield trial


@pytest.fixture(params=["local", "in_s3"])
def trial(request):
    return request.getfixturevalue(request.param)


def strike(trial, faults, turns):
    assert len(trial.paths) > 40
    struck = Counter()
    for turn, fault in zip(turns, itertools.cycle(faults)):
        trial.inject(fault, turn)
        struck[fault.__name__] += 1
    print(f"\n{len(trial.paths)} calls: {dict(struck)}")


def test_a_lake_recovers_from_an_error_or_a_kill_at_each_call(trial):
    faults = campaign.IN_S3 if trial.proxy else campaign.LOCAL
    strike(trial, faults, range(0, len(trial.paths), STRIDE))


def test_a_second_run_or_a_vacuum_between_two_calls_does_no_harm(trial):
    strike(trial, campaign.RIVALS, range(0, len(trial.paths), 5 * STRIDE))


@pytest.mark.parametrize("place", ["local", "in_s3"])
def test_the_warehouse_recovers_from_every_kind_of_fault(place, request, tmp_path):
    """Every table makes the same calls, so this strikes those of one, and those of the index."""
    s3 = request.getfixturevalue("s3_server") if place == "in_s3" else None
    with trial_of(tmp_path, s3, warehouse=True) as trial:
        own = re.compile(r"warehouse/(idle_gaps/|\.?tables\.json)")
        turns = [turn for turn, path in enumerate(trial.paths) if own.search(path)]
        assert len(turns) > 12
        faults = (*(campaign.IN_S3 if s3 else campaign.LOCAL), *campaign.RIVALS)
        strike(trial, faults, turns[::STRIDE])


@pytest.mark.parametrize("size", [1, 300, 1500, 4000, 20_000, 100_000])
def test_a_disk_that_fills_in_the_middle_of_a_file_spoils_nothing(local, size):
    local.fill_disk_at(size)


def test_the_check_notices_a_missing_row_and_a_lost_capture(local):
    before, after = local.night.before, local.night.after
    [grown] = before.keys() - {None}

    for spoiled in ({**after, grown: after[grown][1:]}, {}):
        with pytest.raises(AssertionError, match="half visible"):
            require_whole(spoiled, before, after)
