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
"""The state of a run that completed, but has problems that someone should look at."""


class Stages:
    """Runs functions as Prefect tasks.

    They take no arguments, which keeps settings and their secrets away from Prefect.
    """

    def __init__(self, settings: Settings) -> None:
        self._delays = list(settings.flows.retry_seconds)

    def run(self, name: str, work: Callable[[], T], *, retry: bool = True) -> T:
        delays = self._delays if retry else []

        @task(
            name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(delays),
            retry_delay_seconds=delays or None,
            retry_condition_fn=lambda task, run, state: _is_retryable(state.data),
        )
        def stage() -> T:
            try:
                return work()
            except Exception as error:
                if _is_retryable(error) and (left := delays[task_run.run_count - 1 :]):
                    get_run_logger().warning("%s Trying again in %g s.", error, left[0])
                raise

        return stage()


def final_state(result: T, message: str, *, needs_attention: bool) -> T:
    """A flow's return value. Prefect records the state, and returns `result` to the caller."""
    name = NEEDS_ATTENTION if needs_attention else "Completed"
    return cast(T, Completed(name=name, message=message, data=result))


def explanation(error: BaseException) -> str:
    return str(error) if _is_expected(error) else f"{type(error).__name__}: {error}"


def _is_expected(error: object) -> bool:
    return isinstance(error, RoclakeError | OSError)


def _is_retryable(error: object) -> bool:
    """A wrong setting or a bug would only fail again."""
    return _is_expected(error) and not isinstance(error, UsageError)


def _keep_log_record(record: logging.LogRecord) -> bool:
    """Drop the traceback of an expected error, whose message is in the run's final state."""
    return not (record.exc_info and _is_expected(record.exc_info[1]))


for _logger in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine"):
    logging.getLogger(_logger).addFilter(_keep_log_record)
