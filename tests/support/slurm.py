"""A real single-node Slurm, in namespaces whose only network is a loopback of their own.

srun listens on every interface, and job steps outlive their daemon. The namespaces contain both.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from tests.support.needs import program, require

_UNSHARE = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
_CONFIG = """
ClusterName=tests
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=1024
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MessageTimeout=100
JobCompType=jobcomp/filetxt
JobCompLoc={cwd}/finished-jobs
ReturnToService=2
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=65536
PartitionName=all Nodes=localhost Default=YES State=UP
"""
_START = """
set -euo pipefail
ip link set lo up
# Slurm resolves names only on a machine that has an address besides 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
hostname localhost
(
    cd "$(dirname "$SLURM_CONF")"
    mungekey --create --keyfile "$PWD/key"
    munged --force --key-file "$PWD/key" --socket "$PWD/munge.socket" --pid-file "$PWD/munge.pid" \\
        --log-file "$PWD/munge.log" --seed-file "$PWD/seed"
)
slurmctld
slurmd
for _ in {1..600}; do
    [[ $(sinfo --noheader --format %t) == idle ]] && break
    sleep 0.2
done
"""


def under_slurm(script, cwd, env):
    """Start Slurm, run a Bash script, and stop everything. Returns each job's name and end."""
    for name in ("unshare", "ip", "munged", "slurmctld", "slurmd", "sbatch"):
        program(name)
    isolated = subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0
    require(isolated, "the right to make namespaces, which root has")
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder:
        Path(folder, "slurm.conf").write_text(_CONFIG.format(folder=folder, cwd=cwd))
        outer = {name: value for name, value in os.environ.items() if not name.startswith("SLURM")}
        done = subprocess.run(
            [*_UNSHARE, "bash", "-c", _START + script],
            cwd=cwd,
            env=outer | env | {"SLURM_CONF": f"{folder}/slurm.conf"},
            capture_output=True,
            text=True,
        )
        logs = [*Path(folder).glob("slurm*.log"), *Path(cwd).rglob("*.log")]
        said = "\n".join(log.read_text()[-3000:] for log in logs)
        assert done.returncode == 0, f"{done.stdout}\n{done.stderr}\n{said}"
    return re.findall(r" Name=(\S+) JobState=(\S+)", Path(cwd, "finished-jobs").read_text())
