"""The tool that draws a timeline, and the only one that can make a file."""

import os
import shutil
from dataclasses import asdict
from pathlib import Path

from pydantic import Field

from roclake.api.outputs import is_inside_lake
from roclake.api.session import QuerySession
from roclake.api.timeline import TimelineOptions, inline_timeline, write_timeline
from roclake.mcp.tool import Answer, CaptureName, Tool
from roclake.support.errors import UsageError

_DRAFT = "timeline.html"


class TimelineTool(Tool):
    """Draw a capture's queues, copies, calls and markers, or a thread trace's waves, as one HTML
    document for a person to open. Give `out`: inline, even a small one is long to read. Nothing is
    sampled, so a timeline that is too large is refused. The answer lists the longest kernels and
    idle gaps; the two halves of a `range` are a `start` and an `end` that show one closely."""

    name = "timeline"
    is_read_only = False

    capture: CaptureName
    out: str | None = Field(default=None, pattern=r"^[^\x00]+\.html$")
    """A new .html file to write. Nothing is ever overwritten. Without it, `html` is returned."""
    start: int | str | None = None
    """From the first record, such as "1.5ms"; "@N" is a start_ns from sql. Cycles in a trace."""
    end: int | str | None = None
    time_pages: int = 0
    """Cut the range into this many equal parts: 1 by default, and at most 64."""
    lanes_per_page: int = 0
    """12 by default, and at most 24."""
    kinds: tuple[str, ...] = ()
    """Draw only these: dispatch, copy, memset, marker, operator, call, residency."""
    lanes: tuple[str, ...] = ()
    """Draw only lanes with one of these in their name."""
    max_bytes: int | None = Field(default=None, gt=0)
    """Refuse a larger document. It can only lower the limit."""

    def answer(self, session: QuerySession) -> Answer:
        capture_id = session.find(self.capture)
        options = TimelineOptions(**self.model_dump(exclude={"capture", "out"}))
        if (out := self._target()) is None:
            drawn, html = inline_timeline(session.settings, capture_id, options)
            return asdict(drawn) | {"html": html}
        if os.path.lexists(out):
            raise _exists(out)
        if not out.parent.is_dir() or is_inside_lake(session.settings, out):
            cause = "its folder is missing, or is part of the lake"
            raise UsageError(str(out), cause, "Choose a folder that exists outside the lake")
        # Write to the call's scratch folder, since a timeout may kill this process at any point.
        assert session.settings.scratch
        drawn = write_timeline(
            session.settings, capture_id, Path(session.settings.scratch, _DRAFT), options
        )
        return asdict(drawn) | {"path": str(out)}

    def deliver(self, scratch: Path) -> None:
        if (out := self._target()) is None:
            return
        try:
            file = out.open("xb")
        except FileExistsError:
            raise _exists(out) from None
        try:
            with file, (scratch / _DRAFT).open("rb") as draft:
                shutil.copyfileobj(draft, file)
        except BaseException:
            out.unlink()
            raise

    def _target(self) -> Path | None:
        if self.out is None:
            return None
        folder, name = os.path.split(os.path.expanduser(self.out))
        return Path(os.path.realpath(folder), name)


def _exists(out: Path) -> UsageError:
    return UsageError(str(out), "it exists, and is never overwritten", "Choose another name")
