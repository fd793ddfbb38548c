"""What the flows share: how a stage is run and retried, and how a run ends."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, State

from pipeline.model.errors import RoclakeError, UsageError
from pipeline.model.settings import Settings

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
            retry_condition_fn=_may_pass,
        )
        def stage() -> T:
            return work()

        return stage()


def ended(result: T, message: str, *, needs_attention: bool) -> State[T]:
    """Whoever calls the flow gets `result`, and Prefect gets the rest."""
    name = NEEDS_ATTENTION if needs_attention else "Completed"
    return Completed(name=name, message=message, data=result)


def explanation(error: BaseException) -> str:
    return str(error) if _is_explained(error) else f"{type(error).__name__}: {error}"


def _is_explained(error: BaseException | None) -> bool:
    return isinstance(error, RoclakeError | OSError)


def _may_pass(task: Any, run: Any, state: State[Any]) -> bool:
    """A wrong setting or a bug would only fail again."""
    return _is_explained(state.data) and not isinstance(state.data, UsageError)


def _without_needless_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and _is_explained(record.exc_info[1]):
        record.exc_info = None
    return True


for _logger in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine"):
    logging.getLogger(_logger).addFilter(_without_needless_traceback)
