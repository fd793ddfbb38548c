"""Errors that a user can act on. The type says whether a retry can help."""

from collections.abc import Iterator

COPY_AGAIN = "Copy the file again, or rerun the job and let the profiler finish writing"
"""The remedy for a capture that is cut short."""


class RoclakeError(Exception):
    """Names what is wrong, why, and what to do about it."""

    def __init__(self, source: str, cause: str, remedy: str) -> None:
        # Unpickling calls the class with `args`, and these errors come back from Dask workers.
        super().__init__(source, cause, remedy)
        self.source, self.cause, self.remedy = source, cause, remedy

    def __str__(self) -> str:
        return f"{self.source or repr('')}: {self.cause}. {self.remedy}."


class UsageError(RoclakeError):
    """An argument or a setting is wrong."""


class CaptureRefused(RoclakeError):
    """The capture itself is at fault, so it is quarantined."""


class CaptureDeferred(RoclakeError):
    """The capture may be valid, but something that it needs is missing. Retry later."""


class AnalysisRefused(RoclakeError):
    """An analysis is over its cap or lacks its input. The capture is not at fault."""


class LakeError(RoclakeError):
    """The lake cannot be read or written."""


def causes(error: BaseException) -> Iterator[BaseException]:
    """An error, then the one that it was raised from or while handling, and so on."""
    seen: set[int] = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        yield cause
        cause = cause.__cause__ or cause.__context__


def is_interrupt(error: BaseException) -> bool:
    """Whether Ctrl-C caused it. DuckDB and Numba raise errors of their own for one."""
    return any(
        isinstance(cause, KeyboardInterrupt)
        or (type(cause) is RuntimeError and str(cause) == "Query interrupted")
        for cause in causes(error)
    )
