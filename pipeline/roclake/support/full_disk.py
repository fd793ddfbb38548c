"""Turns every library's report of a full disk into one OSError that names the place."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from roclake.support.errors import causes

CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
REMEDY = "Free some space or quota there, or set `scratch` to a larger disk, and run it again"

_BY_TEXT = {os.strerror(code): code for code in CODES}
# DuckDB may wrap the message in JSON, which escapes its quotes.
_DUCKDB_MESSAGE = re.compile(rf'Could not [\w ]+ \\?"([^"]+?)\\?": ({"|".join(_BY_TEXT)})')


def full_disk_error(error: BaseException) -> OSError | None:
    """The full disk that caused `error`, if one did."""
    for cause in causes(error):
        if isinstance(cause, OSError) and cause.errno in CODES:
            # A failed copy names its source first.
            code, path = cause.errno, cause.filename2 or cause.filename
        elif getattr(cause, "sqlite_errorname", None) == "SQLITE_FULL":
            code, path = errno.ENOSPC, None
        elif "duckdb" in type(cause).__module__ and (found := _DUCKDB_MESSAGE.search(str(cause))):
            code, path = _BY_TEXT[found[2]], found[1]
        else:
            continue
        return OSError(code, os.strerror(code), path)
    return None


@contextmanager
def writing_to(place: str | Path, temporary: str | Path) -> Iterator[None]:
    """Raise a full disk as an OSError. It names `place`, unless it is outside `temporary`."""
    try:
        yield
    except Exception as error:
        if full := full_disk_error(error):
            if not full.filename or str(full.filename).startswith(str(temporary)):
                full.filename = str(place)
            raise full from error
        raise
