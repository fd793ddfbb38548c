import pytest

from roclake.formats.registry import readers
from tests.support.other_profilers import KINETO_HEADER, write_kineto
from tests.support.reading import read_folder


@pytest.fixture
def read(tmp_path):
    def read_(events=None, header=KINETO_HEADER, name="trace.json"):
        write_kineto(tmp_path / name, events, header)
        return read_folder(tmp_path, readers().values())

    return read_
