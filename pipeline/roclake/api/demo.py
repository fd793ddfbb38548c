"""The captures and settings of the demo."""

from datetime import UTC, datetime
from pathlib import Path

from roclake.api.outputs import path_of
from roclake.demo import fleet
from roclake.demo.captures import write_fleet
from roclake.settings import Settings
from roclake.settings.report import ReportSettings
from roclake.storage.locations import is_local
from roclake.support.errors import UsageError

_MARK = b"synthetic = true"


def write_captures(settings: Settings, out: str) -> Path:
    """Returns their folder, which must be new, empty or an earlier demo's."""
    folder = path_of(settings, path_of(settings, out, is_folder=True) / "captures", is_folder=True)
    labels = folder / fleet.WORKLOADS[0].name / "roclake.toml"  # the first file that is written
    if any(folder.glob("*")) and not (labels.is_file() and _MARK in labels.read_bytes()):
        cause = "it exists already, and is not a roclake demo"
        raise UsageError(str(folder), cause, "Choose another folder with --out")
    write_fleet(folder, datetime.now(UTC))
    return folder


def demo_settings(given: Settings, out: Path) -> Settings:
    """Leaves out the configured labels, cluster, webhooks and dashboard folder."""
    lake = given.lake if "lake" in given.model_fields_set else str(out / "lake")
    report = ReportSettings(dashboard_dir=None if is_local(lake) else str(out / "dashboard"))
    kept = {name: getattr(given, name) for name in ("workers", "scratch", "s3", "analysis")}
    return Settings(lake=lake, report=report, **kept)
