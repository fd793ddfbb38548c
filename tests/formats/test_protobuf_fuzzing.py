import pytest

from tests.fuzz.driver import fuzz
from tests.fuzz.fuzz_protobuf import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_a_mutated_file_loads_or_is_refused(target, tmp_path):
    outcomes = fuzz(TARGETS[target], range(200), keep=tmp_path)
    assert outcomes["failed"] == 0
    assert min(outcomes["loaded"], outcomes["refused"]) > 40
