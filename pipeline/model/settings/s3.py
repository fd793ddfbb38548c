"""Settings for S3 object storage."""

from pipeline.model.settings.section import Section


class S3Settings(Section):
    """The `[s3]` section."""
