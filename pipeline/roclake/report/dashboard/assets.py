"""The parts of the site that do not depend on the lake."""

from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

from roclake.support.errors import RoclakeError

_OWN = files("roclake.report.dashboard")
_START = "main.js"


def entry_page(*, style: str, script: str, data: str) -> bytes:
    template = Template((_OWN / "index.html").read_text("utf-8"))
    return template.substitute(style=style, script=script, data=data).encode()


def style() -> bytes:
    return _joined("styles", last="narrow.css")


def script() -> bytes:
    """One script, since browsers load no modules from a file path."""
    return b'(() => {\n"use strict";\n%s})();\n' % _joined("scripts", last=_START)


def chart_library() -> list[bytes]:
    """BokehJS as its Python package ships it. Importing that package would take a second."""
    spec = find_spec("bokeh")
    try:
        folder = Path(spec.origin or "" if spec else "").parent / "server" / "static" / "js"
        return [(folder / name).read_bytes() for name in ("bokeh.min.js", "bokeh-api.min.js")]
    except FileNotFoundError:
        raise RoclakeError(
            "bokeh", "the dashboard's charting library is missing", "Reinstall roclake"
        ) from None


def _joined(folder: str, last: str) -> bytes:
    ending = Path(last).suffix
    parts = [part for part in (_OWN / folder).iterdir() if part.name.endswith(ending)]
    parts.sort(key=lambda part: (part.name == last, part.name))
    return b"\n".join(part.read_bytes() for part in parts)
