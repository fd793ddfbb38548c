"""Finding and ingesting 100 new captures among the sources of earlier nights."""

from roclake.ingest.run import Ingestion
from roclake.settings import Settings
from tests.benchmarks import fleets
from tests.benchmarks.harness import Row, folder_bytes, measure
from tests.benchmarks.kept_sources import simulate_sources


def run(work):
    for count in (20_000, 1_000_000):
        inbox, lake = work / f"inbox{count}", work / f"lake{count}"
        measure(simulate_sources, inbox, lake, count)
        fleets.write_nights(inbox, [0])
        cost = measure(night, inbox, lake)
        assert cost.result == (fleets.WORKLOADS, count)
        cache_mb = folder_bytes(lake / "state/sources") / 1e6
        yield Row(
            f"100 new captures among {count:,} sources, before publishing",
            f"{cost.cpu_s:.1f} s, {cost.peak_mib:.0f} MiB; a source cache of {cache_mb:.0f} MB",
            "under 1 GiB",
            cost.peak_mib < 1024,
        )


def night(inbox, lake):
    ingestion = Ingestion([inbox], Settings(lake=str(lake), workers=0))
    ingestion.discover()
    report = ingestion.execute()
    return report.ingested, report.duplicate
