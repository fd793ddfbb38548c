"""Runs re-derivation tasks, on Dask where there are many, until a deadline."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from roclake.cluster.runner import run_tasks
from roclake.formats.registry import readers
from roclake.ingest.load.reading import TRANSIENT
from roclake.lake.layout import store_of
from roclake.lake.manifests import Manifests
from roclake.publish.rederive.plan import RederiveTask, Versions
from roclake.publish.rederive.reread import Rereading, SourceNeeded
from roclake.publish.rederive.rollups import recompute_rollups
from roclake.schema.manifest import Manifest, RereadFailure
from roclake.settings import Settings
from roclake.storage.locations import absolute
from roclake.storage.scratch import scratch_folder
from roclake.support.errors import CaptureDeferred, RoclakeError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reingested:
    capture_id: str
    status: str
    """`rebuilt`, `archived` (so left alone) or `failed` (and left as it was)."""
    reason: str | None = None


def rederive(
    tasks: Sequence[RederiveTask], settings: Settings, deadline: float = math.inf
) -> Iterator[Reingested]:
    """At least one task is done. `deadline` is on the monotonic clock."""
    # Workers have other working folders.
    settings = settings.model_copy(update={"lake": absolute(settings.lake)})
    with closing(run_tasks(run_task, tasks, settings, largest_first=False)) as finished:
        for task, result in finished:
            if isinstance(result, RoclakeError):
                yield from (Reingested(id, "failed", str(result)) for id in task.capture_ids)
            else:
                yield from result
            if time.monotonic() > deadline:
                return


def run_task(task: RederiveTask, settings: Settings) -> list[Reingested] | RoclakeError:
    try:
        if task.reread:
            return list(_reread(task, settings))
        done = (
            id for id in task.capture_ids if recompute_rollups(store_of(settings), id, settings)
        )
        return [Reingested(capture_id, "rebuilt") for capture_id in done]
    except RoclakeError as error:
        return error
    except TRANSIENT as error:
        cause = f"storage or memory failed ({error or 'out of memory'})"
        return CaptureDeferred(
            task.location, cause, "Run `roclake verify`, and check scratch space"
        )
    except Exception as error:  # such as a damaged Parquet file, which must not stop the others
        log.debug("%s: re-derivation failed", task.location, exc_info=True)
        cause = f"re-derivation failed ({type(error).__name__}: {error})"
        return CaptureDeferred(task.location, cause, "Run `roclake verify`, and `roclake reingest`")


def _reread(task: RederiveTask, settings: Settings) -> Iterator[Reingested]:
    store = store_of(settings)
    stored = [
        manifest
        for manifest in filter(None, map(Manifests(store).latest, task.capture_ids))
        if manifest.removed == task.restores and not manifest.archived_to
    ]
    if not stored:
        return
    with scratch_folder(settings) as scratch:
        for manifest, error in Rereading(
            store, stored, task.regroup, settings, Path(scratch)
        ).run():
            if error is None:
                yield Reingested(manifest.capture_id, "rebuilt")
                continue
            if not (isinstance(error, CaptureDeferred) or manifest.removed):
                _record_failure(Manifests(store), manifest.capture_id, error)
                recompute_rollups(store, manifest.capture_id, settings)
            yield Reingested(manifest.capture_id, "failed", str(error))


def _record_failure(manifests: Manifests, capture_id: str, error: RoclakeError) -> None:
    """So that `status` lists the capture, and later nights do not try it again."""

    def decide(latest: Manifest | None) -> Manifest | None:
        if latest is None or latest.removed or not Versions.of(latest).can_be_reread:
            return None
        failure = RereadFailure(
            reader_version=readers()[latest.format].version,
            reason=str(error),
            needs_source=isinstance(error, SourceNeeded),
        )
        return latest.revised("reread failed", reread_failure=failure)

    manifests.commit(capture_id, decide)
