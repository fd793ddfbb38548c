"""Settings for archives and lake upkeep."""

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from roclake.settings.section import Section


class ArchiveSettings(Section):
    """The `[archive]` section. The caps also hold for the viewer's archives."""

    max_files: PositiveInt = 100_000
    """Files in one archive that is read or written, roclake's or the viewer's."""
    max_manifest_mib: PositiveFloat = 128
    """Size of a manifest in such an archive."""
    max_gib: PositiveFloat = 128
    """Size of all the files of such an archive."""
    max_viewer_instructions: PositiveInt = 2_000_000
    """Instructions in one of the viewer's archives."""
    max_viewer_observations: PositiveInt = 2_000_000
    """PC samples in one of the viewer's archives."""
    cold_storage: str | None = None
    """Folder or URL where the archive flow puts its archives."""
    older_than_days: NonNegativeFloat = 90
    """The archive flow takes captures older than this."""
