"""Exporting one capture."""

from dataclasses import dataclass
from pathlib import Path

import duckdb

from roclake.api.catalog import require_unarchived
from roclake.api.outputs import location_of
from roclake.export.capture import Exported
from roclake.export.delivery import delivered
from roclake.export.writers import WRITERS
from roclake.lake.layout import open_lake
from roclake.lake.manifests import Manifests
from roclake.schema.manifest import Manifest
from roclake.settings import Settings
from roclake.storage.scratch import scratch_folder
from roclake.support.errors import RoclakeError, UsageError
from roclake.support.ids import expand_id


@dataclass(frozen=True)
class Export:
    capture_id: str
    path: str
    left_out: list[str]
    """What the format could not carry."""


def export(
    settings: Settings, capture: str, format: str, out: str, *, force: bool = False
) -> Export:
    if format not in WRITERS:
        raise UsageError(format, "there is no such format", f"Choose from {', '.join(WRITERS)}")
    store, writer = open_lake(settings), WRITERS[format]
    location = location_of(settings, out, is_folder=writer.makes_folder)
    manifest = _with_events(Manifests(store), capture)
    with scratch_folder(settings) as name:
        scratch = Path(name)
        place = delivered(location, settings, scratch, is_folder=writer.makes_folder, force=force)
        with place as path:
            try:
                left_out = writer.write(Exported(store, manifest, settings, scratch), path)
            except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
                cause = f"it cannot be written ({str(error).splitlines()[0]})"
                raise RoclakeError(
                    location, cause, "Check the space there and in scratch"
                ) from None
    return Export(manifest.capture_id, location, left_out)


def _with_events(manifests: Manifests, prefix: str) -> Manifest:
    revisions = manifests.revisions()
    capture_id = expand_id(prefix, revisions)
    manifest = manifests.read(capture_id, revisions[capture_id])
    if manifest.merged_into:
        return _with_events(manifests, manifest.merged_into)
    if manifest.removed:
        raise UsageError(capture_id, "it was removed", f"Run `roclake remove --undo {capture_id}`")
    require_unarchived(capture_id, manifest.archived_to)
    return manifest
