"""Nights of today's `nightly` bring a lake of the first release up to date."""

import gzip
import json

from roclake import Lake
from tests.support.torch_jobs import real_night, write_json

# qwen-h100 is missing, since the first release refused it.
TRACES = ("qwen-mi300", "resnet-train", "mi250-minitoy", "triton", "vllm-decode", "vllm-mixed")
TRACES += ("sglang-prefill",)
QUERIES = (
    "SELECT workload, gpu_time.* FROM gpu_time JOIN captures USING (capture_id) ORDER BY ALL",
    "SELECT workload, steps.* FROM steps JOIN captures USING (capture_id) ORDER BY ALL",
)
DECISIONS = "SELECT regression_id, name, state, open, triage, triage_note FROM regressions"


def write_nights(source, inbox, nights):
    """Attention takes twice as long from the seventh night."""
    trace = json.loads(gzip.decompress(source.read_bytes()))
    for event in trace["traceEvents"]:
        if event.get("cat") == "kernel" and event["name"] == "attn_fwd":
            event["dur"] *= 2
    write_json(slower := inbox.parent / "slower.json.gz", trace)
    for night in nights:
        real_night(slower if night >= 6 else source, inbox / str(night), night + 1)


def test_an_old_lake_catches_up_quietly_and_keeps_its_triage(
    roclake, inbox, tmp_path, shared, release, connected
):
    [qwen] = (shared / "workloads/qwen-mi300").iterdir()
    traces = [shared / "workloads" / name for name in TRACES]
    write_nights(qwen, inbox, range(10))
    release(roclake.lake, "ingest", inbox, *traces, "--workers", 0)
    [found] = json.loads(release(roclake.lake, "regressions", "--json").stdout)
    release(roclake.lake, "triage", found["regression_id"], "accept", "--note", "on purpose")
    accepted = {key: found[key] for key in ("regression_id", "name", "state")}
    accepted |= {"open": False, "triage": "accepted", "triage_note": "on purpose"}

    left = []
    for night, workers, minutes in ((10, 0, 1e-9), (11, 2, 30)):
        write_nights(qwen, inbox, [night])
        flags = ("--settle", 0, "--workers", workers, "--json")
        env = {"ROCLAKE_REDERIVE_MINUTES": str(minutes)}
        assert json.loads(roclake("nightly", inbox, *flags, env=env).stdout)["ingested"] == 1
        assert roclake.rows(DECISIONS) == [accepted]
        left.append(json.loads(roclake("status", "--json").stdout)["rederivation"]["pending"])

    assert left[0] > left[1] == 0
    today = Lake(tmp_path / "today")
    today.ingest(inbox, *traces, workers=0)
    for query in QUERIES:
        assert Lake(roclake.lake).sql(query).to_pylist() == today.sql(query).to_pylist()
