"""deploy/roclake-capture, around a stand-in for rocprofv3."""

import json
import os
import socket
import subprocess
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from roclake.ingest.discover.label_files import parse_label_file
from tests.support.needs import ROOT
from tests.support.rocprofv3_stand_in import install

LLAMA = ("--workload", "llama")


@pytest.fixture
def capture(inbox, tmp_path):
    profiler = install(tmp_path)

    def run(*args, command=("true",), out=inbox, **env):
        return subprocess.run(
            [ROOT / "deploy/roclake-capture", "--out", out, *args, "--", *command],
            env={"PATH": os.environ["PATH"], "ROCPROFV3": profiler} | env,
            capture_output=True,
            text=True,
        )

    return run


def labels_in(folder):
    [file] = folder.rglob("roclake.toml")
    return parse_label_file(str(file), file.read_bytes())


def test_the_ranks_of_a_job_are_one_run_and_a_missing_one_shows(capture, inbox, roclake):
    job = {"SLURM_JOB_ID": "81", "SLURM_STEP_ID": "2", "SLURM_STEP_NUM_TASKS": "3"}
    started = datetime.now(UTC).replace(microsecond=0)
    for rank in "02":
        capture(*LLAMA, "--label", "commit=abc123", SLURM_PROCID=rank, **job)

    assert roclake.ingest(inbox)["ingested"] == 2
    assert roclake.rows("SELECT workload, run, hosts, world_size, missing_ranks FROM runs") == [
        {
            "workload": "llama",
            "run": "slurm-81.2",
            "hosts": [socket.gethostname()],
            "world_size": 3,
            "missing_ranks": [1],
        }
    ]
    assert roclake.column("SELECT DISTINCT labels['commit'] FROM captures") == ["abc123"]
    captured_at = datetime.fromisoformat(roclake.value("SELECT min(captured_at) FROM captures"))
    assert started <= captured_at <= datetime.now(UTC)


def test_a_repeat_with_the_same_name_and_process_id_overwrites_nothing(capture, inbox, roclake):
    for _ in range(2):
        capture(*LLAMA, "--run=same")

    assert roclake.ingest(inbox)["ingested"] == 2


def test_the_command_keeps_its_arguments_and_its_exit_status(capture):
    script = 'printf "[%s]" "$@"; exit 7'

    result = capture(*LLAMA, command=("sh", "-c", script, "sh", "a b", "", "--out", "--"))

    assert result.returncode == 7
    assert result.stdout.endswith("[a b][][--out][--]")


def test_a_window_and_other_options_reach_the_profiler(capture, inbox):
    result = capture(*LLAMA, "--window", "120:30", "--pmc", "SQ_WAVES")

    assert json.loads(result.stdout) == ["--pmc", "SQ_WAVES", "--collection-period", "120:30:1"]
    assert labels_in(inbox)["window"] == "120:30"


SRUN = {"SLURM_JOB_ID": "9", "SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2"}
TORCHRUN = {"RANK": "11", "WORLD_SIZE": "16"}


@pytest.mark.parametrize(
    ("env", "command", "expected"),
    [
        (SRUN | TORCHRUN, ["python"], ("slurm-9", "11", "16")),
        (SRUN, ["/venv/bin/torchrun", "train.py"], ("slurm-9", None, None)),
        (SRUN, ["python", "-m", "torch.distributed.run"], ("slurm-9", None, None)),
        (SRUN | {"SLURM_RESTART_COUNT": "2"}, ["app"], ("slurm-9-restart2", "1", "2")),
        (SRUN | {"TORCHELASTIC_RESTART_COUNT": "1"}, ["app"], ("slurm-9-attempt1", "1", "2")),
        (
            {"PBS_JOBID": "5.head", "PMI_RANK": "3", "PMI_SIZE": "4"},
            ["app"],
            ("pbs-5.head", "3", "4"),
        ),
    ],
)
def test_run_and_rank_come_from_the_launcher(capture, inbox, env, command, expected):
    capture(*LLAMA, command=command, ROCPROFV3="true", **env)

    assert tuple(map(labels_in(inbox).get, ("run", "rank", "world_size"))) == expected


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(
    st.text(st.sampled_from("./%\"\\'$`*é語 =#[a-"), min_size=1, max_size=12)
    .map(str.strip)
    .filter(lambda name: name and not name.startswith("--"))
    | st.sampled_from(["..", "../..", "x" * 400])
)
def test_any_name_comes_back_exactly_and_stays_inside_the_folder(capture, tmp_path_factory, name):
    out = tmp_path_factory.mktemp("out")

    capture("--workload", name, "--run", name, out=out, ROCPROFV3="true")

    assert (labels_in(out)["workload"], labels_in(out)["run"]) == (name, name)
    [file] = out.glob("*/*/*/rank0.*/roclake.toml")
    assert "%" not in str(file)


@pytest.mark.parametrize(
    ("args", "env", "said"),
    [
        ([], {}, "--workload"),
        ([*LLAMA, "--run"], {}, "--run needs a value"),
        ([*LLAMA, "--window", "2min"], {}, "120:30"),
        ([*LLAMA, "--window", "5:0"], {}, "120:30"),
        ([*LLAMA, "--label", "owner"], {}, "KEY=VALUE"),
        ([*LLAMA, "--label", "note=a\nb"], {}, "control character"),
        ([*LLAMA, "-o", "out"], {}, "overwrite"),
        (LLAMA, TORCHRUN, "Give --run"),
        (LLAMA, {"ROCPROFV3": "no-such-profiler"}, "Load ROCm"),
    ],
)
def test_a_mistake_stops_it_before_anything_is_written(capture, inbox, args, env, said):
    result = capture(*args, **env)

    assert (result.returncode, list(inbox.iterdir())) == (2, [])
    assert said in result.stderr
