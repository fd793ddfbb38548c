"""A real trace across a library upgrade, in a lake that the first release filled."""

import gzip
import json

import pytest

from roclake.api.report import notify
from roclake.settings import Settings
from tests.report.test_upgraded_alerts import NOTIFY
from tests.support.fleet import night_of
from tests.support.torch_jobs import label_night, write_json

KEPT = ("cpu_op", "cuda_runtime", "kernel", "user_annotation")
SLOWER_KERNELS = ("attn_fwd", "silu_kernel")


def write_nights(source, inbox, nights):
    """Two kernels take twice as long from night 5. From night 6 the GEMM kernels have other names,
    `addmm` is 40% slower, and `mm` is faster by the same total."""
    trace = json.loads(gzip.decompress(source.read_bytes()))
    events = [event for event in trace["traceEvents"] if event.get("cat") in KEPT]
    operators = {e["args"]["External id"]: e["name"] for e in events if e["cat"] == "cpu_op"}

    def launcher(event):
        return event["cat"] == "kernel" and operators.get(event["args"].get("External id"))

    addmm, mm = (
        sum(event["dur"] for event in events if launcher(event) == name)
        for name in ("aten::addmm", "aten::mm")
    )
    factors = {"aten::addmm": 1.4, "aten::mm": 1 - 0.4 * addmm / mm}
    for night in nights:
        copies = [event | {"ts": event["ts"] + 10**6 * night} for event in events]
        for event in filter(launcher, copies):
            if night >= 5 and any(name in event["name"] for name in SLOWER_KERNELS):
                event["dur"] *= 2
            if night >= 6 and launcher(event) in factors:
                event["name"] += "_v2"
                event["dur"] *= factors[launcher(event)]
        folder = label_night(inbox / str(night), night)
        write_json(folder / "trace.json", trace | {"traceEvents": copies})


def test_operators_take_over_from_kernels_and_announce_no_old_history(
    roclake, release, inbox, chat, shared
):
    [qwen] = (shared / "workloads/qwen-mi300").iterdir()
    write_nights(qwen, inbox, range(9))
    release(roclake.lake, "ingest", inbox, "--workers", 0)
    old = json.loads(release(roclake.lake, "regressions", "--json").stdout)
    assert [row["kind"] for row in old] == ["kernel", "kernel"]
    attention, silu = (row["regression_id"] for row in old)
    release(roclake.lake, "triage", silu, "accept")
    release.python(NOTIFY, roclake.lake, chat.url())
    assert "attn_fwd" in "\n".join(chat.take())

    assert roclake("reingest", "--outdated", "--workers", 0).exit_code == 0
    found = {row["name"]: row for row in roclake.rows("FROM regressions WHERE ratio > 1")}
    addmm = found.pop("aten::addmm")
    assert {name: (row["regression_id"], row["triage"]) for name, row in found.items()} == {
        "aten::_flash_attention_forward": (attention, None),
        "aten::silu": (silu, "accepted"),
    }
    assert (addmm["state"], addmm["run"]) == ("confirmed", "night-6")
    assert (addmm["shape"], addmm["ratio"]) == (
        "8944x1024, 1024x1024 bf16",
        pytest.approx(1.4, 0.01),
    )
    assert [f"{name}_v2" for name in addmm["kernels_before"]] == addmm["kernels_after"]
    settings = Settings(lake=str(roclake.lake), report={"webhook_url": chat.url()})
    notify(settings, now=night_of(9, 4))
    assert chat.take() == []
