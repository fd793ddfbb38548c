"""The fleet dashboard: a static site whose pages are drawn in the browser from data scripts."""

from collections.abc import Sequence
from datetime import datetime
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

import orjson

from roclake.report.dashboard import names, shards, sql
from roclake.report.dashboard.folder import SiteFolder, data_script
from roclake.report.freshness import Freshness
from roclake.report.rows import Catalog
from roclake.settings import Settings
from roclake.support.errors import RoclakeError

_OWN = files("roclake.report.dashboard")


def write_site(
    catalog: Catalog,
    folder: SiteFolder,
    lake: str,
    arrivals: Sequence[Freshness],
    now: datetime,
    settings: Settings | None = None,
) -> Path:
    """Bring the site up to date, and return its entry page."""
    settings = settings or Settings()
    shards.write_shards(catalog, folder, settings.analysis)
    [(overview,)] = catalog.execute(sql.query("overview")).fetchall()
    [(highlights,)] = catalog.execute(sql.query("highlights")).fetchall()
    site = {
        "lake": lake,
        "built_at": now,
        "max_timeline_records": settings.timeline.max_records,
        "freshness": list(arrivals),
        "overview": orjson.Fragment(names.with_short_names("overview", overview)),
        "highlights": orjson.Fragment(names.with_short_names("highlights", highlights)),
        "shards": folder.add(data_script(orjson.dumps(folder.index()).decode()), ".js"),
        "chart_scripts": [folder.add(script, ".js") for script in _chart_library()],
    }
    page = _entry_page(
        style=folder.add(_style(), ".css"),
        script=folder.add(_script(), ".js"),
        data=folder.add(data_script(orjson.dumps(site).decode()), ".js"),
    )
    return folder.publish(page)


def _entry_page(*, style: str, script: str, data: str) -> bytes:
    template = Template((_OWN / "index.html").read_text("utf-8"))
    return template.substitute(style=style, script=script, data=data).encode()


def _style() -> bytes:
    return _joined("styles", last="narrow.css")


def _script() -> bytes:
    """One script, since browsers do not load modules from file:// URLs."""
    return b'(() => {\n"use strict";\n%s})();\n' % _joined("scripts", last="main.js")


def _chart_library() -> list[bytes]:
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
