"""Verifying, repairing, relabelling and vacuuming a lake."""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from roclake.api.archive import EVERYTHING, Progress, chosen
from roclake.archive.selection import Selection
from roclake.lake.layout import open_lake
from roclake.lake.manifests import Manifests
from roclake.lake.stored_settings import store_settings
from roclake.publish.catalog import publish
from roclake.publish.rederive.plan import StoredCapture, Versions, reread_tasks
from roclake.publish.rederive.run import Reingested, rederive
from roclake.schema.manifest import Manifest
from roclake.settings import Settings
from roclake.storage.locations import absolute
from roclake.upkeep.audit import Audit, audit
from roclake.upkeep.sources import RawCopies, Verdict, check_sources
from roclake.upkeep.vacuum import Garbage, clear, find_garbage


def _no_progress(done: int, total: int) -> None:
    pass


def verify(settings: Settings, progress: Progress = _no_progress) -> Audit:
    return audit(open_lake(settings), settings, progress)


def verify_sources(
    settings: Settings,
    roots: Sequence[str],
    archives: Sequence[str] = (),
    progress: Progress = _no_progress,
) -> list[Verdict]:
    """Check that each file under `roots` has a copy in the lake, its archives or `archives`."""
    with RawCopies(open_lake(settings), settings, [absolute(a) for a in archives]) as copies:
        return check_sources(copies, [absolute(root) for root in roots], settings, progress)


def reingest(
    settings: Settings,
    selection: Selection = EVERYTHING,
    progress: Progress = _no_progress,
    *,
    only_outdated: bool = False,
) -> list[Reingested]:
    manifests = chosen(settings, selection)
    if only_outdated:
        manifests = [m for m in manifests if Versions.of(m).has_older_reader]
    return _reread(settings, manifests, progress)


def relabel(
    settings: Settings, selection: Selection, labels: Mapping[str, str], *, dry_run: bool = False
) -> dict[str, bool]:
    """Set labels in a new revision. Returns, for each chosen capture, whether that changes it."""
    store, matched = open_lake(settings), chosen(settings, selection)

    def decide(latest: Manifest | None) -> Manifest | None:
        if latest is None or latest.removed or labels.items() <= latest.labels.relabel.items():
            return None
        relabelled = {"relabel": latest.labels.relabel | dict(labels)}
        return latest.revised("relabel", labels=latest.labels.model_copy(update=relabelled))

    if dry_run:
        return {m.capture_id: bool(decide(m)) for m in matched}
    changed = {m.capture_id: bool(Manifests(store).commit(m.capture_id, decide)) for m in matched}
    publish(store, settings)
    return changed


def remove(settings: Settings, capture_ids: Sequence[str]) -> list[str]:
    """Mark captures as removed, and return those that were live. `vacuum` deletes the files."""
    store = open_lake(settings)

    def decide(latest: Manifest | None) -> Manifest | None:
        return latest.revised("remove", removed=True) if latest and not latest.removed else None

    removed = [id for id in capture_ids if Manifests(store).commit(id, decide)]
    publish(store, settings)
    return removed


def removed(settings: Settings, selection: Selection) -> list[Manifest]:
    manifests = Manifests(open_lake(settings))
    gone = {
        m.capture_id: m
        for m in manifests.read_all(manifests.revisions().items())
        if m.removed and not m.merged_into
    }
    return [gone[capture_id] for capture_id in selection.among_manifests(gone.values())]


def undo_removal(settings: Settings, manifests: Sequence[Manifest]) -> list[Reingested]:
    """Reingest removed captures, from raw copies not yet vacuumed or from their sources."""
    return _reread(settings, manifests, _no_progress)


def vacuum(settings: Settings, *, delete: bool = False) -> Garbage:
    store = open_lake(settings)
    garbage = find_garbage(store, settings)
    if delete:
        clear(store, garbage, settings)
    return garbage


def _reread(
    settings: Settings, manifests: Sequence[Manifest], progress: Progress
) -> list[Reingested]:
    store = open_lake(settings)
    settings = store_settings(store, settings)
    outcomes = [
        Reingested(m.capture_id, "archived", f"restore it from {m.archived_to} first")
        for m in manifests
        if m.archived_to
    ]
    restores = any(manifest.removed for manifest in manifests)

    def neighbours(folders: Collection[str]) -> list[StoredCapture]:
        live = (m for m in Manifests(store).live() if not m.archived_to and not restores)
        return [StoredCapture.of(m) for m in live if posixpath.dirname(m.source) in folders]

    tasks = reread_tasks([StoredCapture.of(m) for m in manifests if not m.archived_to], neighbours)
    total = len(outcomes) + sum(len(task.capture_ids) for task in tasks)
    progress(0, total)
    for outcome in rederive([replace(task, restores=restores) for task in tasks], settings):
        outcomes.append(outcome)
        progress(len(outcomes), total)
    publish(store, settings)
    return outcomes
