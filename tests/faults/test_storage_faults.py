"""After any fault, no capture is half visible, and a rerun gives exactly the fault-free lake.

The kinds take turns at every other storage call of a night; with FAULTS=all, at every one.
"""

import itertools
import os
from collections import Counter

import pytest

from tests.faults import campaign
from tests.faults.night import Night, require_whole
from tests.faults.victim import victims
from tests.support.s3_proxy import proxy_to

pytestmark = pytest.mark.timeout(3600)

STRIDE = 1 if os.environ.get("FAULTS") == "all" else 2


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    night = Night(tmp_path_factory.mktemp("local"))
    with victims(night.local_source) as victim:
        yield campaign.Trial(night, victim)


@pytest.fixture(scope="module")
def in_s3(tmp_path_factory, s3_server):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in s3_server.env.items():
            patch.setenv(name, value)
        night = Night(tmp_path_factory.mktemp("s3"), s3_server)
        with victims(night.local_source) as victim, proxy_to(s3_server) as proxy:
            yield campaign.Trial(night, victim, proxy)


@pytest.fixture(params=["local", "in_s3"])
def trial(request):
    return request.getfixturevalue(request.param)


def strike(trial, faults, stride):
    assert trial.calls > 40
    struck = Counter()
    for turn, fault in zip(range(0, trial.calls, stride), itertools.cycle(faults)):
        trial.inject(fault, turn)
        struck[fault.__name__] += 1
    print(f"\n{trial.calls} calls: {dict(struck)}")


def test_a_lake_recovers_from_an_error_or_a_kill_at_each_call(trial):
    strike(trial, campaign.IN_S3 if trial.proxy else campaign.LOCAL, STRIDE)


def test_a_second_run_or_a_vacuum_between_two_calls_does_no_harm(trial):
    strike(trial, campaign.RIVALS, 5 * STRIDE)


@pytest.mark.parametrize("size", [1, 300, 1500, 4000, 20_000, 100_000])
def test_a_disk_that_fills_in_the_middle_of_a_file_spoils_nothing(local, size):
    local.fill_disk_at(size)


def test_the_check_notices_a_missing_row_and_a_lost_capture(local):
    before, after = local.night.before, local.night.after
    [grown] = before.keys() - {None}

    for spoiled in ({**after, grown: after[grown][1:]}, {}):
        with pytest.raises(AssertionError, match="half visible"):
            require_whole(spoiled, before, after)
