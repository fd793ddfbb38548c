"""Simulates sources that a lake has ingested: empty files, which only its source cache knows."""

import hashlib
from dataclasses import replace
from datetime import date, timedelta

from roclake.formats.listing import Match
from roclake.ingest.discover.jobs import jobs_of
from roclake.ingest.discover.label_files import labels_from_path
from roclake.ingest.discover.source_cache import CachedJob, SourceCache, labels_stamp
from roclake.ingest.discover.walk import Walker
from roclake.ingest.run import Ingestion
from roclake.lake.layout import open_lake
from roclake.schema.labels import Labels
from roclake.settings.load import load_settings
from tests.benchmarks.fleets import WORKLOADS

RANKS = 8
_LAST_NIGHT = date(2025, 1, 1)


def simulated_id(number):
    return hashlib.md5(str(number).encode()).hexdigest()[:16]


def simulate_sources(inbox, lake, count):
    """Add `<workload>/<date>/<rank>_results.db` under `inbox`, each with its `simulated_id`.

    The settings come from the environment, and must be those of the night that is measured.
    """
    settings = load_settings(lake=str(lake))
    cache, walker = SourceCache(open_lake(settings, create=True)), Walker([], settings)
    for run, first in enumerate(range(0, count, RANKS)):
        night, workload = divmod(run, WORKLOADS)
        folder = inbox / f"w{workload:03}" / str(_LAST_NIGHT - timedelta(night))
        folder.mkdir(parents=True)
        for rank in range(RANKS):
            (folder / f"{rank}_results.db").touch()
        entries = [replace(e, match=Match("rocpd", "database")) for e in walker.files(str(folder))]
        for entry in entries:
            cache.put_match(entry)
        for number, job in enumerate(jobs_of(entries, walker.look_up)[0], first):
            labels = Labels(path=labels_from_path(settings.path_template, str(inbox), job.location))
            outcome = [job.location, "ingested", simulated_id(number), None]
            cache.put_job(job.key, CachedJob(job.signature, None, labels_stamp(labels), [outcome]))
    cache.save()
    quiet_night = Ingestion([inbox], settings.model_copy(update={"workers": 0}))
    quiet_night.discover()
    assert quiet_night.execute().duplicate >= count
