import pytest

from tests.support.att_tokens import decode_file


@pytest.fixture
def decode(tmp_path):
    """Decodes a trace writer or its bytes."""

    def run(trace, disassembly=None, **bounds):
        path = tmp_path / "se0.att"
        path.write_bytes(bytes(trace))
        return decode_file(path, disassembly, **bounds)

    return run
