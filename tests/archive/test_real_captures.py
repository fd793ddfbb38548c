import hashlib
from pathlib import Path

import pytest

from roclake import Lake
from roclake.api import archive, upkeep
from roclake.api.export import export
from roclake.lake.layout import open_lake
from roclake.lake.manifests import Manifests
from roclake.schema.tables import TABLES
from tests.support.archives import files_under, settings_of, views_of

# Refusals are about sources, and are no part of a capture.
VIEWS = [view for view in TABLES if view != "quarantine"]


@pytest.fixture(scope="module")
def real(shared, tmp_path_factory):
    """A lake of every real capture that can be read."""
    path = tmp_path_factory.mktemp("real") / "lake"
    assert Lake(path).ingest(shared / "captures", workers=0).ingested > 30
    return path


def test_every_real_capture_comes_back_from_an_archive_byte_for_byte(real, tmp_path):
    restored = settings_of(tmp_path / "lake")
    made = archive.create(settings_of(real), str(tmp_path / "all.tar"))
    assert not archive.verify(restored, made.archive).problems

    archive.restore(restored, made.archive)

    assert views_of(restored.lake, VIEWS) == views_of(real, VIEWS)
    for manifest in Manifests(open_lake(restored)).live():
        out = export(restored, manifest.capture_id, "raw", str(tmp_path / manifest.capture_id)).path
        sources = [Path(path).read_bytes() for copy in manifest.sources for path in copy.paths()]
        digests = [
            sorted(hashlib.md5(d).digest() for d in s) for s in (files_under(out).values(), sources)
        ]
        assert digests[0] == digests[1], manifest.source


def test_every_real_capture_is_rebuilt_as_it_was(real):
    views = [view for view in VIEWS if view != "captures"]
    before = views_of(real, views)

    outcomes = upkeep.reingest(settings_of(real))

    assert [outcome for outcome in outcomes if outcome.status != "rebuilt"] == []
    assert views_of(real, views) == before
