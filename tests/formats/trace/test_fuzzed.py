"""The first inputs of each fuzzer, so that the fuzzers themselves stay in working order."""

import pytest

from tests.fuzz.driver import fuzz
from tests.fuzz.fuzz_traces import targets


@pytest.mark.parametrize("name", ["manifest", "folder", "rgp"])
def test_a_mutated_file_loads_or_is_refused(name, tmp_path):
    assert set(fuzz(targets()[name], range(150), tmp_path)) == {"loaded", "refused"}
