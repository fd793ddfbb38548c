"""What one run of the nightly flow did."""

from dataclasses import dataclass, field

from roclake.api.ingest import headline
from roclake.ingest.outcome import IngestReport


@dataclass
class Night:
    report: IngestReport
    dashboard: str | None = None
    failures: list[str] = field(default_factory=list)
    """Later stages that failed. What was ingested stays."""

    @property
    def needs_attention(self) -> bool:
        return self.report.needs_attention or bool(self.failures)

    @property
    def headline(self) -> str:
        return " ".join([headline(self.report), *self.failures])

    def take(self, report: IngestReport) -> None:
        """Take the report of a new try, to which what an earlier one ingested is a duplicate."""
        ingested = [outcome for outcome in self.report.captures if outcome.status == "ingested"]
        repeats = {(outcome.source, outcome.capture_id, "duplicate") for outcome in ingested}
        news = [o for o in report.captures if (o.source, o.capture_id, o.status) not in repeats]
        report.captures = sorted(ingested + news, key=lambda outcome: outcome.source)
        report.relabelled += self.report.relabelled
        self.report = report
