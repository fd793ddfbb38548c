"""The import names of the first release, as aliases. The flows are `roclake_flows`."""

import sys

from roclake.support.import_aliases import AliasFinder

_RENAMED = {
    "flows": "roclake_flows",
    "flows.archive_command": "roclake.cli.archive",
    "flows.cli": "roclake.cli.app",
    "flows.demo": "roclake.cli.demo",
    "flows.night": "roclake_flows.nightly",
}

sys.meta_path.insert(0, AliasFinder(__name__, _RENAMED, ()))
