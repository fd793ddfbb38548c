import json

import pytest

from roclake.formats.listing import Entry
from roclake.formats.reader import Group
from roclake.ingest.discover.jobs import Job
from roclake.ingest.load.default_labels import labels_for, program_of
from roclake.schema.facts import Facts
from tests.support import traces
from tests.support.att_tokens import launched
from tests.support.rocprofv3 import write_kernel_trace


@pytest.mark.parametrize(
    ("command", "workload"),
    [
        ("./bin/gemm 4096", "gemm"),
        ("python3 -m train", "train"),
        ("/usr/bin/python3.11 -u -W ignore scripts/train.py --lr 3", "train"),
        ("env A=1 numactl -N 0 torchrun --nproc_per_node 8 --rdzv_backend c10d fit.py", "fit"),
        (
            "python -m torch.distributed.run --master_addr head sft.py --model=org/llm-8b",
            "sft:llm-8b",
        ),
        ("mpirun -np 4 --bind-to core ./lmp -in x", "lmp"),
        ("accelerate launch run.py --model_name_or_path /models/qwen/", "run:qwen"),
        ("python -c 'import x'", None),
        ("", None),
    ],
)
def test_the_workload_is_the_program_behind_its_launchers(command, workload):
    assert program_of(command) == workload


def defaults(location, **facts):
    job = Job((("rocpd", Group(location, location, (Entry(location, 1, 10**18),))),))
    labels = labels_for(Facts(**facts), job, {})
    return labels.values(), labels.origins()


def test_the_run_is_the_schedulers_job_step_and_restart():
    job = {"SLURM_JOB_ID": "81", "SLURM_STEP_ID": "2", "SLURM_RESTART_COUNT": "1"}
    assert defaults("/d/x.db", environment=job)[0]["run"] == "slurm-81.2-restart1"


def test_ranks_and_passes_share_a_run_and_other_jobs_do_not():
    one_job = ["/j1/out/pmc_1/n1/1.db", "/j1/out/pmc_12/n1/2.db", "/j1/out/rank3/3.db"]
    runs = [defaults(path, host="n1.cluster")[0]["run"] for path in [*one_job, "/j2/out/n1/1.db"]]
    assert len(set(runs[:3])) == 1
    assert runs[0].startswith("out@2001-09-09")
    assert runs[3] != runs[0]


@pytest.mark.parametrize("packed", ["train.zip", "train.tar.gz", "train.TGZ", "train/rank0.tar"])
def test_a_zip_or_tar_is_named_as_its_folder(packed):
    labels, _ = defaults(f"/d/{packed}/x.db")
    assert (labels["workload"], labels["run"].partition("@")[0]) == ("train", "train")


def test_a_raw_trace_in_the_default_layout_has_its_host(roclake, inbox):
    for job, steps in (("gemm", 3), ("attn", 5)):
        trace = launched().wave(4, ["valu"] * steps)
        folder = inbox / job / "node-a"
        folder.mkdir(parents=True)
        (folder / "382_7_shader_engine_0_1.att").write_bytes(bytes(trace))
    roclake.ingest(inbox)
    assert roclake.rows("SELECT workload, host FROM captures ORDER BY ALL") == [
        {"workload": "attn", "host": "node-a"},
        {"workload": "gemm", "host": "node-a"},
    ]


@pytest.mark.parametrize(("raw_folder", "host"), [("gemm/node-a", "node-a"), ("gemm", None)])
def test_a_decoded_trace_has_the_host_of_its_raw_files(roclake, inbox, raw_folder, host):
    traces.write_folder(inbox / "gemm")
    traces.write_raw(inbox / raw_folder)
    roclake.ingest(inbox)
    assert roclake.rows("SELECT workload, host FROM captures") == [
        {"workload": "gemm", "host": host}
    ]


def test_the_date_comes_from_the_best_evidence():
    facts = {
        "wall_clock": "2025-01-05T00:00:00Z",
        "environment": {"SLURM_JOB_START_TIME": "1735948800"},
        "output_path": "/out/20250102",
    }
    found = []
    for path, withheld in (
        ("/2025-01-03/x.db", None),
        ("/2025-01-03/x.db", "wall_clock"),
        ("/2025-01-03/x.db", "environment"),
        ("/x.db", None),
        ("/x.db", "output_path"),
    ):
        facts.pop(withheld, None)
        found.append(defaults(path, **facts)[0]["captured_at"][:10])
    assert found == ["2025-01-05", "2025-01-04", "2025-01-03", "2025-01-02", "2001-09-09"]


def test_a_flag_beats_the_nearest_file_which_beats_the_template(roclake, inbox):
    write_kernel_trace(inbox / "llm" / "2025-03-14" / "job7")
    (inbox / "roclake.toml").write_text('owner = "far"\ncommit = "file"\nsynthetic = true')
    (inbox / "llm" / "roclake.toml").write_text('[labels]\nowner = "near"\nrun = 7', "utf-16")
    template = {"ROCLAKE_PATH_TEMPLATE": "{workload}/{date}/{run}"}

    roclake.ingest(inbox, "--label", "commit=flag", env=template)

    [row] = roclake.rows("FROM captures")
    assert (row["workload"], row["run"], row["synthetic"]) == ("llm", "7", True)
    assert row["captured_at"].startswith("2025-03-14")
    assert (row["labels"]["owner"], row["labels"]["commit"]) == ("near", "flag")
    origins = [row["label_origins"][key] for key in ("workload", "run", "commit")]
    assert origins == ["path template", "roclake.toml", "--label"]
    assert row["warnings"] == []


@pytest.mark.parametrize("workload", ["007", "a/b", "../..", "it's [x]*", "é" * 300, "NULL"])
def test_a_workload_stays_the_text_it_was(roclake, inbox, tmp_path, workload):
    roclake.lake = tmp_path / "agent=x" / "l[a]ke's"
    write_kernel_trace(inbox)
    roclake.ingest(inbox, "--label", f"workload={workload}")
    query = "SELECT DISTINCT workload, agent FROM dispatches JOIN captures USING (capture_id)"
    assert roclake.rows(query) == [{"workload": workload, "agent": 1}]


def test_relabelling_writes_a_revision_and_no_data(roclake, inbox):
    write_kernel_trace(inbox / "a")
    write_kernel_trace(inbox / "b")
    roclake.ingest(inbox, "--label", "commit=wrong")
    files = set(roclake.lake.rglob("*.parquet"))

    result = roclake(
        *("relabel", "--where", "workload = 'a'", "--set", "workload=llm"),
        *("--set", "commit=", "--set", "captured_at=14 Mar 2025"),
    )
    roclake.ingest(inbox, "--label", "commit=tonight")

    assert "1 of 1" in result.stdout
    query = "SELECT workload, revision, labels['commit'], len(warnings) FROM captures ORDER BY 1"
    assert [tuple(row.values()) for row in roclake.rows(query)] == [
        ("b", 1, "wrong", 1),
        ("llm", 2, None, 0),
    ]
    assert set(roclake.lake.rglob("*.parquet")) == files


def test_an_edited_label_file_relabels_and_a_deleted_one_changes_nothing(roclake, inbox):
    write_kernel_trace(inbox / "job")
    labels, seen = inbox / "roclake.toml", []
    for text in ('workload = "typo"', 'workload = "llm"', 'workload = "llm" # same', None):
        labels.write_text(text) if text else labels.unlink()
        report = roclake.ingest(inbox)
        seen.append((report["relabelled"], roclake.value("SELECT workload FROM captures")))
    assert seen == [(0, "typo"), (1, "llm"), (0, "llm"), (0, "llm")]


def test_a_broken_label_file_holds_back_only_its_own_captures(roclake, inbox):
    write_kernel_trace(inbox / "a")
    write_kernel_trace(inbox / "b")
    (inbox / "a" / "roclake.toml").write_text('captured_at = "01/02/2025"')

    report = roclake.ingest(inbox)

    assert (report["ingested"], report["quarantined"]) == (1, 1)
    assert "a/roclake.toml: '01/02/2025' could have" in report["captures"][0]["reason"]
    (inbox / "a" / "roclake.toml").write_text("captured_at = 2025-02-01")
    assert roclake.ingest(inbox)["ingested"] == 1
    assert roclake.rows("FROM quarantine") == []


@pytest.mark.parametrize("where", ["nonsense = 1", "true); DROP TABLE captures; --"])
def test_a_bad_condition_is_a_usage_error(roclake, inbox, where):
    roclake.ingest(inbox)
    assert roclake("relabel", "--where", where, "--set", "a=b").exit_code == 2


def test_validate_previews_labels_and_writes_nothing(roclake, inbox):
    write_kernel_trace(inbox / "llm")
    before = set(inbox.parent.rglob("*"))

    result = roclake("validate", inbox, "--json")

    [capture] = json.loads(result.stdout)["captures"]
    assert (capture["status"], capture["labels"]["workload"]) == ("valid", "llm")
    assert set(inbox.parent.rglob("*")) == before
    assert roclake.ingest(inbox)["captures"][0]["capture_id"] == capture["capture_id"]


def test_the_seven_gemm_captures_are_seven_dated_runs(roclake, shared):
    roclake.ingest(shared / "captures" / "rocpd")
    query = (
        "SELECT count(DISTINCT run), min(captured_at)::DATE, max(captured_at)::DATE FROM captures"
    )
    assert list(roclake.rows(query)[0].values()) == [7, "2025-11-21", "2025-12-30"]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ('lake = "elsewhere"\nworkers = 0\n[labels]\nteam = "a"', {"team": "a"}),
        ("[caps]\nmax_records = 5", {}),
        ("workers = 8", {"workers": "8"}),
    ],
)
def test_a_settings_file_named_like_a_label_file_gives_only_its_labels(
    roclake, inbox, text, labels
):
    write_kernel_trace(inbox / "job")
    (inbox.parent / "roclake.toml").write_text(text)

    assert roclake.ingest(inbox)["ingested"] == 1

    [found] = roclake.column("SELECT labels FROM captures")
    assert {k: v for k, v in found.items() if k not in ("workload", "run", "captured_at")} == labels
