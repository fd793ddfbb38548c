"""The archive flow: old captures go to cold storage, and their summaries stay in the lake."""

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from pipeline.api import archive as api
from pipeline.api.archive import Retired
from pipeline.api.ingest import publish as publish_lake
from pipeline.model.errors import RoclakeError
from pipeline.model.manifest import Manifest
from pipeline.model.settings import Settings
from pipeline.model.settings.load import load_settings


class _Stages:
    """Holds what Prefect must not see: settings can hold secrets, and manifests are large."""

    def __init__(self, settings: Settings, cold_storage: str) -> None:
        self._settings, self._cold_storage = settings, cold_storage
        self._batches: list[list[Manifest]] = []
        self.report = Retired()

    @task(cache_policy=NO_CACHE, persist_result=False)
    def plan(self, older_than_days: float) -> int:
        self._batches = api.plan_retirement(self._settings, self._cold_storage, older_than_days)
        get_run_logger().info("%d captures are due", sum(map(len, self._batches)))
        return len(self._batches)

    @task(cache_policy=NO_CACHE, persist_result=False)
    def retire(self, batch: int) -> None:
        api.retire_batch(self._settings, self._cold_storage, self._batches[batch], self.report)

    @task(cache_policy=NO_CACHE, persist_result=False)
    def publish(self) -> None:
        publish_lake(self._settings)


@flow(name="roclake-archive", persist_result=False)
def archive(
    older_than_days: float | None = None,
    cold_storage: str | None = None,
    lake: str | None = None,
    config: str | None = None,
    fail_on_problems: bool = True,
) -> Retired:
    """Archive old captures, verify each archive, and only then drop events and raw copies.

    A parameter that is left out comes from the settings.
    """
    settings = load_settings(config, lake=lake)
    days = settings.archive.older_than_days if older_than_days is None else older_than_days
    stages = _Stages(settings, api.cold_storage_of(settings, cold_storage))
    stages.publish()  # a summary that is still to be computed needs the events
    for batch in range(stages.plan(days)):
        stages.retire(batch)
    stages.publish()
    if stages.report.problems and fail_on_problems:
        raise RoclakeError(
            settings.lake, " ".join(stages.report.problems).rstrip("."), "The next run tries again"
        )
    return stages.report
