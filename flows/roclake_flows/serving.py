"""Registers the flows with a Prefect server, and runs them on its schedule."""

from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from prefect import Flow, serve
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.types.entrypoint import EntrypointType

from roclake.support.errors import UsageError


def schedule_of(flag: str, cron: str, timezone: str) -> CronSchedule:
    try:
        ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(
            "--timezone", f"{timezone!r} is not a time zone", "Name one such as Europe/Helsinki"
        ) from None
    try:
        return CronSchedule(cron=cron, timezone=timezone)
    except ValueError:
        raise UsageError(
            flag, f"{cron!r} is not a cron expression", 'Give five fields in quotes: "0 6 * * *"'
        ) from None


def deployment_of(
    flow: Flow[..., Any], name: str, schedule: CronSchedule | None, parameters: dict[str, Any]
) -> RunnerDeployment:
    return RunnerDeployment.from_flow(
        flow,
        name=name,
        schedules=[schedule] if schedule else [],
        parameters={key: value for key, value in parameters.items() if value},
        # Prefect keeps a limit's slots in its database and their leases in memory, so after a
        # reboot during a run the slot is never freed. None also removes an earlier limit.
        concurrency_limit=None,
        tags=["roclake"],
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


def serve_until_stopped(*deployments: RunnerDeployment) -> None:
    # The schedules stay on, so a run that is due during a restart starts late and is not lost.
    # With `limit`, a run waits for the one in progress.
    serve(*deployments, limit=1, pause_on_shutdown=False, print_starting_message=False)
