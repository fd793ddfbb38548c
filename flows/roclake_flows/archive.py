"""The archive flow: old captures go to cold storage, and their summaries stay in the lake."""

from functools import partial
from typing import Annotated

from prefect import flow, get_run_logger
from pydantic import Field

from roclake.api import archive as api
from roclake.api import upkeep
from roclake.api.archive import Retired
from roclake.api.ingest import publish
from roclake.settings.load import load_settings
from roclake.support.display import plural, size
from roclake_flows import artifacts
from roclake_flows.stages import Stages, final_state

NAME = "roclake-archive"


@flow(name=NAME, persist_result=False)
def archive(
    older_than_days: Annotated[float, Field(ge=0)] | None = None,
    cold_storage: str | None = None,
    lake: str | None = None,
    config: str | None = None,
    vacuum: bool = False,
) -> Retired:
    """Archive old captures, verify each archive, and only then drop events and raw copies.

    A parameter that is left out comes from the settings.

    Args:
        older_than_days: Take captures older than this.
        cold_storage: Folder or URL for the archives.
        lake: Path or URL of the lake.
        config: Path of the settings file, on the machine that runs the flow.
        vacuum: Then delete the files that nothing has listed for the grace period.
    """
    settings = load_settings(config, lake=lake)
    days = settings.archive.older_than_days if older_than_days is None else older_than_days
    folder = api.cold_storage_of(settings, cold_storage)
    stages, report = Stages(settings), Retired()

    # Publish first: computing a missing summary needs the events.
    stages.run("publish", partial(publish, settings))
    batches = stages.run("plan", partial(api.plan_retirement, settings, folder, days))
    get_run_logger().info("Due: %s", plural(sum(map(len, batches)), "capture"))
    for batch in batches:
        stages.run("retire", partial(api.retire_batch, settings, folder, batch, report))
    stages.run("publish", partial(publish, settings))

    headline = f"Retired {plural(sum(map(len, report.archives.values())), 'capture')}."
    if vacuum:
        garbage = stages.run("vacuum", partial(upkeep.vacuum, settings, delete=True))
        headline += f" Freed {size(sum(garbage.files.values()))}."
    artifacts.post_retirement(NAME, report, headline)
    message = " ".join([headline, *report.problems])
    return final_state(report, message, needs_attention=bool(report.problems))
