import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roclake import RoclakeError
from roclake.analysis import source_pages
from roclake.settings.caps import MIB
from roclake.settings.queries import SourceCodeSettings
from tests.support.assistant import asking
from tests.support.cli import Roclake
from tests.support.traces import VALU, write_folder, write_json

LARGE = "".join(f"line {number} {'.' * 90}\r\n" for number in range(1, 30_001))
FRAMES = ("/src/a/k.hip:2", "/src/b/k.hip:1 -> /opt/x/../inc/hip.h:9", "/src/../private.txt:1")


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    home = tmp_path_factory.mktemp("source")
    folder = write_folder(home / "inbox", None, [("v_nop", VALU, frame) for frame in FRAMES])
    index = {"/": {"src": {"a": {"k.hip": "source_0_k.hip"}, "big.h": "source_1_big.h"}}}
    index["/"]["src"]["lost.h"] = "source_2_lost.h"
    write_json(folder / "snapshots.json", index)
    (folder / "source_0_k.hip").write_text("one\n\ttwo \x1b[2J\n")
    (folder / "source_1_big.h").write_text(LARGE, newline="")
    roclake = Roclake(home / "lake")
    [capture] = roclake.ingest(home / "inbox")["captures"]
    return roclake, capture["capture_id"]


@pytest.fixture
def source(trace):
    roclake, capture = trace
    return lambda *arguments: roclake("source", capture, *arguments)


def read(data, start=1, count=200):
    stream = data if hasattr(data, "seek") else io.BytesIO(data)
    return source_pages.read_lines("k.hip", stream, start, count, SourceCodeSettings())


def test_the_list_has_every_file_that_a_frame_or_a_snapshot_names(source):
    assert [(f["path"], f["snapshot"]) for f in json.loads(source("--json").stdout)] == [
        ("/opt/x/../inc/hip.h", False),
        ("/src/../private.txt", False),
        ("/src/a/k.hip", True),
        ("/src/b/k.hip", False),
        ("/src/big.h", True),
        ("/src/lost.h", False),
    ]


def test_a_snapshot_is_read_by_page_and_stays_text(source):
    page = json.loads(source("a/k.hip", "--start-line", 2, "--json").stdout)
    assert (page["startLine"], page["totalLines"], page["lines"]) == (2, 3, ["\ttwo \x1b[2J", ""])
    assert source("a/k.hip", "--lines", 2).stdout == "1  one\n2  \ttwo \\x1b[2J\n"
    assert "2 files end with that" in source("k.hip").stderr
    assert "--map" in source("b/k.hip").stderr


def test_a_snapshot_too_large_for_the_view_is_paged_from_the_raw_copy(trace, source):
    assert trace[0].value("SELECT text FROM source_files WHERE path = '/src/big.h'") is None
    page = json.loads(source("big.h", "--start-line", 29_999, "--json").stdout)
    assert (page["totalLines"], page["lines"]) == (30_001, LARGE.split("\r\n")[-3:])


def test_a_mapped_file_wins_and_the_longest_prefix_counts(source, tmp_path):
    for name in ("src/a/k.hip", "src/b/k.hip", "newer/k.hip", "hip.h"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    maps = {"/src/": "src", "/src/b": "newer", "/opt/inc/hip.h": "hip.h", "/src/bi": "hip.h"}
    flags = [f"--map={recorded}={tmp_path / local}" for recorded, local in maps.items()]
    assert source("a/k.hip", *flags).stdout == "1  src/a/k.hip\n"
    assert source("b/k.hip", *flags).stdout == "1  newer/k.hip\n"
    assert source("hip.h", *flags).stdout == "1  hip.h\n"
    assert "line 1 " in source("big.h", *flags).stdout
    assert source("hip.h", "--map", "/opt").exit_code == 2


def test_a_mapping_opens_only_what_the_capture_names_inside_it(trace, tmp_path):
    (tmp_path / "src" / "b").mkdir(parents=True)
    for name in ("private.txt", "src/unnamed.txt"):
        (tmp_path / name).write_text("private")
    (tmp_path / "src" / "b" / "k.hip").symlink_to(tmp_path / "private.txt")
    ask = asking(trace[0].lake, source_code={"map": {"/src": str(tmp_path / "src")}})
    for path in ("/src/../private.txt", "/src/unnamed.txt", "b/k.hip", f"{tmp_path}/private.txt"):
        with pytest.raises(RoclakeError, match=r"no such source file|no mapping leads"):
            ask("source_page", capture=trace[1], path=path)


def test_a_file_that_changed_between_pages_is_refused(trace, tmp_path):
    (tmp_path / "k.hip").write_text("1\n2\n")
    ask = asking(trace[0].lake, source_code={"map": {"/src/b": str(tmp_path)}})
    page = {"capture": trace[1], "path": "b/k.hip", "lines": 1}
    page |= {"sha256": ask("source_page", **page)["sha256"], "start_line": 2}
    assert ask("source_page", **page)["lines"] == ["2"]
    (tmp_path / "k.hip").write_text("1\n3\n")
    with pytest.raises(RoclakeError, match="has changed"):
        ask("source_page", **page)


@given(
    st.lists(st.sampled_from(["a", "é", "\n", "\r\n"]), max_size=25).map("".join),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    *[st.integers(1, 9)] * 3,
)
def test_a_page_is_a_slice_of_the_lines_however_the_file_was_saved(
    text, encoding, start, count, chunk
):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source_pages, "_CHUNK", chunk)
        page = read(text.encode(encoding), start, count)
    lines = re.split("\r?\n", text)
    assert (page.lines, page.total) == (lines[start - 1 :][:count], len(lines))


def test_a_page_has_1_to_200_lines_counted_from_1():
    assert len(read(b"\n" * 300, count=200).lines) == 200
    for start, count in ((1, 201), (1, 0), (0, 1)):
        with pytest.raises(RoclakeError, match="1 to 200 lines"):
            read(b"\n" * 300, start, count)


@pytest.mark.parametrize("lines", [1, 2])
def test_a_line_or_page_of_2_mib_passes_and_one_byte_more_is_refused(lines):
    page = "\n".join(["é" * (MIB // lines)] * lines).encode()
    assert len(read(page).lines) == lines
    with pytest.raises(RoclakeError, match="2 MiB limit"):
        read(page + b"x")
    assert read(page + b"x\nnext", start=lines + 1).lines == ["next"]


def test_a_file_of_512_mib_passes_and_one_byte_more_is_refused(tmp_path):
    with (tmp_path / "huge").open("w+b") as file:
        (tmp_path / "huge").unlink()
        file.writelines([(b"x" * 1023 + b"\n") * 1024] * 512)
        assert read(file, start=512 * 1024).lines == ["x" * 1023, ""]
        file.write(b"x")
        with pytest.raises(RoclakeError, match="512 MiB limit"):
            read(file)


def test_a_binary_file_is_refused():
    with pytest.raises(RoclakeError, match="no text"):
        read(b"\x7fELF\x02\x01\x01\0\n")
