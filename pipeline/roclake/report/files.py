"""Writing a file that somebody may be reading."""

import os
import uuid
from pathlib import Path

TEMPORARY_PREFIX = ".roclake-"


def write_whole(path: Path, data: bytes) -> None:
    """A reader sees the old content or the new, never a part."""
    temporary = path.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex}")
    try:
        temporary.write_bytes(data)
        os.replace(temporary, path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
