"""The binding to AMD's library and the process that holds it, against a stand-in written in C."""

import os
import signal
import time

import psutil
import pytest

from roclake.formats.trace import READERS
from roclake.settings import Settings
from roclake.support.errors import CaptureRefused
from tests.support.reading import read_folder
from tests.support.stand_in import stand_in, using
from tests.support.traces import AXPY, VALU, stand_in_trace, write_code, write_raw

LONG_TEXT = "v_mfma_f32_32x32x8_f16 " + "a[0:15], " * 9 + "v0"


def decode(folder, order="decode", argument=0, interface="0.2", **settings):
    write_raw(folder, stand_in_trace(order, argument))
    settings = Settings(decoder_lib=str(stand_in(interface)), **settings)
    [found] = read_folder(folder, READERS, settings)
    return found


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def hanging(inbox, tmp_path):
    """Writes a trace that hangs, and gives a function that waits for its decoding child."""
    pid_file = tmp_path / "pids"
    pid_file.touch()
    write_raw(inbox, stand_in_trace("hang", pid_file=pid_file))
    yield lambda: int(wait_for(lambda: pid_file.read_text().split())[0])
    for pid in filter(is_running, map(int, pid_file.read_text().split())):
        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("interface", ["0.1", "0.2"])
def test_both_interfaces_deliver_every_kind_of_record(inbox, interface):
    program = (*AXPY[:3], (LONG_TEXT, VALU, "/src/axpy.hip:4"), AXPY[4])
    write_code(inbox, program)
    write_raw(inbox, engine=2)

    found = decode(inbox, interface=interface)

    def first_engine(view, *names):
        rows = (row for row in found.rows(view) if not row.get("shader_engine", row.get("wave_id")))
        return [tuple(row[name] for name in names) for row in rows]

    assert found.column("waves", "shader_engine") == [0, 2]
    [(begin, *wave)] = first_engine("waves", "begin_cycle", "cu", "simd", "slot", "instructions")
    assert wave == [1, 2, 3, 5]
    assert first_engine("wave_instructions", "address", "stall_cycles", "category") == [
        (0x100 + 4 * line, len(text), "message" if line == 4 else "valu")
        for line, (text, _, _) in enumerate(program)
    ]
    assert first_engine("wave_states", "start_cycle", "state") == [
        (begin, "executing"),
        (begin + 12, "stalled"),
    ]
    assert first_engine("occupancy", "cycle", "is_start", "slot", "kernel_name") == [
        (begin, True, 3, "axpy"),
        (begin + 500, False, 3, "axpy"),
    ]
    assert first_engine("trace_counters", "counter_name", "cu", "value")[3] == (
        "counter_7",
        5,
        65535,
    )
    assert first_engine("shader_data", "cycle", "value", "flags") == [(72, 2**64 - 1, 1)]
    assert first_engine("trace_clocks", "realtime_ticks", "realtime_hz") == [(700, 1e8), (800, 1e8)]
    assert first_engine("other_simd_instructions", "cycle", "category") == [
        (80, "vmem"),
        (96, "lds"),
    ]
    assert found.column("instruction_listing", "instruction") == [text for text, _, _ in program]
    assert found.capture.facts.details["decoder_version"].startswith(f"{interface} sha256:")
    assert found.capture.warnings == []


@pytest.mark.parametrize(("code", "text"), [(1, "data was lost"), (3, "a wave is incomplete")])
def test_lost_data_and_incomplete_waves_become_warnings(inbox, code, text):
    assert decode(inbox, "info", code).capture.warnings[0].startswith(f"Shader engine 0: {text}")


@pytest.mark.parametrize(
    ("order", "argument", "settings", "cause"),
    [
        ("log", 2**20, {"traces": {"decoder_log_mib": 1}}, "log is over the 1 MiB limit"),
        ("tokens", 5, {"caps": {"max_records": 5}}, "6 tokens in one wave are over the 5 record"),
    ],
)
def test_a_limit_passes_and_one_more_is_refused(inbox, order, argument, settings, cause):
    assert decode(inbox, order, argument, **settings).rows("waves")
    with pytest.raises(CaptureRefused, match=cause):
        decode(inbox, order, argument + 1, **settings)


def test_the_child_is_held_to_its_memory_limit(inbox):
    assert decode(inbox, "allocate", 3000).rows("waves")
    with pytest.raises(CaptureRefused, match=r"bad_alloc.*traces\.decoder_memory_mib"):
        decode(inbox, "allocate", 3000, traces={"decoder_memory_mib": 3000})


@pytest.mark.parametrize(
    ("order", "cause"),
    [("status", "status 4 .invalid shader data"), ("exit", "crashed .exit status 0")],
)
def test_a_library_that_gives_up_is_never_taken_to_have_finished(inbox, order, cause):
    with pytest.raises(CaptureRefused, match=cause):
        decode(inbox, order, 4)


def test_the_fixed_limits_are_the_viewers():
    traces = Settings().traces
    assert (traces.decoder_seconds, traces.decoder_log_mib) == (300, 16)


@pytest.fixture
def client(dask_cluster):
    with dask_cluster(n_workers=1, threads_per_worker=2, processes=True, silence_logs=50) as client:
        yield client


def test_a_crash_hang_or_flood_quarantines_that_trace_and_spares_the_worker(
    roclake, inbox, client, tmp_path
):
    pid_file, config = tmp_path / "pids", tmp_path / "settings.toml"
    config.write_text("[traces]\ndecoder_seconds = 10\n")
    for order in ("crash", "abort", "hang", "flood", "decode"):
        write_raw(inbox / order, stand_in_trace(order, pid_file=pid_file))
    workers = client.run(os.getpid)

    options = ("--scheduler", client.scheduler.address, "--config", config)
    assert roclake("ingest", inbox, *options, env=using()).exit_code == 3

    causes = "SELECT parse_filename(parse_dirpath(source)) AS trace, cause FROM quarantine"
    assert {row["trace"]: row["cause"] for row in roclake.rows(causes)} == {
        "crash": "AMD's decoder crashed (segmentation fault; it wrote no log)",
        "abort": "AMD's decoder crashed (aborted; terminate called: bad token)",
        "hang": "decoding is over the 10 s limit",
        "flood": "the decoder's log is over the 16 MiB limit",
    }
    assert roclake.value("SELECT count(*) FROM occupancy") == 2
    assert client.run(os.getpid) == workers
    children = [int(pid) for pid in pid_file.read_text().split()]
    assert len(children) == 5
    assert not any(map(psutil.pid_exists, children))


def test_cancelling_a_run_on_a_cluster_that_lives_on_ends_its_child(
    roclake, inbox, client, hanging
):
    workers = client.run(os.getpid)
    with roclake.spawn(
        "ingest", inbox, "--scheduler", client.scheduler.address, env=using()
    ) as run:
        child = hanging()
        run.send_signal(signal.SIGINT)
        run.communicate()

    wait_for(lambda: not psutil.pid_exists(child))
    assert client.run(os.getpid) == workers
    assert roclake.rows("FROM quarantine") == []


def test_killing_the_worker_ends_its_child(inbox, client, hanging):
    settings = Settings(decoder_lib=str(stand_in()))
    [worker] = client.run(os.getpid).values()
    future = client.submit(read_folder, inbox, READERS, settings)
    child = hanging()

    os.kill(worker, signal.SIGKILL)

    wait_for(lambda: not is_running(child))
    future.cancel()


def test_interrupting_a_run_without_a_cluster_ends_its_child(roclake, inbox, hanging):
    with roclake.spawn("ingest", inbox, "--workers", 0, env=using()) as run:
        child = hanging()
        run.send_signal(signal.SIGINT)
        run.communicate()
    assert not is_running(child)
    assert run.returncode == 128 + signal.SIGINT


def test_a_child_that_the_system_kills_defers_its_trace(roclake, inbox, hanging):
    with roclake.spawn("ingest", inbox, "--workers", 0, "--json", env=using()) as run:
        os.kill(hanging(), signal.SIGKILL)
        assert '"status": "deferred"' in run.communicate()[0]
