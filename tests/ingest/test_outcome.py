import pickle
import subprocess
import sys

from tests.support.rocprofv3 import write_kernel_trace

# As on a worker of the `roclake` command: importing Dask makes pickle follow the causes of the
# exception classes that exist by then.
WORKER = """
import pickle, sys
from roclake import Lake, RoclakeError
import distributed
report = Lake(sys.argv[1]).ingest(sys.argv[2], workers=0)
sys.stdout.buffer.write(pickle.dumps(report.captures))
"""


def test_a_refusal_comes_back_from_a_worker_whatever_caused_it(roclake, inbox):
    cut = write_kernel_trace(inbox, ["gemm", "softmax"])
    cut.write_bytes(cut.read_bytes()[:-20])

    sent = subprocess.check_output([sys.executable, "-c", WORKER, roclake.lake, inbox])

    [outcome] = pickle.loads(sent)
    assert outcome.status == "quarantined"
    assert "line 3" in outcome.error.cause
