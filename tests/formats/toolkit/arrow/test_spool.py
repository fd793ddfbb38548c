import tempfile
from pathlib import Path

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from roclake.formats.reader import Source
from roclake.formats.toolkit.arrow.spool import ByProcess, Lookup, open_spool
from tests.support.reading import SETTINGS

SOURCE = Source("a", (), SETTINGS, Path(tempfile.gettempdir()))
keys = (
    st.none() | st.integers(0, 9) | st.integers(2**32, 2**32 + 3) | st.integers(-(2**63), 2**63 - 1)
)
batches_of_keys = st.lists(st.lists(keys, max_size=6), max_size=4)


@settings(max_examples=50, deadline=None)
@given(batches_of_keys, st.lists(keys, max_size=8))
def test_a_lookup_finds_the_first_row_stored_for_each_key(batches, wanted):
    first = {}
    with open_spool(SOURCE) as spool:
        lookup = Lookup(spool, "key", pa.schema([("batch", pa.int64())]))
        for number, batch in enumerate(batches):
            rows = {"key": pa.array(batch, pa.int64()), "batch": pa.repeat(number, len(batch))}
            lookup.add(pa.table(rows))
            first = {key: number for key in batch if key is not None} | first
        found = lookup.find(pa.array(wanted, pa.int64()))
    assert found["batch"].to_pylist() == [first.get(key) for key in wanted]


@settings(max_examples=50, deadline=None)
@given(batches_of_keys)
def test_sorting_by_process_loses_no_row_and_mixes_no_processes(batches):
    with open_spool(SOURCE) as spool:
        found = ByProcess(spool)
        for batch in batches:
            pids = pa.array(batch, pa.int64())
            found.add("rows", pa.table({"pid": pids}), pids)
        held = {
            process.owner: [
                pid for table in process.tables("rows") for pid in table["pid"].to_pylist()
            ]
            for process in found.processes()
        }
    assert sum(map(len, held.values())) == sum(map(len, batches))
    assert all(set(pids) <= {owner, None} for owner, pids in held.items())
