"""Local space for files on their way into or out of the lake."""

from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.model.settings import Settings


def scratch_folder(settings: Settings) -> TemporaryDirectory[str]:
    if settings.scratch:
        Path(settings.scratch).mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(prefix="roclake-", dir=settings.scratch, ignore_cleanup_errors=True)
