"""A night on a real Slurm: a job captures, and another ingests on workers that are jobs too."""

import json
import sys

import pytest

from tests.support.needs import ROOT
from tests.support.rocprofv3_stand_in import install
from tests.support.slurm import under_slurm

SETTINGS = """
scheduler = "slurm"
[cluster.slurm]
host = "127.0.0.1"
cores = 1
memory_gib = 4
max_jobs = 2
log_dir = "workers"
"""
NIGHT = """
srun --ntasks 2 "$DEPLOY/roclake-capture" --out inbox --workload llama -- true
"$ROCLAKE" doctor --config settings.toml --json inbox > doctor.json || true
sbatch --wait "$DEPLOY/slurm/nightly.sbatch" settings.toml --settle 0 inbox "$REAL"
for _ in {1..600}; do
    [[ $(squeue --noheader) ]] || break
    sleep 0.2
done
squeue --noheader > queue
"""


@pytest.fixture
def slurm():
    return under_slurm


@pytest.mark.timeout(1800)
def test_a_night_on_slurm(slurm, prefect_home, roclake, inbox, shared, tmp_path):
    (tmp_path / "settings.toml").write_text(SETTINGS)
    command = tmp_path / "roclake"
    command.write_text(f"#!/bin/sh\nexec '{sys.executable}' -m roclake \"$@\"")
    command.chmod(0o755)
    (inbox / "12_results.db").write_bytes(
        (shared / "captures/rocpd/gemm-1121/results.db").read_bytes()[:9999]
    )
    env = {
        "DEPLOY": ROOT / "deploy",
        "REAL": shared / "captures/rocpd",
        "ROCLAKE": command,
        "ROCLAKE_LAKE": roclake.lake,
        "ROCPROFV3": install(tmp_path),
        "PYTHONPATH": ROOT,
        "HOME": tmp_path,
        "PREFECT_HOME": prefect_home(),
    }

    jobs = slurm(NIGHT, tmp_path, env)

    findings = json.loads((tmp_path / "doctor.json").read_text())
    assert [found["verdict"] for found in findings if found["check"] == "scheduler"] == ["ok"]
    assert ("roclake-nightly", "COMPLETED") in jobs  # although a capture was refused
    assert [end for name, end in jobs if name == "roclake-worker"] == ["CANCELLED"] * 2
    assert (tmp_path / "queue").read_text() == ""
    [log] = tmp_path.glob("roclake-nightly-*.log")
    assert "9 ingested, 0 duplicate, 1 quarantined, 0 deferred" in log.read_text()
    assert roclake.value("SELECT count(*) FROM dispatches") == 7 * 301 + 2 * 2
    assert roclake.rows("SELECT run, world_size, complete FROM runs WHERE workload = 'llama'") == [
        {"run": "slurm-1.0", "world_size": 2, "complete": True}
    ]
