"""The fleet dashboard: a static site whose pages are drawn in the browser from data scripts."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import orjson

from roclake.report.dashboard import assets, names, shards
from roclake.report.dashboard.folder import SiteFolder
from roclake.report.freshness import Freshness
from roclake.report.rows import Catalog


def write_site(
    catalog: Catalog, folder: SiteFolder, lake: str, arrivals: Sequence[Freshness], now: datetime
) -> Path:
    """Bring the site up to date, and return its entry page."""
    files = shards.write_shards(catalog, folder)
    shards.write_captures(catalog, folder)
    [(overview,)] = catalog.execute(shards.query("overview")).fetchall()
    site = {
        "lake": lake,
        "built_at": now,
        "freshness": list(arrivals),
        "overview": orjson.Fragment(names.with_short_names("overview", overview)),
        "shards": folder.add(shards.data_script(orjson.dumps(files).decode()), ".js"),
        "chart_scripts": [folder.add(script, ".js") for script in assets.chart_library()],
    }
    page = assets.entry_page(
        style=folder.add(assets.style(), ".css"),
        script=folder.add(assets.script(), ".js"),
        data=folder.add(shards.data_script(orjson.dumps(site).decode()), ".js"),
    )
    return folder.publish(page)
