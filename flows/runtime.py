"""Sets Prefect up. Call `prepare` before importing it, since it reads its settings only once."""

import os

_DEFAULTS = {
    # The temporary server migrates its database on first start, which can pass the usual 20 s.
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "DO_NOT_TRACK": "1",
}


def prepare() -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
