import json
import subprocess

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from roclake.report.freshness import freshness
from roclake.report.metrics import write_metrics
from roclake.settings.report import ReportSettings
from tests.support.fleet import Fleet, night_of
from tests.support.needs import ROOT, program


@pytest.fixture(scope="module")
def metrics(tmp_path_factory):
    fleet = Fleet(noise=0)
    for night in range(20):
        gemm_ns = 500_000 if night >= 14 else 400_000
        fleet.add("serve", night, {"gemm": gemm_ns}, host="ab"[night % 2])
        for rank, host in enumerate("cdef" * (night < 17)):
            kernels = {"conv": 120_000 if host == "f" and night >= 8 else 100_000}
            fleet.add("train", night, kernels, host=host, rank=rank, world_size=4)
    fleet.add("new", 19, {"gemm": 1000}, host="g")
    catalog, now = fleet.publish().catalog, night_of(19, 4)
    path = tmp_path_factory.mktemp("metrics") / "textfiles" / "roclake.prom"
    write_metrics(catalog, path, freshness(catalog, ReportSettings(), now), now)
    return path.read_text()


def samples(text):
    return [s for family in text_string_to_metric_families(text) for s in family.samples]


def values(text, name, by="workload"):
    return {s.labels[by]: s.value for s in samples(text) if s.name == f"roclake_{name}"}


def test_the_figures_are_the_planted_ones(metrics):
    assert values(metrics, "captures") == {"serve": 20, "train": 68, "new": 1}
    assert values(metrics, "regression_ratio") == pytest.approx({"serve": 1.25, "train": 1.2})
    assert values(metrics, "regression_lost_gpu_seconds")["serve"] == pytest.approx(0.001)
    assert values(metrics, "run_gpu_seconds")["serve"] == pytest.approx(0.005)
    assert values(metrics, "last_capture_timestamp_seconds")["train"] == night_of(16).timestamp()
    assert [host for host, slow in values(metrics, "host_slow", "host").items() if slow] == ["f"]


def test_what_cannot_be_judged_has_no_sample(metrics):
    assert values(metrics, "workload_overdue") == {"serve": 0, "train": 1}
    assert values(metrics, "run_ratio").keys() == {"serve", "train"}
    assert values(metrics, "open_regressions").keys() == {"serve", "train"}
    assert "g" not in values(metrics, "host_slow", "host")


def test_promtool_accepts_the_file(metrics):
    command = [program("promtool"), "check", "metrics"]
    result = subprocess.run(command, input=metrics, text=True, capture_output=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_every_query_of_the_grafana_dashboard_finds_samples(metrics, tmp_path):
    board = json.loads((ROOT / "deploy" / "grafana-dashboard.json").read_text())
    queries = [
        target["expr"].replace("$workload", ".*").replace("$synthetic", "false")
        for panel in board["panels"]
        for target in panel["targets"]
    ]
    lines = (line.rpartition(" ") for line in metrics.splitlines() if not line.startswith("#"))
    found = [{"labels": "{}", "value": 1}]
    case = {
        "interval": "1m",
        "input_series": [{"series": series, "values": value} for series, _, value in lines],
        "promql_expr_test": [
            {"expr": f"count({query}) > bool 0", "eval_time": "0m", "exp_samples": found}
            for query in queries
        ],
    }
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"tests": [case]}))

    command = [program("promtool"), "test", "rules", tmp_path / "test.yml"]
    result = subprocess.run(command, text=True, capture_output=True)

    assert len(queries) > 10
    assert result.returncode == 0, result.stdout + result.stderr
