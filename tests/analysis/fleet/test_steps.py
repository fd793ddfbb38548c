"""Series and `check` compare like steps, whatever the step count or the requests."""

import json
import random

import pytest

from tests.support.torch_jobs import AUTOGRAD, Trace, label_night, vllm_step


def train(folder, night, steps, slowdown=1.0):
    """Set-up and warm-up use the kernels of a step at other sizes, and logging follows each."""
    noise, trace = random.Random(night), Trace()

    def about(length):
        return length * noise.gauss(1, 0.004)

    for _ in range(10):
        trace.kernel("elementwise", about(400))
    for step in range(steps):
        with trace.range(f"ProfilerStep#{step}"):
            trace.kernel("gemm", about(3000 if step == 0 else 1000 * slowdown))
            trace.kernel("elementwise", about(50), AUTOGRAD)
            trace.kernel("elementwise", about(50), AUTOGRAD)
            trace.collective(about(200))
        trace.kernel("log_loss", about(100))
    trace.write(label_night(folder, night) / "trace.json")
    return folder


def serve(folder, night, server, decode=1.0, attention=1.0, prompt=None, batches=None):
    """A GEMM's time follows the tokens, and attention's the keys."""
    draw, trace = random.Random(night), Trace()

    def about(length):
        return length * draw.gauss(1, 0.004)

    for batch in batches or [8, *draw.choices([4, 8, 16, 32], k=draw.randint(1, 3 + night))]:
        length = prompt or draw.randint(100, 300 * (1 + night))
        extend = f"step[EXTEND bs={batch} toks={batch * length}]"
        with trace.range(vllm_step([length] * batch) if server == "vllm" else extend):
            trace.kernel("gemm", about(100 + batch * length / 4))
            trace.kernel("flash_attn_fwd", about(10 + batch * length**2 / 5000))
        for keys in range(length, length + (3 if prompt else draw.randint(2, 6))):
            name = vllm_step([], [keys] * batch) if server == "vllm" else f"step[DECODE bs={batch}]"
            with trace.range(name):
                trace.kernel("gemm", about(100 + 10 * batch) * decode)
                trace.kernel("rms_norm", about(20 + batch) * decode)
                trace.kernel("paged_attention", about(5 + batch * keys / 100) * decode * attention)
    trace.write(label_night(folder, night) / "trace.json")
    return folder


def check(roclake, folder):
    result = roclake("check", folder, "--workload", "job", "--json")
    return result.exit_code, json.loads(result.stdout or "null"), result.output


def test_a_different_step_count_raises_nothing_and_a_slower_step_does(roclake, inbox, tmp_path):
    for night, steps in enumerate([4] * 8 + [12] * 4 + [3] * 4):
        train(inbox / str(night), night, steps)
    roclake.ingest(inbox)
    assert roclake.rows("SELECT summary FROM regressions") == []
    assert set(roclake.column("SELECT kind FROM series WHERE runs = 16")) == {
        "kernel",
        "class",
        "collective",
        "gpu_time",
        "step",
    }
    assert check(roclake, train(tmp_path / "longer", 20, 30))[0] == 0
    status, verdict, _ = check(roclake, train(tmp_path / "slower", 21, 3, slowdown=1.1))
    assert (status, verdict["judgements"][0]["verdict"]) == (3, "slower")


@pytest.mark.parametrize("server", ["vllm", "sglang"])
def test_other_requests_raise_nothing_and_a_slower_decode_is_confirmed(
    roclake, inbox, tmp_path, server
):
    for night in range(12):
        serve(inbox / str(night), night, server)
    roclake.ingest(inbox)
    assert roclake.rows("SELECT summary FROM regressions") == []
    assert check(roclake, serve(tmp_path / "other", 30, server))[0] == 0
    assert check(roclake, serve(tmp_path / "slower", 31, server, decode=1.1))[0] == 3
    status, _, output = check(roclake, serve(tmp_path / "unlike", 32, server, batches=[5]))
    assert status == 1
    assert "no batch of the new captures recurs" in output

    for night in range(12, 15):
        serve(inbox / str(night), night, server, decode=1.1)
    roclake.ingest(inbox)
    found = roclake.rows("FROM regressions WHERE state = 'confirmed'")
    assert {(row["name"], row["run"], row["shape"][:6]) for row in found} == {
        ("gemm", "night-12", "decode"),
        ("rms_norm", "night-12", "decode"),
    }
    assert [row["ratio"] for row in found] == pytest.approx([1.1, 1.1], abs=0.01)
    assert len({row["group_id"] for row in found}) == 1


def test_slower_attention_is_confirmed_where_the_keys_are_known(roclake, inbox):
    for night in range(11):
        slower = 1.1 if night >= 8 else 1
        serve(inbox / str(night), night, "vllm", attention=slower, prompt=2000, batches=[8])
    roclake.ingest(inbox)
    assert roclake.rows("SELECT name, state, run FROM regressions") == [
        {"name": "paged_attention", "state": "confirmed", "run": "night-8"}
    ]


def test_the_stages_of_a_run_add_up_and_keep_their_own_series(roclake, inbox):
    for rank in range(2):
        for stage, length in (("EXTEND", 1000), ("DECODE", 100)):
            trace = Trace(rank, 2)
            trace.kernel("gemm", length)
            trace.write(label_night(inbox, 0) / f"1772189312.5-TP-{rank}-{stage}.trace.json.gz")
    roclake.ingest(inbox)
    assert roclake.column("SELECT gpu_time_ns FROM runs") == [1_100_000]
    assert roclake.rows("SELECT stage, last_ns FROM series WHERE kind = 'kernel' ORDER BY 1") == [
        {"stage": "decode", "last_ns": 100_000},
        {"stage": "prefill", "last_ns": 1_000_000},
    ]


@pytest.mark.parametrize(
    ("batches", "others"),
    [([32], ""), ([8, 32], " and 1 more kind of step"), ([4, 8, 32], " and 2 more kinds of step")],
)
def test_a_summary_counts_the_other_kinds_of_step_that_slowed(roclake, inbox, batches, others):
    for night in range(11):
        slower = 1.1 if night >= 8 else 1
        serve(inbox / str(night), night, "sglang", decode=slower, prompt=20, batches=batches)
    roclake.ingest(inbox)
    [summary] = roclake.column("SELECT summary FROM regressions WHERE name = 'gemm'")
    assert summary.startswith(f"gemm at decode, 32 requests{others} is ")


def test_a_host_that_slows_several_servers_once_each_is_found(roclake, inbox):
    """Each of three servers visits the slow host on one night only, so none can tell alone."""
    for night in range(8):
        for server in range(3):
            for host in ("a", "b", "c" if night != 5 + server else "slow"):
                folder = inbox / f"{night}-{server}-{host}"
                factor = 1.3 if host == "slow" else 1
                serve(folder, night, "sglang", decode=factor, prompt=20, batches=[8])
                labels = label_night(folder, night, f"server-{server}") / "roclake.toml"
                labels.write_text(f'{labels.read_text()}\nhost = "{host}"')
    roclake.ingest(inbox)

    assert set(roclake.column("SELECT basis FROM series")) == {"batch"}
    assert roclake.rows("SELECT host, verdict, runs FROM host_scores WHERE gpu IS NULL") == [
        {"host": "a", "verdict": "normal", "runs": 24},
        {"host": "b", "verdict": "normal", "runs": 24},
        {"host": "c", "verdict": "normal", "runs": 21},
        {"host": "slow", "verdict": "slow", "runs": 3},
    ]
    assert roclake.rows(
        "SELECT r.workload, host, state FROM regressions r JOIN series USING (series_id) ORDER BY 1"
    ) == [{"workload": f"server-{n}", "host": "slow", "state": "confirmed"} for n in range(3)]
