"""ATT manifests: every rule and cap, the order of the checks, and the command that writes one."""

import json
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake.api.ingest import validate
from roclake.formats.trace.raw import manifest
from roclake.settings import Settings
from roclake.settings.caps import Caps
from roclake.support.errors import CaptureRefused
from tests.support.containers import as_tar
from tests.support.stand_in import using
from tests.support.traces import stand_in_trace, write_code, write_json, write_raw

SOUND = "passed every check"


def trace(path="a", engine=0):
    return {"path": path, "shaderEngine": engine}


def code(number="7", path="elf"):
    return {"path": path, "id": number}


def listed(**changes):
    return {"version": 1, "run": 4, "traces": [trace()], "codeObjects": []} | changes


def verdict_on(folder, content, **settings):
    """No decoder is offered, so a sound manifest stops just after its checks."""
    path = folder / "x.rocprof-att"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    settings = Settings(workers=0, decoder="amd", decoder_lib=str(folder / "none"), **settings)
    [outcome] = validate([path], settings).captures
    return SOUND if "none is not found" in outcome.reason else outcome.reason


@pytest.fixture
def verdict(inbox):
    for name in ("a", "b", "elf", "../outside"):
        (inbox / name).write_bytes(stand_in_trace())
    (inbox / "empty").touch()
    (inbox / "folder").mkdir()
    (inbox / "link").symlink_to("a")
    (inbox / "escape").symlink_to("../outside")
    return partial(verdict_on, inbox)


def padded(path, size):
    return "./" * ((size - len(path)) // 2) + path


@pytest.mark.parametrize(
    "content",
    [
        listed(run=0),
        listed(run=2**32 - 1),
        listed(traces=[trace("a", 255), trace("b", 0)]),
        listed(traces=[trace(padded(".//a", 8192))]),
        listed(traces=[trace("folder/../link")]),
        listed(codeObjects=[code("0"), code("0" * 5000 + str(2**64 - 1))]),
        listed(codeObjects=[code("1", "a")]),
        json.dumps(listed()).encode().ljust(2**20),
        json.dumps(listed(), indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(listed()).encode("utf-16"),
    ],
    ids=lambda _: "",
)
def test_what_is_at_a_limit_or_merely_odd_passes(verdict, content):
    assert verdict(content) == SOUND


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(listed()).encode().ljust(2**20 + 1), "1048577 bytes are over the 1 MiB"),
        (b"", "not valid JSON"),
        (b'{"version": 1, "version": 1}', "repeats a key"),
        (b"[" * 100_000, "not valid JSON"),
        ([], "'the manifest' should be a JSON object"),
        *(
            ({k: v for k, v in listed().items() if k != key}, f"'{key}' is missing")
            for key in listed()
        ),
        (listed(traces=[{"path": "a"}]), "'traces[0].shaderEngine' is missing"),
        (listed(traces=[{"shaderEngine": 0}]), "'traces[0].path' is missing"),
        (listed(codeObjects=[{"path": "a"}]), "'codeObjects[0].id' is missing"),
        (listed(codeObjects=[{"id": "1"}]), "'codeObjects[0].path' is missing"),
        (listed(note=""), "'note' is an unknown key"),
        (listed(traces=[trace() | {"cu": 1}]), "'traces[0].cu' is an unknown key"),
        (listed(codeObjects=[code() | {"size": 1}]), "'codeObjects[0].size' is an unknown key"),
        (listed(codeObjects=None), "'codeObjects' should be a valid list"),
        *((listed(run=value), "'run' should be") for value in (-1, 2**32, 1.0, "1", True)),
        (listed(codeObjects=[code(7)]), "'codeObjects[0].id' should be a valid string"),
        (listed(version=2), "its version is 2, not 1"),
        (listed(version=0), "its version is 0, not 1"),
        (listed(traces=[]), "it lists 0 traces and needs 1–256 traces"),
        (listed(traces=[trace(engine=256)]), "shader engine 256 is over 255"),
        (listed(traces=[trace("a"), trace("b")]), "shader engine 0 is listed twice"),
        (listed(traces=[trace("a"), trace("./a", 1)]), "'./a' is the file of an earlier trace"),
        (listed(traces=[trace("a"), trace("link", 1)]), "'link' is the file of an earlier trace"),
        (listed(traces=[trace(padded("a", 8193))]), "1 to 8192 bytes"),
        (listed(traces=[trace("é" * 4097)]), "1 to 8192 bytes"),
        (listed(traces=[trace("")]), "1 to 8192 bytes"),
        (listed(traces=[trace("a\0")]), "1 to 8192 bytes"),
        (listed(traces=[trace("absent")]), "'absent' is missing"),
        (listed(traces=[trace("folder")]), "is not a regular file"),
        (listed(traces=[trace("empty")]), "'empty' is empty"),
        (listed(traces=[trace("../outside")]), "leads outside the source folder"),
        (listed(traces=[trace("escape")]), "leads outside the source folder"),
        (listed(traces=[trace("x.rocprof-att")]), "header of a thread trace"),
        (listed(codeObjects=[code(path="absent")]), "'absent' is missing"),
        (listed(codeObjects=[code(path="empty")]), "'empty' is empty"),
        (listed(codeObjects=[code(path="../outside")]), "leads outside the source folder"),
        (listed(codeObjects=[code("7"), code("007")]), "code object id 7 is listed twice"),
        *(
            (listed(codeObjects=[code(number)]), "is not decimal digits below 2^64")
            for number in ("", "+7", "-7", " 7", "7\n", "0x7", "1_0", "\u0667", str(2**64))
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_rule_is_named(verdict, content, cause):
    assert cause in verdict(content)


def test_faults_are_reported_in_the_viewers_order(verdict):
    traces, objects = [trace("absent", 256), trace("a", 1)], [code("x", "gone")]
    content = listed(version=2, traces=traces, codeObjects=objects, note="")
    assert "1 MiB" in verdict(json.dumps(content).encode().ljust(2**20 + 1))
    for cause, mend in (
        ("unknown key", lambda: content.pop("note")),
        ("version is 2", lambda: content.update(version=1, codeObjects=objects * 257)),
        ("257 code objects", lambda: content.update(codeObjects=objects)),
        ("engine 256", lambda: traces[0].update(shaderEngine=0)),
        ("'absent'", lambda: traces[0].update(path="link")),
        ("earlier trace", lambda: traces[0].update(path="b")),
        ("id 'x'", lambda: objects[0].update(id="1")),
        ("'gone'", lambda: objects[0].update(path="elf")),
    ):
        assert cause in verdict(content)
        mend()
    assert verdict(content) == SOUND


def test_the_default_caps_take_256_of_each_and_refuse_257(verdict, inbox):
    for engine in range(257):
        (inbox / str(engine)).write_bytes(stand_in_trace())
    traces = [trace(str(engine), engine) for engine in range(257)]
    objects = [code(str(number)) for number in range(257)]

    assert verdict(listed(traces=traces[:256], codeObjects=objects[:256])) == SOUND
    assert "257 traces and needs 1–256 traces" in verdict(listed(traces=traces))
    assert "257 code objects are over the limit of 256" in verdict(listed(codeObjects=objects))
    assert verdict(listed(codeObjects=objects), caps={"max_att_code_objects": 257}) == SOUND
    assert "engine 256 is over 255" in verdict(listed(traces=traces), caps={"max_att_traces": 257})


@pytest.mark.parametrize("variable", ["ROCPROF_MAX_ATT_TRACES", "ROCPROF_MAX_ATT_CODE_OBJECTS"])
def test_a_manifest_past_a_variables_cap_loads_once_it_is_raised(roclake, inbox, variable):
    paths = [write_raw(inbox, engine=engine).name for engine in range(2)]
    write_code(inbox)
    traces = [trace(path, engine) for engine, path in enumerate(paths)]
    content = listed(traces=traces, codeObjects=[code(n, "code.json") for n in "12"])
    write_json(inbox / "X.ROCPROF-ATT", content)

    [refused] = roclake.ingest(inbox, env=using() | {variable: "1"})["captures"]
    [loaded] = roclake.ingest(inbox, env=using() | {variable: "2"})["captures"]

    assert (refused["status"], loaded["status"]) == ("quarantined", "ingested")
    assert variable in refused["reason"]
    assert roclake.value("SELECT sum(hitcount) FROM instruction_stats") == 10


def test_files_that_only_a_manifest_names_arrive_from_a_tar(roclake, inbox, tmp_path):
    content = listed(traces=[trace("blob")], codeObjects=[code("1", "listing")])
    write_code(tmp_path)
    members = {
        "blob": write_raw(tmp_path).read_bytes(),
        "listing": (tmp_path / "code.json").read_bytes(),
        "x.rocprof-att": json.dumps(content).encode(),
    }
    (inbox / "job.tar").write_bytes(as_tar(members))

    assert roclake.ingest(inbox, env=using())["ingested"] == 1
    assert roclake.value("SELECT count(*) FROM waves") > 0


def test_absolute_paths_may_lead_into_extra_roots(verdict, inbox):
    content = listed(traces=[trace(str(inbox.parent / "outside"))])
    assert "extra_roots" in verdict(content)
    assert verdict(content, extra_roots=[str(inbox.parent)]) == SOUND


@given(
    st.lists(st.integers(0, 257), max_size=4),
    st.lists(st.text("0129+", max_size=3), max_size=4),
    st.integers(1, 3),
)
def test_a_manifest_passes_exactly_when_it_keeps_every_rule(engines, ids, cap):
    content = listed(
        traces=[trace(f"t{n}", engine) for n, engine in enumerate(engines)],
        codeObjects=[code(number) for number in ids],
    )
    numbers = {int(number) for number in ids if number.isdigit()}
    sound = (
        1 <= len(engines) == len({e for e in engines if e < 256}) <= cap >= len(ids) == len(numbers)
    )
    caps = Caps(max_att_traces=cap, max_att_code_objects=cap)
    parsed = manifest.parse("m", json.dumps(content).encode())
    try:
        inputs = manifest.check(
            "m", parsed, caps, lambda path: manifest.ResolvedFile(path, 1, path)
        )
    except CaptureRefused:
        assert not sound
    else:
        assert sound
        assert (list(inputs.traces), set(inputs.code_objects)) == (engines, numbers)


def test_att_manifest_lists_one_process_and_the_result_ingests(roclake, inbox):
    for engine in (10, 2):
        write_raw(inbox / "host", prefix="run_1", engine=engine, dispatch=5)
    for prefix, number in (("run_1", 12), ("run_1", 3), ("run_2", 4)):
        (inbox / "host" / f"{prefix}_gfx942_code_object_id_{number}.out").write_text("elf")
    out = inbox / "trace.rocprof-att"

    assert "2 traces, 2 code objects" in roclake("att-manifest", inbox, "--out", out).stdout

    assert json.loads(out.read_text()) == listed(
        run=5,
        traces=[trace(f"host/run_1_77_shader_engine_{n}_5.att", n) for n in (2, 10)],
        codeObjects=[code(n, f"host/run_1_gfx942_code_object_id_{n}.out") for n in ("3", "12")],
    )
    [capture] = roclake.ingest(inbox, env=using())["captures"]
    assert (capture["source"], capture["status"]) == (str(out), "ingested")
    assert roclake.rows("SELECT arch, dispatch_id, shader_engines FROM traces") == [
        {"arch": "gfx942", "dispatch_id": 5, "shader_engines": 2}
    ]


def test_att_manifest_asks_which_dispatch_and_never_overwrites_an_input(roclake, inbox):
    assert "no file named like" in roclake("att-manifest", inbox, "--out", inbox / "m").stderr
    first, _ = (write_raw(inbox, dispatch=number) for number in (1, 2))
    before, out = first.read_bytes(), inbox / "m.rocprof-att"

    undecided = roclake("att-manifest", inbox, "--out", out)
    over_input = roclake("att-manifest", inbox, "--out", first, "--dispatch", 1)

    assert (undecided.exit_code, over_input.exit_code) == (2, 2)
    assert "--dispatch from: 382_77_1, 382_77_2" in undecided.stderr
    assert first.read_bytes() == before
    assert not out.exists()
    roclake("att-manifest", inbox, "--out", out, "--dispatch", 2)
    assert json.loads(out.read_text())["run"] == 2
