"""The first inputs of each fuzzer, so that the fuzzers themselves stay in working order."""

import pytest

from tests.fuzz import fuzz_archive
from tests.fuzz.driver import fuzz


@pytest.mark.parametrize("name", ["viewer", "bag", "tar"])
def test_a_mutated_archive_loads_or_is_refused(name, tmp_path):
    target = getattr(fuzz_archive, f"{name}_target")()

    assert set(fuzz(target, range(150), tmp_path)) == {"loaded", "refused"}
