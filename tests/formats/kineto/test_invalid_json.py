import json
import random

import pytest

from roclake.formats.kineto import repair
from roclake.formats.registry import readers
from roclake.support.errors import COPY_AGAIN, CaptureRefused
from tests.support.other_profilers import KERNELS, event, launches, span, write_kineto
from tests.support.reading import read_folder

NAMES = [
    '{"mode": "fast", "level": "2"}(7): build',
    'lib = Library("_test", "IMPL")\n(1): <module>',
    '"""An odd docstring',
    'x["a"]}, {',
    "C:\\dir\\",
    "torch\\cuda\\__init__.py(219): init",
    "config.py(0): \x01",
]


def written(folder, old, new):
    marker = event("user_annotation", "NAME", span(0), **{"Process Group Description": "VALUE"})
    path = write_kineto(folder / "a.json", [marker, *launches()])
    text = path.read_text().replace("\n]}", '\n],\n"WARNING": ["LOG"],\n"traceName": "PATH"\n}')
    assert old in text
    path.write_text(text.replace(old, new))
    return path


def read(folder):
    [trace] = read_folder(folder, readers().values())
    assert trace.column("dispatches", "kernel_name") == list(KERNELS)
    assert trace.column("dispatches", "start_ns") == [span(n)[0] for n in range(3)]
    return trace


@pytest.mark.parametrize("name", NAMES)
def test_a_name_that_was_not_escaped_loads_as_written(tmp_path, name):
    written(tmp_path, "NAME", name)
    trace = read(tmp_path)
    assert trace.column("markers", "name") == [name]
    assert "a.json" in trace.capture.warnings[0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"VALUE"', ""),
        ('"VALUE"', ' , "Group size": 2'),
        ('"VALUE"', "N/A"),
        ('"VALUE"', "my group"),
        ('"VALUE"', '"a "quoted" word"'),
        ('"VALUE"', '["1", "say "hi", "2"]'),
        ('"VALUE"', '"a",'),
        ('"VALUE"', '"a", , "b": 1'),
        ('{"Process', '{ , "Process'),
        ("\n],", ",\n],"),
        ("LOG", 'no "closing quote'),
        ("PATH", "C:\\Users\\a.json"),
    ],
)
def test_other_known_faults_load_with_a_warning(tmp_path, old, new):
    written(tmp_path, old, new)
    [warning] = read(tmp_path).capture.warnings
    assert "is not valid JSON. Repaired" in warning


def test_a_clean_file_has_no_warning(tmp_path):
    written(tmp_path, "NAME", json.dumps('a "b" \\c')[1:-1])
    assert read(tmp_path).capture.warnings == []


def test_a_file_that_is_cut_anywhere_is_refused_whatever_else_is_wrong(tmp_path):
    path = written(tmp_path, "NAME", NAMES[0])
    whole = path.read_bytes().rstrip()
    for size in range(200, len(whole), 23):
        path.write_bytes(whole[:size])
        with pytest.raises(CaptureRefused, match=f"cut short at byte {size}") as refused:
            read_folder(tmp_path, readers().values())
        assert refused.value.remedy == COPY_AGAIN


@pytest.mark.parametrize(("old", "new"), [('"tid":', '"tid"'), ('"kernel"', '"kernel')])
def test_a_complete_file_with_an_unknown_fault_is_not_called_cut(tmp_path, old, new):
    written(tmp_path, old, new)
    with pytest.raises(CaptureRefused, match="correct the text") as refused:
        read_folder(tmp_path, readers().values())
    assert "cut short" not in refused.value.cause


@pytest.mark.parametrize("seed", range(10))
def test_repair_gives_the_names_back_wherever_the_blocks_end(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(repair, "_BLOCK_BYTES", rng.randrange(1, 300))
    monkeypatch.setattr(repair, "_LONGEST_TOKEN", 200)
    texts = ["".join(rng.choices('"{}[],: x', k=rng.randrange(12))) for _ in range(40)]
    names = [f'("x{text}(1): f' for text in texts]
    events = ",\n".join(
        f'{{"ph": "X", "name": "f{name}", "pid": 1, "args": {{}}}}' for name in names
    )
    (tmp_path / "in").write_text(f"[{events}]")
    repair.repair(tmp_path / "in", tmp_path / "out")
    found = json.loads((tmp_path / "out").read_text())
    assert [each["name"] for each in found] == [f"f{name}" for name in names]
