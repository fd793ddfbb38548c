"""Settings for S3 object storage."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, model_validator

from roclake.settings.section import Section


class S3Settings(Section):
    """The `[s3]` section. What is unset comes from `AWS_*` variables, `~/.aws` or a role."""

    endpoint_url: str | None = Field(default=None, pattern=r"^https?://[^\s@]+$")
    """Address of a store other than Amazon's, as `AWS_ENDPOINT_URL` gives it."""
    region: str | None = None
    """Region of the buckets."""
    profile: str | None = None
    """A profile in the submitter's `~/.aws`."""
    access_key_id: SecretStr | None = None
    """Access key. Prefer `AWS_ACCESS_KEY_ID` to a settings file."""
    secret_access_key: SecretStr | None = None
    """Its secret. Prefer `AWS_SECRET_ACCESS_KEY` to a settings file."""
    session_token: SecretStr | None = None
    """Token of temporary credentials."""
    ca_bundle: str | None = None
    """Certificates to trust for a private endpoint. Workers need the file at the same path."""
    addressing_style: Literal["auto", "path", "virtual"] | None = None
    """Whether the bucket is named in the path or in the host."""
    attempts: PositiveInt = 6
    """Attempts at a request that is throttled, dropped or fails on the server, with backoff."""
    timeout_seconds: PositiveFloat = 60
    """Read timeout of a request."""

    @model_validator(mode="after")
    def _has_both_halves(self) -> Self:
        if (self.access_key_id is None) != (self.secret_access_key is None):
            raise ValueError("access_key_id and secret_access_key go together")
        return self
