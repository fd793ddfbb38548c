"""One row per workload of what the fleet's pages need from its whole history.

The rows are stored with the site, so a refresh computes only those of the workloads that changed.
"""

from collections.abc import Sequence

from roclake.report.dashboard import sql
from roclake.report.dashboard.folder import SiteFolder
from roclake.report.rows import Catalog

_KEY = "summaries"
_WORKLOADS_AT_ONCE = 128


def are_stored(folder: SiteFolder) -> bool:
    return folder.top.last_file(_KEY) is not None


def update(catalog: Catalog, folder: SiteFolder, changed: Sequence[str]) -> None:
    """Fill the table `_summaries`. The table `changed` also has the workloads that are gone."""
    for start in range(0, len(changed) or 1, _WORKLOADS_AT_ONCE):
        sql.give(catalog, "owners", "owner", changed[start : start + _WORKLOADS_AT_ONCE])
        if start:
            catalog.execute(f"INSERT INTO _summaries {sql.query('summaries')}")
        else:
            sql.keep(catalog, "_summaries", sql.query("summaries"))
    if stored := folder.top.last_file(_KEY):
        # After an upgrade the columns may differ, and then every workload has changed.
        unchanged = f"FROM {sql.parquet([stored])} ANTI JOIN changed USING (workload)"
        rows = catalog.sql(unchanged).to_arrow_table()
        if rows.num_rows:
            catalog.from_arrow(rows).insert_into("_summaries")
    content = sql.as_parquet(catalog, "FROM _summaries ORDER BY workload, synthetic")
    folder.top.add_shard(_KEY, content, ending=".parquet")
