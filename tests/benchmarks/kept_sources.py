"""Simulates sources that a lake has ingested: empty files, which only its source cache knows."""

from dataclasses import replace

from roclake.formats.listing import Match
from roclake.ingest.discover.jobs import jobs_of
from roclake.ingest.discover.label_files import labels_from_path
from roclake.ingest.discover.source_cache import CachedJob, SourceCache, labels_stamp
from roclake.ingest.discover.walk import Walker
from roclake.ingest.run import Ingestion
from roclake.lake.layout import open_lake
from roclake.schema.labels import Labels
from roclake.settings.load import load_settings

RANKS, WORKLOADS = 8, 100


def simulate_sources(inbox, lake, count):
    """Add `<workload>/run<n>/<rank>_results.db` under `inbox`, with the ids `f"{n:016x}"`.

    The settings come from the environment, and must be those of the night that is measured.
    """
    settings = load_settings(lake=str(lake))
    cache, walker = SourceCache(open_lake(settings, create=True)), Walker([], settings)
    for run, first in enumerate(range(0, count, RANKS)):
        folder = inbox / f"w{run % WORKLOADS:03}" / f"run{run}"
        folder.mkdir(parents=True)
        for rank in range(RANKS):
            (folder / f"{rank}_results.db").touch()
        entries = [replace(e, match=Match("rocpd", "database")) for e in walker.files(str(folder))]
        for entry in entries:
            cache.put_match(entry)
        for number, job in enumerate(jobs_of(entries, walker.look_up)[0], first):
            labels = Labels(path=labels_from_path(settings.path_template, str(inbox), job.location))
            outcome = [job.location, "ingested", f"{number:016x}", None]
            cache.put_job(job.key, CachedJob(job.signature, None, labels_stamp(labels), [outcome]))
    cache.save()
    quiet_night = Ingestion([inbox], settings.model_copy(update={"workers": 0}))
    quiet_night.discover()
    assert quiet_night.execute().duplicate >= count
