"""Keeps derived counters from being emptied by a writer whose settings do not mention them."""

from collections.abc import Mapping

from roclake.analysis import counters
from roclake.analysis.rollups.rollup import Rollup
from roclake.settings import Settings


def is_kept(rollup: Rollup, stamps: Mapping[str, str], settings: Settings) -> bool:
    """Whether a capture's rollup stays as it is. Its manifest decides, so no catalog is needed."""
    if rollup not in counters.ROLLUPS or settings.counters.is_configured:
        return False
    # A stamp is a bare version unless definitions shaped the rollup.
    return not stamps.get(rollup.table.name, "0").isdecimal()
