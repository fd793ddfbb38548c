"""What the flows share: how a stage is run and retried, and how a run ends."""

import logging
from collections.abc import Callable
from typing import TypeVar, cast

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import task_run
from prefect.states import Completed

from roclake.settings import Settings
from roclake.support.errors import RoclakeError, UsageError

T = TypeVar("T")

NEEDS_ATTENTION = "NeedsAttention"
"""The name of the state of a run that did its work, but left something for a person to see."""


class Stages:
    """Runs functions as Prefect tasks.

    They take no arguments, which keeps settings and their secrets away from Prefect.
    """

    def __init__(self, settings: Settings) -> None:
        self._pauses = list(settings.flows.retry_seconds)

    def run(self, name: str, work: Callable[[], T], *, retry: bool = True) -> T:
        pauses = self._pauses if retry else []

        @task(
            name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(pauses),
            retry_delay_seconds=pauses or None,
            retry_condition_fn=lambda task, run, state: _may_pass(state.data),
        )
        def stage() -> T:
            try:
                return work()
            except Exception as error:
                if _may_pass(error) and (left := pauses[task_run.run_count - 1 :]):
                    get_run_logger().warning("%s Trying again in %g s.", error, left[0])
                raise

        return stage()


def final_state(result: T, message: str, *, needs_attention: bool) -> T:
    """For a flow to return. Prefect keeps the state, and hands the flow's caller `result`."""
    name = NEEDS_ATTENTION if needs_attention else "Completed"
    return cast(T, Completed(name=name, message=message, data=result))


def explanation(error: BaseException) -> str:
    return str(error) if _is_explained(error) else f"{type(error).__name__}: {error}"


def _is_explained(error: object) -> bool:
    return isinstance(error, RoclakeError | OSError)


def _may_pass(error: object) -> bool:
    """A wrong setting or a bug would only fail again."""
    return _is_explained(error) and not isinstance(error, UsageError)


def _is_news(record: logging.LogRecord) -> bool:
    """An error that explains itself is in the run's final state, and needs no traceback."""
    return not (record.exc_info and _is_explained(record.exc_info[1]))


for _logger in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine"):
    logging.getLogger(_logger).addFilter(_is_news)
